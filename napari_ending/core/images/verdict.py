"""Whether an image's counts can be trusted, and why not."""

from enum import StrEnum

from pydantic import BaseModel

from napari_ending.core.runtime.errors import EndingError


class Grade(StrEnum):
    """How far the counts can be trusted."""

    FINE = "fine"
    DOUBTFUL = "doubtful"
    UNUSABLE = "unusable"


class Verdict(BaseModel, frozen=True):
    """What is known of one image's fitness for counting."""

    grade: Grade = Grade.FINE
    reason: str = ""
    """In words that a pathologist can act on. Empty if the image is fine."""
    left_out: dict[str, float] = {}
    """For each cause, the share of the tissue that is in neither the counts nor the area."""

    @property
    def is_unusable(self) -> bool:
        return self.grade == Grade.UNUSABLE

    @property
    def quality(self) -> str:
        """As count tables give it: "ok", or else the reason."""
        return self.reason or "ok"

    def __str__(self) -> str:
        grade = f"{self.grade}: {self.reason}" if self.reason else self.grade.value
        shares = [f"{share:.1%} {cause}" for cause, share in self.left_out.items()]
        return f"{grade}; left out: {', '.join(shares)}" if shares else grade


class UnusableImage(EndingError):
    """An image's counts would be wrong, and nobody has insisted on them."""

    def __init__(self, name: str, verdict: Verdict, note: str = "") -> None:
        super().__init__(name, verdict, note)  # All of its arguments, so that it can be pickled.
        self.name, self.verdict, self._note = name, verdict, note

    def __str__(self) -> str:
        return f"{self.name} was not counted: {self.verdict.reason}. {self._note}".strip()
