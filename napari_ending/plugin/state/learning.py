"""Taking a quick or a deep step on the project's labels."""

from collections.abc import Callable

from psygnal import Signal

from napari_ending.core.inference.detector import Detector
from napari_ending.core.model.model import Model
from napari_ending.core.project.snapshot import Snapshot
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress
from napari_ending.plugin.state.open_project import OpenProject


class Learning:
    """Runs a step in the background, and stores its result as a version."""

    learnt = Signal()

    def __init__(self, opened: OpenProject) -> None:
        self._opened = opened
        self.losses: list[tuple[float, float]] = []
        """Of the last deep step, as it runs: the fraction done, and the loss."""

    def learn(self) -> None:
        opened = self._opened
        if not opened.project.has_unlearnt_labels:
            raise EndingError("Label some nuclei first: the model has nothing new to learn.")
        snapshot = opened.project.snapshot()
        self._take_step(snapshot, snapshot.learn)

    def learn_deeply(self, minutes: float) -> None:
        self._opened.jobs.require_free()
        snapshot = self._opened.project.snapshot()
        if not self._opened.project.labels.tally():
            raise EndingError("Outline or click some nuclei first.")
        self.losses.clear()

        def work(detector: Detector, progress: Progress) -> Model:
            return snapshot.learn_deeply(
                detector, minutes, progress, lambda *point: self.losses.append(point)
            )

        self._take_step(snapshot, work)

    def move_to_new_network(self) -> None:
        snapshot = self._opened.project.snapshot()
        self._take_step(snapshot, snapshot.move_to_new_network)

    def _take_step(self, snapshot: Snapshot, work: Callable[[Detector, Progress], Model]) -> None:
        opened = self._opened

        def done(model: Model) -> None:
            opened.project.add_step(snapshot, model)
            opened.model_changed.emit()
            self.learnt.emit()

        opened.jobs.start(opened.jobs.with_detector(work), done)
