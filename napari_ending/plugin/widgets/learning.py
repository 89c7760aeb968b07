"""Learn, and the progress of any slow work."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QProgressBar, QSizePolicy
from superqt import QElidingLabel

from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets.parts import Panel, plain_tip


class LearningPanel(Panel):
    """The Learn and Live buttons, above the model's name or the progress bar."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        opened = app.opened
        self.learn = self.primary_button(
            "Learn", "Teach the model all your labels (L).", app.learning.learn
        )
        self.learn.setMinimumHeight(28)
        self.live = QCheckBox("Live")
        self.live.setToolTip(
            "Learn after every label. Each step replaces the last in History, until you keep one."
        )
        self.live.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.live.clicked.connect(self.guarded(lambda: app.live.switch(not app.live.is_on)))
        app.live.toggled.connect(lambda: self.live.setChecked(app.live.is_on))
        self.row(self.learn, self.live, stretch=0)

        self.status = QElidingLabel()
        self.status.setTextFormat(Qt.TextFormat.PlainText)
        self.status.setElideMode(Qt.TextElideMode.ElideMiddle)
        self.status.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.bar = QProgressBar()
        self.bar.setTextVisible(False)
        self.bar.setFixedSize(60, 10)
        self.cancel = self.button("Cancel", "Stop. Nothing will have changed.", self._cancel)
        self.row(self.status, self.bar, self.cancel, stretch=0).setFixedHeight(24)

        self._lanes = (opened.jobs.task, app.gallery.lane, app.live.lane, app.visible.lane)
        for lane in self._lanes:
            lane.changed.connect(self._show_progress)
        opened.jobs.device_changed.connect(self._show_progress)
        for signal in (opened.classes_changed, opened.labels_changed):
            signal.connect(self._refresh)
        self._refresh()

    def _cancel(self) -> None:
        self.app.opened.jobs.task.cancel()
        self.app.gallery.lane.cancel()

    def _refresh(self) -> None:
        project = self.app.opened.project
        version = project.versions.current
        self._can_learn = project.has_unlearnt_labels
        self._version = f"{version.name} ({project.model.id})"
        self._show_progress()

    def _show_progress(self) -> None:
        opened = self.app.opened
        lane = next((lane for lane in self._lanes if lane.busy and lane.activity), None)
        self.learn.setEnabled(self._can_learn and not opened.jobs.task.busy)
        self.bar.setVisible(lane is not None)
        self.cancel.setVisible(opened.jobs.task.busy or self.app.gallery.lane.busy)
        if lane is None:
            device = opened.jobs.device
            aside = " (GPU not used)" if device.note and not device.is_gpu else ""
            self.status.setText(f"Model {self._version} on the {device}{aside}")
            self.status.setToolTip(plain_tip(device.note or "Exports name the model by this id."))
            return
        self.bar.setUpdatesEnabled(False)  # Or it repaints at once, and the canvas with it.
        self.bar.setValue(round(100 * lane.fraction))
        self.bar.setUpdatesEnabled(True)
        left = lane.seconds_left or 0
        wait = f"{left / 60:.0f} min" if left > 90 else f"{left:.0f} s"
        self.status.setText(f"{wait} left: {lane.activity}" if left > 3 else lane.activity)
