"""Stored labels by their ids. Nothing in a row changes but `deleted`, so each is read once."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched

import shapely

from napari_ending.core.nuclei.labels import Label, Source
from napari_ending.core.project.database import Database

_ROWS_AT_A_TIME = 500
_SOURCES = {source.value: source for source in Source}


class LabelReader:
    """Reads labels under one naming of the classes, and leaves out those of any other class."""

    def __init__(self, database: Database, names: dict[int, str]) -> None:
        self._database, self.names = database, names
        self._known: dict[int, tuple[int, int, Label | None]] = {}
        """By id: the label's rank, its image, and itself."""

    def by_image(self, ids: Sequence[int]) -> dict[int, list[Label]]:
        """Weakest first: imported labels, then those made here, each from oldest to newest."""
        unread = [number for number in ids if number not in self._known]
        for batch in batched(unread, _ROWS_AT_A_TIME, strict=False):
            self._read(batch)
        labels = defaultdict(list)
        # A key in Python, so that other threads get their turn.
        for _, image, label in sorted((self._known[n] for n in ids), key=lambda row: row[0]):
            if label is not None:
                labels[image].append(label)
        return labels

    def _read(self, ids: Sequence[int]) -> None:
        rows = self._database.rows(
            "SELECT serial, image, x, y, class, source, id, file, outline FROM labels "
            f"WHERE id IN ({', '.join('?' * len(ids))})",
            *ids,
        )
        shapes = shapely.from_wkb([row[-1] for row in rows])
        for row, shape in zip(rows, shapes, strict=True):
            serial, image, x, y, class_id, source, number, file, _ = row
            name = self.names.get(class_id)
            label = Label(x, y, name, _SOURCES[source], number, shape, file) if name else None
            rank = min(source, Source.CLICK) * 2**48 + serial
            self._known[number] = rank, image, label
