"""Learning, moving between model versions, and choosing which two are compared."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from psygnal import Signal

from napari_ending.core.classes import NucleusClass
from napari_ending.core.errors import EndingError
from napari_ending.core.learning.evidence import Evidence
from napari_ending.core.model import Model
from napari_ending.core.model_file import load_model
from napari_ending.core.progress import Progress
from napari_ending.core.project.project import Project
from napari_ending.core.project.snapshot import Snapshot
from napari_ending.core.project.versions import Version
from napari_ending.core.review.changes import Comparison
from napari_ending.core.scanner import Scanner
from napari_ending.plugin.state.workbench import Workbench


class History:
    compared = Signal()
    learnt = Signal()
    advised = Signal()
    edited = Signal()
    """The model has changed other than by learning."""

    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._current: tuple[Path, int] | None = None
        self.losses: list[tuple[float, float]] = []
        """Of the last deep step, as it runs: the fraction done, and the loss."""
        self.class_for_a_deep_step: str | None = None
        self._advising = bench.lane()
        self._follow()
        bench.model_changed.connect(self._follow)

    @property
    def has_before(self) -> bool:
        return self.before.number != self.after.number

    def learn(self) -> None:
        bench = self._bench
        if not bench.project.has_unlearnt_labels:
            raise EndingError("Label some nuclei first: the model has nothing new to learn.")
        snapshot = bench.project.snapshot()
        self._take_step(snapshot, snapshot.learn)

    def learn_deeply(self, minutes: float) -> None:
        self._bench.require_free()
        snapshot = self._bench.project.snapshot()
        if not self._bench.project.labels.tally():
            raise EndingError("Outline or click some nuclei first.")
        self.losses.clear()

        def work(scanner: Scanner, progress: Progress) -> Model:
            return snapshot.learn_deeply(
                scanner, minutes, progress, lambda *point: self.losses.append(point)
            )

        self._take_step(snapshot, work)

    def _take_step(self, snapshot: Snapshot, work: Callable[[Scanner, Progress], Model]) -> None:
        bench = self._bench

        def advise(evidence: Evidence) -> None:
            self.class_for_a_deep_step = evidence.class_for_a_deep_step
            self.advised.emit()

        def done(model: Model) -> None:
            bench.project.add_step(snapshot, model)
            bench.model_changed.emit()
            self.learnt.emit()
            if model.network is snapshot.model.network:
                self._advising.run(bench.with_scanner(snapshot.evidence), advise)

        bench.start(bench.with_scanner(work), done)

    def go_to(self, number: int) -> None:
        with self._editing() as project:
            project.versions.keep(number)

    def keep(self) -> None:
        self._bench.project.versions.keep(self.after.number)
        self._bench.labels_changed.emit()

    def discard(self) -> None:
        with self._editing() as project:
            project.versions.discard_current()
        self._bench.tell("The step was discarded. Its labels are still here.")

    def use_model(self, path: Path) -> None:
        with self._editing() as project:
            project.use_model(load_model(path))

    def restyle_class(self, old: NucleusClass, name: str, colour: str) -> None:
        with self._editing() as project:
            project.restyle_class(old, name, colour)

    def retire_class(self, old: NucleusClass, into: NucleusClass | None = None) -> None:
        with self._editing() as project:
            project.retire_class(old, into)

    def compare_with(self, number: int) -> None:
        versions = self._bench.project.versions
        self.comparison = Comparison(versions.model(number), self._bench.project.model)
        self.before: Version = versions[number]
        self.after: Version = versions.current
        self.compared.emit()

    @contextmanager
    def _editing(self) -> Iterator[Project]:
        # A step in hand would otherwise be stored on top of a model that it never saw.
        self._bench.require_free()
        yield self._bench.project
        self._bench.model_changed.emit()
        self._bench.labels_changed.emit()
        self.edited.emit()

    def _follow(self) -> None:
        """A version that becomes current is compared with the one that it was built on."""
        project = self._bench.project
        version, previous = project.versions.current, self._current
        self._current = project.folder, version.number
        stayed = self._current == previous
        if not stayed:
            self._advising.cancel()
            self.class_for_a_deep_step = None
        self.compare_with(self.before.number if stayed else version.parent or version.number)
