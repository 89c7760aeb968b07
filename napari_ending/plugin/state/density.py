"""The density map of one class on the open image."""

from psygnal import Signal

from napari_ending.core.counting.density import Density, density_of
from napari_ending.core.inference.detector import Detector
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress
from napari_ending.plugin.state.gallery import Gallery
from napari_ending.plugin.state.image_list import ImageList
from napari_ending.plugin.state.open_project import OpenProject


class DensityMap:
    """It goes when it would no longer be true: with the image, the model, a label or a region."""

    changed = Signal()
    hotspot_wanted = Signal()

    def __init__(self, opened: OpenProject, image_list: ImageList, gallery: Gallery) -> None:
        self._opened, self._image_list, self._gallery = opened, image_list, gallery
        self.density: Density | None = None
        self.name = ""
        for signal in (image_list.changed, opened.model_changed, opened.labels_changed):
            signal.connect(self.hide)
        gallery.replaced.connect(self.hide)

    def show(self, name: str, go_to_hotspot: bool = False) -> None:
        """The whole image is counted first, if it has not been."""
        (entry, _), counts = self._image_list.require_image(), self._opened.project.cohort().counts
        if self._gallery.is_blind:
            raise EndingError("Finish or close the check first, since a map shows the calls.")

        def work(detector: Detector, progress: Progress) -> Density:
            count = counts.count(detector, entry, progress)
            if not count.tallies:
                raise EndingError(f"{entry.name} is unusable: {count.verdict.reason}.")
            census = counts.census(entry)
            return density_of(census.xy[census.is_called(name)], counts.tissue(entry), count.mpp)

        def done(density: Density) -> None:
            if entry != self._image_list.entry:
                return
            self.density, self.name = density, name
            self.changed.emit()
            if go_to_hotspot and density.hotspot is None:
                raise EndingError(f"That needs an image 1 mm across, with some {name} nuclei.")
            if go_to_hotspot:
                self.hotspot_wanted.emit()

        self._opened.jobs.start(self._opened.jobs.with_detector(work), done)

    def hide(self) -> None:
        if self.density:
            self.density = None
            self.changed.emit()
