"""Learning that follows the labels by itself, and leaves one version in History."""

from dataclasses import replace

from psygnal import Signal

from napari_ending.core.model.model import Model
from napari_ending.plugin.state.gallery import Gallery
from napari_ending.plugin.state.open_project import OpenProject


class LiveLearning:
    """Each step replaces the last, until that one is kept, checked or built on."""

    toggled = Signal()
    learnt = Signal()

    def __init__(self, opened: OpenProject, gallery: Gallery) -> None:
        self._opened, self._gallery = opened, gallery
        self.lane = opened.jobs.lane()
        self.is_on = False
        self._latest: int | None = None
        """The number of the version that the last live step made."""
        self._tried: str | None = None
        """The labels of the last step. If the user discards it, it is not taken again."""
        opened.project_changed.connect(self._start_over)
        opened.labels_changed.connect(self._follow)
        self.lane.changed.connect(self._follow)
        for signal in (opened.model_changed, opened.jobs.task.changed, gallery.replaced):
            signal.connect(self._give_way)

    def switch(self, is_on: bool) -> None:
        self.is_on, self._tried = is_on, None
        self._give_way()
        self.toggled.emit()

    def _start_over(self) -> None:
        self._latest = None
        self.switch(False)

    def _give_way(self) -> None:
        """A step in hand was taken on a model that may be about to change, so it starts again."""
        if self.lane.busy:
            self._tried = None
            self.lane.cancel()
        self._follow()

    def _follow(self) -> None:
        """A step in hand is left to finish, or steady labelling would never see a result."""
        project, is_busy = self._opened.project, self.lane.busy or self._opened.jobs.task.busy
        if not self.is_on or is_busy or self._gallery.is_blind or not project.is_open:
            return
        digest = project.labels.digest()
        if digest != self._tried and project.has_unlearnt_labels and project.labels.tally():
            self._tried = digest
            self._take_step()

    def _take_step(self) -> None:
        opened, versions = self._opened, self._opened.project.versions
        snapshot, last = opened.project.snapshot(), versions.current
        is_replacing = last.number == self._latest and versions.is_draft(last.number)
        if is_replacing and last.parent:
            # From where the last one began, so that the model's lineage has one step too.
            snapshot = replace(
                snapshot, version=versions[last.parent], model=versions.model(last.parent)
            )

        def done(model: Model) -> None:
            redirects = versions.current.redirects
            with opened.project.transaction():
                self._latest = opened.project.add_step(snapshot, model).number
                versions.set_redirects(self._latest, redirects)
                if is_replacing:
                    versions.drop_draft(last.number)
            opened.model_changed.emit()
            self.learnt.emit()

        self.lane.run(opened.jobs.with_detector(snapshot.learn), done)
