"""The strip of nuclei under the canvas."""

from napari.qt import Window
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtGui import QHideEvent, QIcon, QImage, QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from napari_ending.core.images.level import Pixels
from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets.parts import Panel, main_window, plain_label

_PICTURE_PX = 100
_CAPTION_PX = 30


class GalleryStrip(Panel):
    """The pictures of the gallery's questions."""

    def __init__(self, app: App, window: Window) -> None:
        super().__init__(app)
        self._window = window
        self.column.setContentsMargins(2, 0, 6, 0)
        gallery = app.gallery
        self.title = plain_label()
        self.before = self.button("Before was right", "Key B.", lambda: self._side_with("before"))
        self.after = self.button("After is right", "Key A.", lambda: self._side_with("after"))
        self.done = self.button("Close", "Your answers are already saved.", gallery.close)
        self.row(self.title, self.before, self.after, self.done, stretch=0)

        self.strip = QListWidget()
        self.strip.setViewMode(QListWidget.ViewMode.IconMode)
        self.strip.setMovement(QListWidget.Movement.Static)
        self.strip.setWrapping(False)
        self.strip.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.strip.setIconSize(QSize(_PICTURE_PX, _PICTURE_PX))
        self.strip.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.strip.setFixedHeight(_PICTURE_PX + _CAPTION_PX + 24)
        self.strip.setStyleSheet(
            "QListWidget::item { border: 3px solid transparent; margin: 0; padding: 0 }"
            "QListWidget::item:selected { border: 3px solid #ffc400 }"
        )
        self.strip.itemClicked.connect(lambda item: gallery.select(self.strip.row(item), jump=True))
        self.column.addWidget(self.strip)
        gallery.replaced.connect(self._fill)
        gallery.changed.connect(self._refresh)
        app.opened.classes_changed.connect(self._refresh)

    def event(self, event: QEvent) -> bool:
        # The user has closed the dock. Number keys must not answer questions that nobody sees.
        if (
            event.type() == QEvent.Type.ParentChange
            and not self.parent()
            and self.app.gallery.question_set
        ):
            self.app.gallery.close()
        return super().event(event)

    def hideEvent(self, event: QHideEvent) -> None:
        self.app.gallery.listening = False

    def _side_with(self, side: str) -> None:
        self.app.gallery.select(self.app.gallery.index)
        self.app.gallery.side_with(side)

    def _fill(self) -> None:
        self.strip.clear()
        for question in (
            self.app.gallery.question_set.questions if self.app.gallery.question_set else []
        ):
            assert question.picture is not None
            item = QListWidgetItem(_icon(question.picture), "", self.strip)
            item.setSizeHint(QSize(_PICTURE_PX + 12, _PICTURE_PX + _CAPTION_PX + 8))
        self._refresh()
        if self.app.gallery.question_set and not self.parent():
            self._window.add_dock_widget(self, name="Nuclei to look at", area="bottom")
            self.show()
            # The strip stops short of the panel, which keeps its full height.
            corner, area = Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea
            main_window(self).setCorner(corner, area)
        elif not self.app.gallery.question_set and self.parent():
            self._window.remove_dock_widget(self)

    def _refresh(self) -> None:
        gallery = self.app.gallery
        if gallery.question_set is None:
            return
        questions = gallery.question_set.questions
        for row, question in enumerate(questions):
            self.strip.item(row).setText(
                f"✓ {question.answer}" if question.answer else question.caption or "?"
            )
        self.strip.setCurrentRow(gallery.index if gallery.listening else -1)
        sided = questions[0].before != questions[0].after
        self.before.setVisible(sided)
        self.after.setVisible(sided)
        keys = [f"{key} {self.app.labelling.class_for_key(key)}" for key in self._keys()]
        if sided:
            keys = ["B before", "A after", *keys]
        hint = f"Press {', '.join(keys)}; S skips."
        if not gallery.listening:
            finished = all(question.answer for question in questions)
            hint = "All answered. Press Learn." if finished else "Click a picture to answer it."
        self.title.setText(f"{gallery.question_set.title}  {hint}")

    def _keys(self) -> list[int]:
        return [key for key in (*range(1, 10), 0) if self.app.labelling.class_for_key(key)]


def _icon(rgb: Pixels) -> QIcon:
    height, width, _ = rgb.shape
    image = QImage(rgb.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy()
    icon = QIcon(QPixmap.fromImage(image))
    icon.addPixmap(QPixmap.fromImage(image), QIcon.Mode.Selected)  # Untinted.
    return icon
