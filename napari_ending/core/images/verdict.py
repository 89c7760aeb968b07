"""Whether an image's counts can be trusted, and why not."""

from enum import StrEnum

from pydantic import BaseModel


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

    @property
    def is_unusable(self) -> bool:
        return self.grade == Grade.UNUSABLE

    @property
    def quality(self) -> str:
        """As count tables give it: "ok", or else the reason."""
        return self.reason or "ok"
