"""What a check found, in figures and in plain words."""

from pydantic import BaseModel

from napari_ending.core.counting.estimates import Estimate

NEVER_FOUND = "Nuclei that the model never found are not counted."

_GOOD, _POOR = 0.8, 0.5
_WIDE = 0.5
"""An interval is too wide to publish if it reaches further from the count than this share of it."""


class CaseErrors(BaseModel):
    """How often the model was wrong about one case's nuclei."""

    case: str
    wrong: int
    answers: int
    """Those that either the model or the person said were the class."""


class CheckResult(BaseModel):
    """One model's figures for one class. A figure is None if nothing could go in its denominator.

    Example:
        >>> result.count.value, result.count.low, result.count.high
        >>> print(result)
    """

    name: str
    answers: int
    calls: int
    """The model's own count, with any labels."""
    count: Estimate
    """The corrected count."""
    precision: Estimate | None
    recall: Estimate | None
    f1: Estimate | None
    least_trusted: list[CaseErrors]

    def __str__(self) -> str:
        return " ".join(filter(None, [self.figures, self.verdict, self.warning, NEVER_FOUND]))

    @property
    def figures(self) -> str:
        precision, recall = (
            f"{figure:.2f}" if figure else "not measured"
            for figure in (self.precision, self.recall)
        )
        return (
            f"For {self.name}, {self.answers:,} blind answers gave precision {precision} and "
            f"recall {recall}. The model counts {self.calls:,}; "
            f"the corrected count is {self.count:,.0f}."
        )

    @property
    def verdict(self) -> str:
        """What the class is fit for, and what to do next."""
        precision, recall, count = self.precision, self.recall, self.count
        if precision is None or precision.high < _POOR:
            fault = "most of its calls are wrong" if precision else "the model calls none"
            return f"It is not fit for counting, since {fault}: correct it and check again."
        if recall and recall.high < _POOR:
            return "It is not fit for counting, since it misses most: label more and check again."
        if recall and min(precision.low, recall.low) >= _GOOD:
            return "It is fit for counting as it is: quote its counts with these figures."
        if max(count.high - count.value, count.value - count.low) > _WIDE * count.value:
            return "It gives only a rough count so far: answer more to narrow the interval."
        return "It is fit for corrected counts: quote those, and not the model's own."

    @property
    def warning(self) -> str:
        """It names cases."""
        cases = [f"{c.case} (wrong on {c.wrong} of {c.answers})" for c in self.least_trusted]
        return f"Trust it least on {', '.join(cases)}." if cases else ""
