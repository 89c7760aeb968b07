"""The History tab: every model version, and the way back to it."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from napari_ending.core.learning.moving import can_move
from napari_ending.core.project.versions import Status, Version
from napari_ending.core.runtime.errors import EndingError
from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets.parts import Panel


class HistoryTab(Panel):
    """The list of versions."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        self.list = QListWidget()
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.list.setWordWrap(True)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setStyleSheet(
            "QListWidget::item { min-height: 34px; border-bottom: 1px solid gray }"
        )
        self.go = self.button(
            "Return to it",
            "Make the selected version the current one. No version or label is lost.",
            lambda: app.history.go_to(self._selected()),
        )
        self.compare = self.button(
            "Compare with it",
            "Use the selected version as before, under Changes and Scores.",
            lambda: app.comparing.compare_with(self._selected()),
        )
        self.move_on = self.button(
            "Move to the new network",
            "This model is on an earlier network. Teach the present one the same classes and\n"
            "labels, as a version that you can review and discard. Deep steps are left behind.",
            app.learning.move_to_new_network,
        )
        self.column.addWidget(self.move_on)
        self.column.addWidget(self.list, 1)
        self.row(self.go, self.compare)
        app.comparing.versions_changed.connect(self._refresh)
        app.checking.changed.connect(self._refresh)
        self._refresh()

    def _selected(self) -> int:
        if not self.list.selectedItems():
            raise EndingError("Select a version in the list first.")
        return self.list.selectedItems()[0].data(Qt.ItemDataRole.UserRole)

    def _checks_of(self, version: Version) -> list[str]:
        project = self.app.opened.project
        checks = project.checks.all(scoring=version.number)
        results = [project.checks.result(check, version.number, {}) for check in checks]
        lines = [version.spot_check, *(f"Check of {r.figures}" for r in results if r)]
        return list(filter(None, lines))

    def _refresh(self) -> None:
        comparing = self.app.comparing
        roles = {comparing.before.number: "before", comparing.after.number: "current"}
        self.move_on.setVisible(can_move(comparing.comparison.after))
        self.list.clear()
        for version in reversed(self.app.opened.project.versions.all()):
            notes = [
                version.parent and f"built on v{version.parent}",
                f"{version.created.astimezone():%d %b %H:%M}",
                version.status == Status.DISCARDED and "discarded",
                roles.get(version.number),
            ]
            about = " · ".join(note for note in notes if isinstance(note, str))
            lines = [f"{version.name}: {version.summary}", about]
            lines += self._checks_of(version)
            if version.parent is None:  # Its past is in no other version.
                lines.append(self.app.opened.project.versions.model(version.number).describe())
            item = QListWidgetItem("\n".join(lines), self.list)
            item.setData(Qt.ItemDataRole.UserRole, version.number)
            font = item.font()
            font.setBold(version.number == comparing.after.number)
            item.setFont(font)
