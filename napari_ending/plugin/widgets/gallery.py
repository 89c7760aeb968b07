"""The gallery's dock, under the canvas."""

from collections.abc import Callable
from typing import cast

from napari.qt import Window
from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QHideEvent
from qtpy.QtWidgets import QComboBox, QSizePolicy, QSlider, QWidget

from napari_ending.plugin.state.app import App
from napari_ending.plugin.state.questions import Order, orders_for
from napari_ending.plugin.widgets.gallery_answers import AnswerButtons
from napari_ending.plugin.widgets.gallery_grid import USUAL_PX, GalleryGrid
from napari_ending.plugin.widgets.nucleus_picture import CloseUp
from napari_ending.plugin.widgets.parts import Panel, main_window, plain_label
from napari_ending.plugin.widgets.window_layout import make_room_below_canvas

_SHARE_OF_HEIGHT = 0.6


class GalleryDock(Panel):
    """The grid and the close-up, between the title and the answer buttons."""

    def __init__(self, app: App, window: Window) -> None:
        super().__init__(app)
        self._window, gallery = window, app.gallery
        self._put_back: Callable[[], None] | None = None
        self.column.setContentsMargins(2, 2, 6, 2)
        self.grid, self.answers = GalleryGrid(app), AnswerButtons(app)

        self.title = plain_label()
        self.rest = self.button(
            "",
            "Label every picture that you have been shown, and have not answered,\n"
            "as the model calls it (R). Correct the wrong ones first.",
            gallery.confirm_the_rest,
        )
        self.order = QComboBox()
        self.order.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.order.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.order.activated.connect(lambda _: gallery.sort(Order(self.order.currentText())))
        self.picture_size = QSlider(Qt.Orientation.Horizontal)
        self.picture_size.setToolTip("The size of the pictures.")
        self.picture_size.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.picture_size.setRange(USUAL_PX * 2 // 3, USUAL_PX * 5 // 2)
        self.picture_size.setValue(USUAL_PX)
        self.picture_size.setFixedWidth(64)
        self.picture_size.valueChanged.connect(self.grid.set_picture_size)
        self.done = self.button("Close", "Your answers are already saved.", gallery.close)
        self.undo = self.button("↶", "Take back the last answer (Ctrl+Z).", app.undo)
        tools = (self.rest, self.undo, self.order, plain_label("Size"), self.picture_size)
        self.row(self.title, *tools, self.done, stretch=0)
        self.title.setMinimumHeight(2 * self.fontMetrics().lineSpacing())

        pictures = self.row(self.grid, CloseUp(gallery), stretch=0)
        self.column.setStretchFactor(pictures, 1)
        self.column.addWidget(self.answers)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

        gallery.replaced.connect(self._open_or_close)
        gallery.changed.connect(self._refresh)
        self.grid.scrolled.connect(self._show_rest)

    def event(self, event: QEvent) -> bool:
        # napari closes a dock by taking the widget out of it.
        if event.type() == QEvent.Type.ParentChange and not self.parent():
            if self._put_back:
                self._put_back()
                self._put_back = None
            if self.app.gallery.question_set:
                self.app.gallery.close()
        return super().event(event)

    def hideEvent(self, event: QHideEvent) -> None:
        """Number keys must not answer questions that nobody sees."""
        if not event.spontaneous():
            self.app.gallery.listening = False

    def _open_or_close(self) -> None:
        question_set = self.app.gallery.question_set
        if question_set is None:
            if self.parent():
                self._window.remove_dock_widget(self)
            return
        self.order.clear()
        self.order.addItems([order.value for order in orders_for(question_set)])
        self.order.setVisible(self.order.count() > 1)
        if not self.parent():
            self._dock()
        self.show()
        cast(QWidget, self.parentWidget()).show()
        self.grid.setFocus()

    def _dock(self) -> None:
        dock = self._window.add_dock_widget(
            self, name="Gallery", area="bottom", add_vertical_stretch=False
        )
        window = main_window(self)
        self._put_back = make_room_below_canvas(window)
        height = round(window.height() * _SHARE_OF_HEIGHT)
        window.resizeDocks([dock], [height], Qt.Orientation.Vertical)

    def _refresh(self) -> None:
        if question_set := self.app.gallery.question_set:
            self.title.setText(f"{question_set.title}\n{self._hint()}")
            self.undo.setEnabled(self.app.can_undo)
            self._show_rest()

    def _hint(self) -> str:
        gallery = self.app.gallery
        answered, count = sum(map(gallery.is_settled, gallery.questions)), len(gallery.questions)
        if answered == count:
            needs_learn = not gallery.is_blind and not self.app.live.is_on
            return "All answered. Press Learn." if needs_learn else "All answered."
        progress = f"{answered:,} of {count:,} answered."
        if len(gallery.selected) > 1:
            return f"{progress} One answer goes to the {len(gallery.selected):,} selected."
        return progress if gallery.selected else f"{progress} Click a picture to answer it."

    def _show_rest(self) -> None:
        gallery = self.app.gallery
        count = len(gallery.rest)
        self.rest.setVisible(
            bool(gallery.current and gallery.current.call) and not gallery.is_blind
        )
        self.rest.setEnabled(count > 0)
        self.rest.setText(f"All the rest are right ({count:,})")
