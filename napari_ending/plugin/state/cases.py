"""Putting the project's images into cases, and its cases into groups."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from psygnal import Signal

from napari_ending.core.counting.case_sheet import match_images, read_case_sheet
from napari_ending.core.counting.cases import Case, folded
from napari_ending.core.images.paths import stem
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.plurals import counted
from napari_ending.plugin.state.open_project import OpenProject


class CaseEditing:
    """From a sheet, by typing, or from the images' names."""

    changed = Signal()

    def __init__(self, opened: OpenProject) -> None:
        self._opened = opened

    def import_sheet(self, path: Path) -> None:
        """The rows that match are taken, and the rest are named."""
        images = {entry.id: entry.named_path for entry in self._opened.project.images.all()}
        matched = match_images(read_case_sheet(path), images)
        self._assign(matched.cases)
        cases = counted(len(set(matched.cases.values())), "case")
        taken = f"Put {counted(len(matched.cases), 'image')} in {cases}."
        if matched.lacking or matched.spare:
            raise EndingError(" ".join(filter(None, [taken, matched.lacking, matched.spare])))
        self._opened.notices.tell(taken)

    def set_case(self, images: Sequence[int], name: str) -> None:
        self._name(dict.fromkeys(images, name))

    def set_group(self, images: Sequence[int], group: str) -> None:
        """Of those images' cases."""
        cases = self._opened.project.cases.all()
        self._assign({image: cases[image]._replace(group=group) for image in images})

    def name_by_prefix(self, letters: int) -> None:
        entries = self._opened.project.images.all()
        self._name({entry.id: stem(entry.named_path)[:letters] for entry in entries})

    def _name(self, names: Mapping[int, str]) -> None:
        """An image that joins a case takes its group. One that starts a case keeps its own."""
        present = self._opened.project.cases.all()
        groups = {folded(case.name): case.group for case in present.values()}
        self._assign(
            {i: Case(n, groups.get(folded(n), present[i].group)) for i, n in names.items()}
        )

    def _assign(self, cases: Mapping[int, Case]) -> None:
        self._opened.project.cases.assign(cases)
        self.changed.emit()
