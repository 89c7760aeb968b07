"""The verdict on the open image, and the way to overrule it."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox

from napari_ending.core.images.verdict import Grade
from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets.parts import SMALL_PRINT, Panel, plain_label

_MARKS = {Grade.FINE: "", Grade.DOUBTFUL: "#d08700", Grade.UNUSABLE: "#e5484d"}


class QualityPanel(Panel):
    """It takes no room until there is a verdict."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        self.verdict = plain_label()
        self.verdict.setToolTip("Focus, stain and pixel size, judged on the tissue read so far.")
        self.insist = QCheckBox("Count it anyway")
        self.insist.setToolTip("Under Count and in exports, with its blur, ink and dust left in.")
        self.insist.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.insist.clicked.connect(self.guarded(self._insist))
        self.column.addWidget(self.verdict)
        self.column.addWidget(self.insist)
        app.quality.changed.connect(self._refresh)
        self._refresh()

    def _insist(self) -> None:
        self.app.quality.insist(self.insist.isChecked())

    def _refresh(self) -> None:
        verdict, is_insisted = self.app.quality.verdict, self.app.quality.is_insisted
        self.setVisible(verdict is not None)
        if verdict:
            mark = _MARKS[verdict.grade]
            self.verdict.setText(f"Image quality is {verdict}.")
            warning = f"border-left: 4px solid {mark}; padding-left: 4px"
            self.verdict.setStyleSheet(warning if mark else SMALL_PRINT)
            self.insist.setVisible(is_insisted or verdict.is_unusable)
            self.insist.setChecked(is_insisted)
