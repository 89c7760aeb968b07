"""Subtypes. A class named "inflammatory: neutrophil" divides the class "inflammatory".

The names are the tree, as they are in QuPath. A name whose first part is no class is an ordinary
class of its own.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np

from napari_ending.core.nuclei.classes import NOT_A_NUCLEUS, UNCLASSIFIED, NucleusClass, class_key
from napari_ending.core.runtime.errors import EndingError

SEPARATOR = ": "
NO_PARENT = -1


def is_kind_of(name: str, other: str) -> bool:
    """Whether `name` is `other`, or is spelt as a subtype of it at any depth."""
    key, other_key = class_key(name), class_key(other)
    can_have_subtypes = other_key not in (UNCLASSIFIED, NOT_A_NUCLEUS)
    return key == other_key or (can_have_subtypes and key.startswith(other_key + SEPARATOR))


class ClassTree:
    """The kinship among some class names, which it knows by their positions."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        kinship = [[is_kind_of(name, other) for other in self.names] for name in self.names]
        self.kind_of = np.array(kinship, bool).reshape(len(self.names), len(self.names))
        """[a, b]: whether a is b, or one of its subtypes."""
        self.depth = self.kind_of.sum(1) - 1
        """0 for a class without a parent."""

    def lineage(self, index: int) -> list[int]:
        """A class's ancestors, topmost first, and then itself."""
        return sorted(np.flatnonzero(self.kind_of[index]).tolist(), key=self.depth.__getitem__)

    def parent(self, index: int) -> int:
        return [NO_PARENT, *self.lineage(index)][-2]

    def children(self, parent: int) -> list[int]:
        return [index for index in range(len(self.names)) if self.parent(index) == parent]

    def in_order(self) -> list[int]:
        """Every class, each followed by its subtypes."""
        return sorted(range(len(self.names)), key=self.lineage)

    def short_name(self, index: int) -> str:
        """The name without its parent's."""
        parent = self.parent(index)
        return (
            self.names[index]
            if parent == NO_PARENT
            else SEPARATOR.join(self._beyond(parent, index))
        )

    def renamed(self, index: int, new_name: str) -> dict[int, str]:
        """The new names of a class and of its subtypes, which follow it."""
        kin = np.flatnonzero(self.kind_of[:, index]).tolist()
        return {one: SEPARATOR.join([new_name, *self._beyond(index, one)]) for one in kin}

    def check_childless(self, index: int) -> None:
        if self.children(index):
            raise EndingError(f"{self.names[index]} has subtypes. Merge or remove them first.")

    def _beyond(self, ancestor: int, index: int) -> list[str]:
        """The parts of a name that follow its ancestor's."""
        return self.names[index].split(SEPARATOR)[self.names[ancestor].count(SEPARATOR) + 1 :]


@lru_cache(maxsize=32)
def tree_of(classes: tuple[NucleusClass, ...]) -> ClassTree:
    return ClassTree(c.name for c in classes)


def with_subtypes(counts: Mapping[str, int]) -> dict[str, int]:
    """Each class's total: its own count, and those of its subtypes."""
    totals = np.array(list(counts.values()), int) @ ClassTree(counts).kind_of
    return dict(zip(counts, totals.tolist(), strict=True))


def describe_counts(counts: Mapping[str, int]) -> str:
    """Such as "90 inflammatory (of which 12 neutrophil), 40 stromal"."""
    tree, totals = ClassTree(counts), list(with_subtypes(counts).values())

    def described(index: int) -> str:
        own = f"{totals[index]:,} {tree.short_name(index)}"
        subtypes = ", ".join(map(described, tree.children(index)))
        return f"{own} (of which {subtypes})" if subtypes else own

    return ", ".join(map(described, tree.children(NO_PARENT)))
