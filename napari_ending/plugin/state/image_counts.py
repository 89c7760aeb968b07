"""The counts of the image on screen, as an export would give them, over the tissue read so far."""

from psygnal import Signal

from napari_ending.core.images.verdict import Verdict
from napari_ending.core.inference.detector import Detector
from napari_ending.core.inference.prediction import stream_nuclei
from napari_ending.core.nuclei.labels import by_people
from napari_ending.core.nuclei.regions import tiles_for, to_count
from napari_ending.core.nuclei.tallies import Tally
from napari_ending.core.runtime.progress import Progress
from napari_ending.plugin.state.image_list import ImageList
from napari_ending.plugin.state.open_project import OpenProject
from napari_ending.plugin.state.visible_nuclei import VisibleNuclei

_Counted = tuple[list[Tally], Verdict, bool]


class ImageCounts:
    """Counts again, in the background, whenever the model, the labels or the tissue change."""

    changed = Signal()

    def __init__(self, opened: OpenProject, image_list: ImageList, visible: VisibleNuclei) -> None:
        self._opened, self._image_list = opened, image_list
        self._lane = opened.jobs.lane(gives_way=True)
        self.tallies: list[Tally] = []
        """The whole image's, then each included region's. Empty if unknown, or unusable."""
        self.verdict = Verdict()
        self.is_whole = False
        """Whether all that an export would count has been read."""
        self._is_stale = False
        image_list.changed.connect(self._start_over)
        opened.model_changed.connect(self._recount)
        for signal in (opened.labels_changed, visible.changed, visible.scanned):
            signal.connect(self._count_soon)
        for lane in (self._lane, opened.jobs.task):
            lane.changed.connect(self._count_if_free)

    def _start_over(self) -> None:
        self._show(([], Verdict(), False))
        self._recount()

    def _recount(self) -> None:
        self._is_stale = True
        self._lane.cancel()

    def _count_soon(self) -> None:
        """A count in hand is left to finish, or steady labelling would never see one."""
        self._is_stale = True
        self._count_if_free()

    def _count_if_free(self) -> None:
        project, ready = self._opened.project, self._image_list.ready
        is_busy = self._lane.busy or self._opened.jobs.task.busy
        if is_busy or not (self._is_stale and ready and project.is_open):
            return
        self._is_stale = False
        (entry, cached_slide), model = ready, project.model
        regions = to_count(self._image_list.regions)

        def work(detector: Detector, progress: Progress) -> _Counted:
            read = detector.cached_tiles(cached_slide)
            wanted = tiles_for(detector.grid(cached_slide.slide), regions)
            if not read:
                return [], Verdict(), False
            stream = stream_nuclei(
                detector,
                model,
                cached_slide,
                regions=regions,
                labels=by_people(project.labels.on(entry.id)),
                tiles=read,
                redraw=False,
                progress=progress,
            ).finished()
            tallies = stream.tallies if stream.has_counts else []
            return tallies, stream.verdict, set(wanted) <= set(read)

        self._lane.run(self._opened.jobs.with_detector(work), self._show)

    def _show(self, counted: _Counted) -> None:
        self.tallies, self.verdict, self.is_whole = counted
        self.changed.emit()
