"""Which case each of a project's images belongs to."""

from collections.abc import Mapping

from napari_ending.core.counting.cases import Case, folded, printable
from napari_ending.core.images.paths import distinct_names
from napari_ending.core.project.database import Database
from napari_ending.core.project.images import ImageTable


class CaseTable:
    """Cases by image id."""

    def __init__(self, database: Database, images: ImageTable) -> None:
        self._database, self._images = database, images

    def given(self) -> dict[int, Case]:
        rows = self._database.rows("SELECT image, name, group_name FROM cases")
        return {image: Case(name, group) for image, name, group in rows}

    def all(self) -> dict[int, Case]:
        """An image that was given no case is one of its own."""
        entries, given = self._images.all(), self.given()
        names = distinct_names([entry.named_path for entry in entries])
        return {e.id: given.get(e.id, Case(name)) for e, name in zip(entries, names, strict=True)}

    def assign(self, cases: Mapping[int, Case]) -> None:
        """A case without a name takes an image's away. A case is in the last group given for it."""
        changed = {i: Case(*map(printable, c)) for i, c in cases.items()}
        kept = {image: case for image, case in self.given().items() if image not in changed}
        every = {image: case for image, case in (kept | changed).items() if case.name}
        # Reversed, so that the spelling which was there first stays.
        names = {folded(case.name): case.name for case in reversed(every.values())}
        groups = {folded(case.group): case.group for case in reversed(every.values())}
        group_of = {folded(case.name): groups[folded(case.group)] for case in every.values()}
        rows = [(i, names[folded(c.name)], group_of[folded(c.name)]) for i, c in every.items()]
        with self._database.transaction():
            self._database.rows("DELETE FROM cases")
            self._database.many("INSERT INTO cases VALUES (?, ?, ?)", rows)
