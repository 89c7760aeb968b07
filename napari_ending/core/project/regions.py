"""The project's regions. A deleted one keeps its row, so that a step can forget it."""

import json
from collections.abc import Callable, Sequence

import shapely

from napari_ending.core.nuclei.classes import class_key
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.project.database import Database, new_id


class RegionTable:
    """Regions by image. The classes of a fully labelled one follow renames and merges."""

    def __init__(self, database: Database, class_names: Callable[[], dict[int, str]]) -> None:
        self._database, self._class_names = database, class_names

    def on(self, image: int) -> list[Region]:
        return self._select(image, deleted=False)

    def by_image(self) -> dict[int, list[Region]]:
        """For the images that have any."""
        rows = self._database.rows("SELECT DISTINCT image FROM regions WHERE NOT deleted")
        return {image: self.on(image) for (image,) in rows}

    def edit(self, image: int, added: Sequence[Region], removed: Sequence[Region] = ()) -> None:
        """The regions' classes must exist. A region that is already there is not added again."""
        with self._database.transaction():
            for region in self.on(image):
                if region in removed:
                    self._set_deleted(region, True)
            present = set(self.on(image))
            deleted = {region: region for region in self._select(image, deleted=True)}
            for region in dict.fromkeys(added):
                if region in deleted and region not in present:
                    self._set_deleted(deleted[region], False)
                elif region not in present:
                    self._insert(image, region)

    def deleted_ids(self) -> list[int]:
        rows = self._database.rows(
            "SELECT id FROM regions WHERE deleted OR image IN (SELECT id FROM images WHERE removed)"
        )
        return [number for (number,) in rows]

    def _insert(self, image: int, region: Region) -> None:
        keys = set(map(class_key, region.classes))
        ids = [number for number, name in self._class_names().items() if class_key(name) in keys]
        self._database.rows(
            "INSERT INTO regions (id, image, name, wkb, class_ids) VALUES (?, ?, ?, ?, ?)",
            *(new_id(), image, region.name, region.shape.wkb, json.dumps(ids)),
        )

    def _set_deleted(self, region: Region, deleted: bool) -> None:
        self._database.rows("UPDATE regions SET deleted = ? WHERE id = ?", deleted, region.id)

    def _select(self, image: int, deleted: bool) -> list[Region]:
        rows = self._database.rows(
            "SELECT name, wkb, class_ids, id FROM regions WHERE image = ? AND deleted = ? "
            "ORDER BY serial",
            image,
            deleted,
        )
        return [
            Region(name, shapely.from_wkb(wkb), self._complete_for(json.loads(class_ids)), number)
            for name, wkb, class_ids, number in rows
        ]

    def _complete_for(self, class_ids: list[int]) -> frozenset[str]:
        """A merged class is fully labelled only where each of its parts is."""
        names = self._class_names() if class_ids else {}
        lacking = {name for number, name in names.items() if number not in class_ids}
        return frozenset(names.values()) - lacking
