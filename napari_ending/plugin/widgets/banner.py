"""The next thing to do, and the latest message."""

import logging
from collections.abc import Callable

from qtpy.QtCore import Qt, Signal

from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets.parts import Panel, plain_label

_BOX = "QLabel {{ background: rgba({}); border-radius: 3px; padding: 3px 5px }}"
_NEXT, _NEWS, _FAILURE = "31, 143, 255, 70", "128, 128, 128, 70", "230, 60, 40, 110"


class Banner(Panel):
    """The blue line at the top of the panel, and the message at its foot."""

    _logged = Signal(str)

    def __init__(self, app: App) -> None:
        super().__init__(app)
        self.next_step, self.notice = plain_label(), plain_label()
        self.next_step.setStyleSheet(_BOX.format(_NEXT))
        self.next_step.setMinimumHeight(2 * self.fontMetrics().lineSpacing() + 10)
        self.notice.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.column.addWidget(self.next_step)
        app.opened.notices.posted.connect(self._show_notice)
        for signal in (
            *(app.opened.classes_changed, app.opened.labels_changed, app.image_list.changed),
            *(
                app.labelling.active_changed,
                app.visible.scanned,
                app.advice.changed,
                app.history.kept,
                app.pen.tool_changed,
                app.gallery.replaced,
                app.gallery.finished,
                app.live.toggled,
            ),
        ):
            signal.connect(self._refresh)
        app.opened.jobs.device_changed.connect(self._explain_device)
        self._explain_device()
        self._refresh()

        # The core's warnings come from worker threads; a Qt signal brings them to this one.
        self._logged.connect(self._show_warning)
        self.log_handler = _Relay(self._logged.emit)

    def _refresh(self) -> None:
        self.next_step.setText(f"Next: {self.app.next_step()}")

    def _explain_device(self) -> None:
        self._show_warning(self.app.opened.jobs.device.note)

    def _show_warning(self, message: str) -> None:
        self._show_notice(message, False)

    def _show_notice(self, message: str, failure: bool) -> None:
        self.notice.setText(message)
        self.notice.setVisible(bool(message))
        if message:
            self.notice.setStyleSheet(_BOX.format(_FAILURE if failure else _NEWS))


class _Relay(logging.Handler):
    """Passes the core's warnings to the banner."""

    def __init__(self, send: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send(record.getMessage())
