"""Saving nuclei, labels and the model."""

from pathlib import Path

from napari_ending.core.exchange.result_files import GEOJSON, INSTANCES, TABLE
from napari_ending.core.images.verdict import UnusableImage
from napari_ending.core.model.file import save_model
from napari_ending.core.nuclei.regions import to_count
from napari_ending.core.project.exports import export_image, export_images
from napari_ending.core.project.label_export import export_labels
from napari_ending.core.runtime.errors import EndingError
from napari_ending.plugin.state.image_list import ImageList
from napari_ending.plugin.state.open_project import OpenProject

_KINDS = {".geojson": GEOJSON, ".csv": TABLE, ".tif": INSTANCES}
_INSIST = ' To have it, open it and tick "Count it anyway".'


class Exporting:
    """The actions of the Export tab."""

    def __init__(self, opened: OpenProject, image_list: ImageList) -> None:
        self._opened, self._image_list = opened, image_list

    def nuclei(self, folder: Path, every_image: bool) -> None:
        snapshot = self._opened.project.snapshot()
        entries = list(snapshot.regions) if every_image else [self._image_list.require_image()[0]]

        def done(failures: list[EndingError]) -> None:
            saved = f"Saved the nuclei of {len(entries) - len(failures)} image(s) in {folder}."
            if limited := sum(bool(to_count(snapshot.regions[entry])) for entry in entries):
                saved += f" On {limited} of them, only the regions were counted."
            if failures:
                advice = _INSIST if isinstance(failures[0], UnusableImage) else ""
                raise EndingError(f"{saved} Skipped {len(failures)}: {failures[0]}{advice}")
            self._opened.notices.tell(saved)

        self._opened.jobs.start(
            self._opened.jobs.with_detector(
                lambda detector, progress: export_images(
                    detector, snapshot, entries, folder, progress
                )
            ),
            done,
        )

    def one_file(self, path: Path) -> None:
        if path.suffix.lower() not in _KINDS:
            raise EndingError(f"Nuclei can be saved as {', '.join(_KINDS)}.")
        snapshot, entry = self._opened.project.snapshot(), self._image_list.require_image()[0]
        files = {_KINDS[path.suffix.lower()]: path}
        self._opened.jobs.start(
            self._opened.jobs.with_detector(
                lambda detector, progress: export_image(detector, snapshot, entry, files, progress)
            ),
            lambda _: self._opened.notices.tell(f"Saved {path}."),
        )

    def model(self, path: Path) -> None:
        # The file dialog has asked about replacing only the name that was typed.
        if not path.suffix and (path := path.with_suffix(".ending")).exists():
            raise EndingError(f"{path} exists, so it was kept. Choose it by name to replace it.")
        project = self._opened.project
        snapshot = project.snapshot()
        note = " It has not learnt your latest labels." if project.has_unlearnt_labels else ""
        self._opened.jobs.start(
            lambda _: save_model(snapshot.exportable_model(), path),
            lambda _: self._opened.notices.tell(f"Saved {path}.{note}"),
        )

    def labels(self, folder: Path) -> None:
        snapshot = self._opened.project.snapshot()
        self._opened.jobs.start(
            lambda progress: export_labels(snapshot, folder, progress),
            lambda count: self._opened.notices.tell(
                f"Saved the model and {count:,} label(s) in {folder}."
            ),
        )
