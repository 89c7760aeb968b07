"""Every class that a project has had. Labels and versions refer to them by id.

A new name or colour therefore shows in every version. Merging and removing are part of a
version, as its *redirects*, and never touch a label: return to an earlier one and they are back.
"""

import json
from collections.abc import Sequence

from napari_ending.core.nuclei.classes import (
    RESERVED,
    NucleusClass,
    checked_name,
    class_key,
)
from napari_ending.core.project.database import Database
from napari_ending.core.runtime.errors import EndingError

ClassRedirects = dict[int, int | None]
"""From a retired class to the class that it was merged into, or to None if it was removed."""

_MARKED_OLD = "old classes"


class ClassTable:
    """The names and colours of a project's classes, by id."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> dict[int, NucleusClass]:
        rows = self._database.rows("SELECT id, name, colour FROM classes ORDER BY id")
        return {number: NucleusClass(name=name, colour=colour) for number, name, colour in rows}

    def id_of(self, name: str) -> int | None:
        return next(
            (i for i, c in self.all().items() if class_key(c.name) == class_key(name)), None
        )

    def ensure(self, nucleus_class: NucleusClass) -> int:
        """The id of the class of this name, which is added if there is none."""
        return self.id_of(nucleus_class.name) or self._database.value(
            "INSERT INTO classes (name, colour) VALUES (?, ?) RETURNING id",
            nucleus_class.name,
            nucleus_class.colour,
        )

    def restyle(self, number: int, name: str, colour: str) -> None:
        new = NucleusClass(name=checked_name(name), colour=colour)
        if self.id_of(new.name) not in (None, number):
            raise EndingError(f'This project has, or has had, a class "{new.name}".')
        self._database.rows(
            "UPDATE classes SET name = ?, colour = ? WHERE id = ?", new.name, new.colour, number
        )

    def in_use(self, first: Sequence[int], redirects: ClassRedirects) -> list[NucleusClass]:
        """The classes `first`, then those that are waiting to be learnt."""
        every = self.all()
        waiting = [
            i for i, c in every.items() if i not in (*first, *redirects) and c not in RESERVED
        ]
        return [every[number] for number in (*first, *waiting)]

    def new_among(self, ids: Sequence[int], at_start: Sequence[int]) -> list[str]:
        """The names of those that the starting model lacked, unless they were marked as old."""
        every, old = self.all(), {*at_start, *self._marked_old()}
        return [every[number].name for number in ids if number not in old]

    def mark_old(self, number: int, is_old: bool) -> None:
        others = self._marked_old() - {number}
        self._database.set(_MARKED_OLD, json.dumps(sorted(others | {number} if is_old else others)))

    def _marked_old(self) -> set[int]:
        return set(json.loads(self._database.setting(_MARKED_OLD) or "[]"))

    def names_now(self, redirects: ClassRedirects) -> dict[int, str]:
        """What each class's labels are called. Removed classes are left out."""
        every, names = self.all(), {}
        for number in every:
            heir: int | None = number
            while heir in redirects:
                heir = redirects[heir]
            if heir is not None:
                names[number] = every[heir].name
        return names
