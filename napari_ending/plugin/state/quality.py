"""How far the image on screen can be trusted, and what is left out of its counts."""

from psygnal import Signal

from napari_ending.core.images.tissue import TissueMap
from napari_ending.core.images.verdict import Verdict
from napari_ending.core.inference.detector import Detector
from napari_ending.core.inference.prediction import tissue_so_far
from napari_ending.core.runtime.progress import Progress
from napari_ending.plugin.state.image_counts import ImageCounts
from napari_ending.plugin.state.image_list import ImageList
from napari_ending.plugin.state.open_project import OpenProject


class Quality:
    """It follows the live counts, so it speaks of the same tissue as they do."""

    changed = Signal()

    def __init__(self, opened: OpenProject, image_list: ImageList, counts: ImageCounts) -> None:
        self._opened, self._image_list, self._counts = opened, image_list, counts
        self._lane = opened.jobs.lane()
        self.tissue: TissueMap | None = None
        """None until some of the image has been read."""
        image_list.changed.connect(self._forget)
        counts.changed.connect(self._map_tissue)

    @property
    def verdict(self) -> Verdict | None:
        return self._counts.verdict if self.tissue else None

    @property
    def is_insisted(self) -> bool:
        entry = self._image_list.entry
        return entry is not None and entry.insisted

    def insist(self, insisted: bool) -> None:
        """Count this image, here and in every export, even if it is unusable."""
        entry, _ = self._image_list.require_image()
        self._opened.project.images.insist(entry, insisted)
        self._image_list.show_id(entry.id)
        self._opened.labels_changed.emit()

    def _forget(self) -> None:
        self._lane.cancel()
        self._show(None)

    def _map_tissue(self) -> None:
        ready = self._image_list.ready
        if not ready or not (self._counts.tallies or self._counts.verdict.is_unusable):
            return

        def work(detector: Detector, progress: Progress) -> TissueMap:
            return tissue_so_far(detector, ready[1])

        self._lane.run(self._opened.jobs.with_detector(work), self._show)

    def _show(self, tissue: TissueMap | None) -> None:
        self.tissue = tissue
        self.changed.emit()
