"""The widget that napari docks. It appears at once, and the panel follows when torch has loaded."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np
from napari import Viewer
from napari.layers import Image
from qtpy.QtCore import QEvent, QSize, Qt, QTimer, Signal
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QLabel, QSizePolicy, QStackedLayout, QWidget

from napari_ending.core.runtime.errors import EndingError, plain_words
from napari_ending.plugin.graphics_driver import keep_triton_from_mesa
from napari_ending.plugin.main_thread import Mailbox, favour_the_window

if TYPE_CHECKING:
    from napari_ending.plugin.state.app import App
    from napari_ending.plugin.widgets.main import EndingWidget

_WIDTH_PX = 340
_POLL_MS = 10


class PanelLoader(QWidget):
    """Says "Loading…" while a thread imports the core and opens a project, then holds the panel."""

    loaded = Signal(object)
    """With the panel."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        keep_triton_from_mesa()
        # napari hands plugins a proxy, whose layers would not be identical to our references.
        self._viewer: Viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.panel: EndingWidget | None = None
        self.message = QLabel("Loading…", alignment=Qt.AlignmentFlag.AlignCenter, wordWrap=True)
        self.message.setTextFormat(Qt.TextFormat.PlainText)
        self._pages = QStackedLayout(self)
        self._pages.addWidget(self.message)
        self.setMinimumWidth(_WIDTH_PX)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

        thread = ThreadPoolExecutor(1, "napari-ending")
        self._app = thread.submit(_load, Mailbox())
        thread.shutdown(wait=False)
        self.destroyed.connect(partial(_close_when_loaded, self._app))
        self._steps = self._build()
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self._advance)

    def wait(self) -> EndingWidget:
        """The panel, for a script that cannot go on without it. This holds the window."""
        self._app.result()
        for _ in self._steps:
            pass
        assert self.panel
        return self.panel

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH_PX, 600)

    def showEvent(self, event: QShowEvent) -> None:
        self._timer.start()

    def hideEvent(self, event: QHideEvent) -> None:
        """The window may be closing, and then no panel must be built in it."""
        self._timer.stop()

    def event(self, event: QEvent) -> bool:
        # napari closes a plugin's dock by taking the widget out of it.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            if self._pages.count() > 1:  # A panel that was begun has hold of the viewer.
                self.wait().shut_down()
            _close_when_loaded(self._app)
        return super().event(event)

    def _advance(self) -> None:
        if not self._app.done():
            return
        if error := self._app.exception():
            self._timer.stop()
            reason = plain_words(error) if isinstance(error, EndingError | OSError) else repr(error)
            self.message.setText(f"The panel could not be opened. {reason}")
        elif next(self._steps, False):
            self._timer.setInterval(0)
        else:
            self._timer.stop()

    def _build(self) -> Iterator[bool]:
        from napari_ending.plugin.widgets.main import EndingWidget

        panel = EndingWidget(self._viewer, self._app.result())
        self._pages.addWidget(panel)
        yield from panel.build()
        self._pages.setCurrentWidget(panel)
        self.panel = panel
        self.loaded.emit(panel)


def _load(mailbox: Mailbox) -> App:
    """The state knows no Qt, so any thread may make it."""
    restore_interpreter = favour_the_window()
    try:
        from napari_ending.plugin.state.app import App

        import_module("napari_ending.plugin.widgets.main")
        Image(np.zeros((1, 1)), units=("µm",) * 2)  # napari loads much for its first layer.
        return App(mailbox.post)
    finally:
        restore_interpreter()


def _close_when_loaded(app: Future[App], *_: object) -> None:
    def close(done: Future[App]) -> None:
        if not done.exception():
            done.result().opened.close()

    app.add_done_callback(close)
