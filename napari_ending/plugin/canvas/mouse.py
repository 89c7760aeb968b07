"""The mouse on the canvas: clicks become labels, drags with the pen outlines, and hover words."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from napari_ending.core.runtime.errors import EndingError
from napari_ending.plugin.canvas.corners import Corners
from napari_ending.plugin.canvas.image_view import ImageView
from napari_ending.plugin.canvas.marks import Marks
from napari_ending.plugin.state.app import App
from napari_ending.plugin.state.pen import Tool

_DRAG_PX = 4
_LEFT_BUTTON, _RIGHT_BUTTON = 1, 2


class Mouse:
    """Listens to one viewer's mouse, until `detach`."""

    def __init__(
        self,
        app: App,
        image_view: ImageView,
        marks: Marks,
        corners: Corners,
        is_turning: Callable[[], bool],
    ) -> None:
        """`is_turning` says whether the layers are on their way to another image."""
        self._app, self._image_view, self._marks, self._corners = app, image_view, marks, corners
        self._viewer, self._is_turning = image_view.viewer, is_turning
        self._viewer.mouse_drag_callbacks.append(self._on_press)
        self._viewer.mouse_move_callbacks.append(self._on_move)

    def detach(self) -> None:
        self._viewer.mouse_drag_callbacks.remove(self._on_press)
        self._viewer.mouse_move_callbacks.remove(self._on_move)

    def _on_move(self, viewer: Any, event: Any) -> None:
        image_view = self._image_view
        is_on_image = image_view.slide and image_view.is_facing and not self._is_turning()
        self._corners.point_at(
            image_view.to_image(event.position).tolist() if is_on_image else None
        )

    def _on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        """A press and release in one place is a click. A drag is left to napari, which pans."""
        active, image_view = self._viewer.layers.selection.active, self._image_view
        is_naparis = event.modifiers or (active is not None and active.mode != "pan_zoom")
        # During a blind check labels are hidden, so none may be made unseen.
        if is_naparis or self._is_turning() or self._app.gallery.is_blind:
            return
        slide, has_pen = image_view.slide, self._app.pen.tool != Tool.CLICK
        if has_pen and event.button == _LEFT_BUTTON and image_view.is_facing:
            yield from self._follow_pen(event)
            return
        start, position, button = np.array(event.pos), event.position, event.button
        yield
        while event.type == "mouse_move":
            if np.hypot(*(event.pos - start)) > _DRAG_PX:
                return
            yield
        if slide and slide is image_view.slide and not self._is_turning():
            with self._app.opened.notices.reporting():
                if not image_view.is_facing:
                    raise EndingError("To label, return to napari's 2D view of the image.")
                x, y = image_view.to_image(position).tolist()
                self._app.labelling.click(x, y, erase=button == _RIGHT_BUTTON)
                self._corners.point_at([x, y])

    def _follow_pen(self, event: Any) -> Iterator[None]:
        if not (ready := self._app.image_list.ready):
            return
        camera, stroke = self._viewer.scene.camera, [event.position]
        camera.mouse_pan = False
        try:
            yield
            while event.type == "mouse_move" and self._app.image_list.ready == ready:
                stroke.append(event.position)
                self._marks.follow(self._image_view.to_image(stroke))
                yield
        finally:
            camera.mouse_pan = True
        if self._app.image_list.ready == ready:
            with self._app.opened.notices.reporting():
                self._app.pen.stroke(self._image_view.to_image(stroke))
        self._marks.end_stroke()
