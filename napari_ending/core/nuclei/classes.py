"""Nucleus classes: their names, their colours, and the two names that every model has."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from pydantic import BaseModel, ConfigDict, Field

from napari_ending.core.nuclei.palette import PALETTE
from napari_ending.core.runtime.errors import EndingError

UNCLASSIFIED = "unclassified"
"""A nucleus that fits no known class: ENDING's unseen head."""
NOT_A_NUCLEUS = "not a nucleus"
"""A candidate that is rejected: ENDING's background head."""
ABSENT = "none"
"""In a review, the class of a nucleus under the model that does not find it."""

MAX_CLASSES = 64
_MAX_NAME_LENGTH = 80


class NucleusClass(BaseModel):
    """A class's name and colour."""

    model_config = ConfigDict(frozen=True)

    name: str = Field(min_length=1, max_length=_MAX_NAME_LENGTH)
    colour: str = Field(pattern=r"^#[0-9a-fA-F]{6}$")

    @property
    def rgb(self) -> tuple[int, ...]:
        return tuple(bytes.fromhex(self.colour[1:]))


RESERVED = (
    NucleusClass(name=UNCLASSIFIED, colour="#ffffff"),
    NucleusClass(name=NOT_A_NUCLEUS, colour="#707070"),
)
"""In the order of the heads' first two channels."""


def tidy(name: str) -> str:
    """Single spaces, and QuPath's spelling of a derived class: "Tumor: Positive"."""
    name = re.sub(r"[\x00-\x1f\x7f\u200b\ufeff]", " ", unicodedata.normalize("NFC", name))
    parts = (" ".join(part.split()) for part in re.split("[:：]", name))
    return ": ".join(filter(None, parts))


@lru_cache(maxsize=1024)
def class_key(name: str) -> str:
    """Names that share a key are one class, as "Tumor" and "tumor " are."""
    return tidy(unicodedata.normalize("NFKC", name)).casefold()


def channel_by_key(classes: Sequence[NucleusClass]) -> dict[str, int]:
    """The head channel of each class and reserved name."""
    return {class_key(c.name): channel for channel, c in enumerate([*RESERVED, *classes])}


def checked_name(name: str) -> str:
    name = tidy(name)
    if not 0 < len(name) <= _MAX_NAME_LENGTH:
        raise EndingError(f"A class name needs 1 to {_MAX_NAME_LENGTH} characters: {name!r}.")
    if class_key(name) in (ABSENT, UNCLASSIFIED, NOT_A_NUCLEUS):
        raise EndingError(f'"{name}" has a meaning of its own here. Choose another class name.')
    return name


def with_classes(classes: Sequence[NucleusClass], names: Iterable[str]) -> tuple[NucleusClass, ...]:
    """`classes`, then each of `names` that is not yet among them, in the least used colour."""
    extended = list(classes)
    for name in dict.fromkeys(names):
        if class_key(name) in channel_by_key(extended):
            continue
        if len(extended) == MAX_CLASSES:
            raise EndingError(f'A model holds {MAX_CLASSES} classes at most; "{name}" is one more.')
        colour = min(PALETTE, key=[c.colour for c in extended].count)
        extended.append(
            NucleusClass(name=_under_parent(checked_name(name), extended), colour=colour)
        )
    return tuple(extended)


def _under_parent(name: str, classes: Sequence[NucleusClass]) -> str:
    """A subtype's name begins with its parent's, as the parent spells it."""
    parent, _, own = name.rpartition(": ")
    spellings = [c.name for c in classes if class_key(c.name) == class_key(parent)]
    return f"{spellings[0]}: {own}" if spellings else name
