"""What floats in the canvas's corners: the view's buttons, the overview, a legend and hover."""

import numpy as np
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QLabel, QWidget

from napari_ending.plugin.canvas.image_view import ImageView
from napari_ending.plugin.canvas.legend import Legend
from napari_ending.plugin.canvas.overview import Overview
from napari_ending.plugin.canvas.view_bar import ViewBar
from napari_ending.plugin.state.app import App
from napari_ending.plugin.state.hover import describe_nucleus

_GAP_PX = 6
_OVERVIEW_PX = 150
_OVERVIEW_SHARE = 0.4
"""Of the canvas's shorter side, at most."""


class Corners(QObject):
    """Qt widgets over napari's canvas. Unlike layers, they change without redrawing the image."""

    def __init__(self, app: App, image_view: ImageView) -> None:
        self._surface: QWidget = image_view.surface
        super().__init__(self._surface)
        self._app, self._image_view = app, image_view
        self.bar, self.overview = ViewBar(image_view, app.display), Overview(image_view.pan_to)
        self.legend, self.hover = Legend(), QLabel()
        self.hover.setTextFormat(Qt.TextFormat.PlainText)
        self.hover.setStyleSheet("background: #202020; color: white; padding: 3px 6px")
        self._widgets = (self.bar, self.overview, self.legend, self.hover)
        for widget in self._widgets:
            widget.setParent(self._surface)
            widget.hide()
            # Or a click on one would go on to the canvas, and label the nucleus behind it.
            widget.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.hover.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self._mouse_xy: list[float] | None = None
        self._surface.installEventFilter(self)

    def close(self) -> None:
        self._surface.removeEventFilter(self)
        for widget in self._widgets:
            widget.hide()
            widget.deleteLater()
        self.deleteLater()

    def refresh(self) -> None:
        """After any change to the view, or to what is drawn on it."""
        ready, image_view = self._app.image_list.ready, self._image_view
        is_set = bool(ready and ready[1].slide is image_view.slide and image_view.is_facing)
        self.bar.setVisible(is_set)
        if ready and is_set:
            self.bar.refresh()
            corners, size = image_view.corners(), ready[1].slide.size
            is_all_in_view = bool(np.all((corners.min(0) <= 1) & (corners.max(0) + 1 >= size)))
            room = _OVERVIEW_SHARE * min(self._surface.width(), self._surface.height())
            preview = self._app.previews.get(ready[0])
            self.overview.show_view(preview, size, corners, int(min(room, _OVERVIEW_PX)))
            self.overview.setVisible(self._app.display.has_overview and not is_all_in_view)
        else:
            self.overview.hide()
            self.legend.hide()
        self._show_hover()

    def point_at(self, xy: list[float] | None) -> None:
        """The mouse is at this place in the image, or nowhere on it."""
        self._mouse_xy = xy
        self._show_hover()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Leave:
            self.point_at(None)
        elif event.type() == QEvent.Type.Resize:
            self._place()
        return False

    def _show_hover(self) -> None:
        text = describe_nucleus(self._app, *self._mouse_xy) if self._mouse_xy else ""
        self.hover.setText(text)
        self.hover.setVisible(bool(text))
        self._place()

    def _place(self) -> None:
        right, top = self._surface.width() - _GAP_PX, _GAP_PX
        for widget in (self.bar, self.overview):
            widget.adjustSize()
            widget.move(right - widget.width(), top)
            top += widget.height() + _GAP_PX
        bottom = self._surface.height()
        for note in (self.legend, self.hover):
            if not note.isHidden():
                note.adjustSize()
                bottom -= note.height() + _GAP_PX
                note.move(_GAP_PX, bottom)
