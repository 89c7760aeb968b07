"""A figure with its 95% interval."""

from pydantic import BaseModel


class Estimate(BaseModel):
    """`low` and `high` bound a 95% interval for `value`, which rests on `n` nuclei."""

    value: float
    low: float
    high: float
    n: int

    def __format__(self, form: str) -> str:
        """Such as "62 (48 to 90)" for the format ",.0f"."""
        return f"{self.value:{form}} ({self.low:{form}} to {self.high:{form}})"

    def scaled(self, factor: float) -> Estimate:
        value, low, high = (factor * x for x in (self.value, self.low, self.high))
        return Estimate(value=value, low=low, high=high, n=self.n)


def proportion(hits: int, n: int) -> Estimate | None:
    """With Wilson's interval."""
    from scipy.stats import binomtest  # Here, since it takes half a second to import.

    if not n:
        return None
    low, high = binomtest(hits, n).proportion_ci(method="wilson")
    return Estimate(value=hits / n, low=low, high=high, n=n)
