"""The project's labels. A deleted one keeps its row, so that a step can drop it from the memory."""

import json
import math
from collections import Counter
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

from napari_ending.core.nuclei.class_tree import is_kind_of
from napari_ending.core.nuclei.classes import class_key
from napari_ending.core.nuclei.labels import Label, Source
from napari_ending.core.nuclei.regions import FULLY_LABELLED
from napari_ending.core.project.database import Database, new_id
from napari_ending.core.project.label_reader import LabelReader
from napari_ending.core.runtime.digests import digest_of

NO_LABELS = ""

_REJECTED, _TAKEN_BACK = 1, 2
_WRITES_AT_A_TIME = 500


class Edit(NamedTuple):
    """Label ids. Applying an edit's inverse undoes it."""

    added: Sequence[int]
    deleted: Sequence[int]

    def inverse(self) -> Edit:
        return Edit(self.deleted, self.added)

    @property
    def size(self) -> int:
        return len(self.added) + len(self.deleted)

    def batches(self) -> list[Edit]:
        """Small edits that together make this one."""
        starts = range(0, max(len(self.added), len(self.deleted)), _WRITES_AT_A_TIME)
        spans = [slice(start, start + _WRITES_AT_A_TIME) for start in starts]
        return [Edit(self.added[span], self.deleted[span]) for span in spans]


class LabelTable:
    """Reads and writes a project's labels, under their classes' present names."""

    def __init__(self, database: Database, class_names: Callable[[], dict[int, str]]) -> None:
        self._database, self._class_names = database, class_names
        self._reader = LabelReader(database, {})

    def on(self, image: int) -> list[Label]:
        """Weakest first: imported labels, then those made here, each from oldest to newest."""
        return self.within(image, (-math.inf, -math.inf, math.inf, math.inf))

    def within(self, image: int, bounds: Sequence[float], limit: int = -1) -> list[Label]:
        """`bounds` is left, top, right and bottom. Over `limit`, imported labels are sampled."""
        order = f"ORDER BY source < {Source.CLICK:d}, id" if limit >= 0 else ""
        ids = self._ids(
            "deleted = 0 AND image = (SELECT id FROM images WHERE id = ? AND NOT removed) "
            f"AND x >= ? AND y >= ? AND x <= ? AND y <= ? {order} LIMIT ?",
            image,
            *bounds,
            limit,
        )
        return self._present_reader().by_image(ids)[image]

    def by_image(self) -> Callable[[], dict[int, list[Label]]]:
        """The labels as they are now. Reading many is slow, so another thread may do it later.

        That works since rows are only ever appended, and only their `deleted` changes.
        """
        last = self._database.value("SELECT MAX(serial) FROM labels") or 0
        deleted, reader = self.deleted_ids(), self._present_reader()

        def read() -> dict[int, list[Label]]:
            gone = set(deleted)
            return reader.by_image([n for n in self._ids("serial <= ?", last) if n not in gone])

        return read

    def add(self, image: int, labels: Sequence[Label], replacing: Sequence[int] = ()) -> Edit:
        """The labels' classes must exist. `replacing` holds the ids of labels to delete."""
        # A merged class shares its heir's name, and the heir's own id is the one to store.
        own = dict(self._database.rows("SELECT name, id FROM classes"))
        classes = {class_key(name): own[name] for name in self._class_names().values()}
        stored = {name: classes[class_key(name)] for name in {label.name for label in labels}}
        ids = [new_id() for _ in labels]
        rows = [
            (number, image, stored[name], x, y, int(source), shape.wkb if shape else None, file)
            for number, (x, y, name, source, _, shape, file) in zip(ids, labels, strict=True)
        ]
        with self._database.transaction():
            self._database.many(
                "INSERT INTO labels (id, image, class, x, y, source, outline, file) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                rows,
            )
            self.apply(Edit([], replacing))
        return Edit(ids, replacing)

    def apply(self, edit: Edit, rejecting: bool = True) -> None:
        """Without `rejecting`, as when an import is undone, a later import may add them again."""
        state = _REJECTED if rejecting else _TAKEN_BACK
        rows = [(0, number) for number in edit.added] + [(state, n) for n in edit.deleted]
        with self._database.transaction():
            self._database.many("UPDATE labels SET deleted = ? WHERE id = ?", rows)
            self._database.forget()

    def rejected(self, image: int) -> set[tuple[float, float, str]]:
        """The place and class key of each label that the user deleted or overruled."""
        rows = self._database.rows(
            "SELECT x, y, name FROM labels JOIN classes ON class = classes.id "
            "WHERE image = ? AND deleted = ?",
            image,
            _REJECTED,
        )
        return {(x, y, class_key(name)) for x, y, name in rows}

    def deleted_ids(self) -> list[int]:
        of_removed = "deleted = 0 AND image IN (SELECT id FROM images WHERE removed)"
        return self._ids("deleted > 0") + self._ids(of_removed)

    def tally(self) -> Counter[str]:
        names, tally = self._class_names(), Counter[str]()
        for _, number, count, _ in self._groups(names):
            tally[names[number]] += count
        return tally

    def tally_by_image(self) -> Counter[int]:
        """How many labels each image has, by its id."""
        rows = self._database.remembered(
            "SELECT image, class, COUNT(*) FROM labels WHERE deleted = 0 GROUP BY image, class"
        )
        names, tally = self._class_names(), Counter[int]()
        for image, number, count in rows:
            tally[image] += count if number in names else 0
        return tally

    def digest(self) -> str:
        """Changes with the labels, their images, the class tree, or what is fully labelled."""
        names, totals = self._class_names(), Counter[tuple[str, float | None]]()
        groups = self._groups(names)
        if not groups:
            return NO_LABELS
        for image, _, _, total in groups:
            totals[image] += total
        rows = [(*image, total) for image, total in totals.items()]
        merged = [number for number in names if [*names.values()].count(names[number]) > 1]
        complete = self._database.rows(
            "SELECT image, name, wkb FROM regions WHERE name = ? AND NOT deleted", FULLY_LABELLED
        )
        subtypes = [
            (number, other)
            for number in sorted({number for _, number, _, _ in groups})
            for other in names
            if names[number] != names[other] and is_kind_of(names[number], names[other])
        ]
        return digest_of(map(str, [*rows, merged, *sorted(complete), *subtypes]))

    def _groups(self, classes: Container[int]) -> list[Any]:
        """For each image and class: (digest, mpp), the class, a count and a checksum of ids."""
        groups = self._database.remembered(
            "SELECT image, class, COUNT(*), SUM(id % 1000000007) FROM labels WHERE deleted = 0 "
            "GROUP BY image, class ORDER BY image"
        )
        rows = self._database.rows(
            "SELECT id, digest, mpp FROM images WHERE NOT removed "
            "AND EXISTS (SELECT 1 FROM labels WHERE deleted = 0 AND image = images.id)"
        )
        images = {row[0]: row[1:] for row in rows}
        return [(images[i], c, *rest) for i, c, *rest in groups if i in images and c in classes]

    def _ids(self, condition: str, *values: float) -> list[int]:
        """As one row, since sqlite3 gives up the GIL for each, and is slow to get it back."""
        query = f"SELECT json_group_array(id) FROM (SELECT id FROM labels WHERE {condition})"
        return json.loads(self._database.value(query, *values))

    def _present_reader(self) -> LabelReader:
        if (names := self._class_names()) != self._reader.names:
            self._reader = LabelReader(self._database, names)
        return self._reader
