"""One viewer's image layer, and the geometry that ties our other layers to it.

Layers are held by reference, never by name or position, so users may rename and reorder them.
"""

from contextlib import nullcontext
from typing import Any, TypeGuard

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from napari.qt import QtViewer
from qtpy.QtWidgets import QApplication

from napari_ending.core.images.slide import Slide
from napari_ending.plugin.canvas.painting import Frame
from napari_ending.plugin.file_io import layer_data

OURS_KEY = "napari-ending layer"

_SPARE = 0.12
"""The share of the view that is drawn beyond each edge, ready for a pan."""
_UM_AT_1X = 10
"""To a logical pixel of the screen, so that 40x shows a 40x scan pixel for pixel."""
_HIGH_POWER = 40
_CAPTION = {"visible": True, "box": True, "font_size": 12, "position": "top_left"}


def is_in_um(layer: Layer | None) -> bool:
    return layer is not None and str(layer.units[0]) == "micrometer"


class ImageView:
    """The image on one canvas, and the conversions between its pixels and napari's scene."""

    def __init__(self, viewer: ViewerModel) -> None:
        self.viewer = viewer
        self.slide: Slide | None = None
        self.image: Image | None = None
        self._found_surface: Any = None
        viewer.layers.events.removing.connect(self._claim_graphics)
        self._had_scale_bar = viewer.canvas.overlays.scale_bar.visible
        self._users_text: dict[str, Any] = {}
        """The text overlay's settings, while a caption of ours has taken it over."""
        self._veiled: list[Layer] = []

    def can_refill(self, slide: Slide | None, borrowed: Image | None) -> bool:
        """Whether our present layer can take this slide. napari is slow to add another."""
        ours = self._own_layer()
        if slide is None or borrowed is not None or ours is None:
            return False
        return bool(ours.multiscale == (len(slide.levels) > 1))

    def _own_layer(self) -> Image | None:
        return self.image if self.holds(self.image) and OURS_KEY in self.image.metadata else None

    def show(self, slide: Slide | None, borrowed: Image | None = None) -> None:
        """`borrowed` is the user's own layer of this slide. It is hidden, never removed."""
        ours, self.slide = self._own_layer(), slide
        if slide and ours and self.can_refill(slide, borrowed):
            _refill(ours, slide)
        else:
            if self.image is not None and self.image is not borrowed:
                self.image.visible = False
                self.remove(ours)
            self.image = borrowed
            if slide is None:
                return
            if borrowed is None:
                data, options, _ = layer_data(slide)
                self.image = self.add(Image(data, **options), bottom=True)
            else:
                borrowed.visible = True
                self._sink(borrowed)
        self.viewer.canvas.overlays.scale_bar.visible = str(self.units[0]) != "pixel"

    def _sink(self, image: Image) -> None:
        """napari puts a new layer on top, where it would cover the overlays."""
        layers = self.viewer.layers
        lowest = next(n for n in layers if n is image or OURS_KEY in n.metadata)
        layers.move(layers.index(image), layers.index(lowest))

    def restore(self) -> None:
        """Bring the image back if its layer was deleted."""
        if self.slide and not self.holds(self.image):
            camera = self.viewer.scene.camera
            centre, zoom = camera.center, camera.zoom
            self.viewer.layers.insert(0, self.image)
            camera.center, camera.zoom = centre, zoom

    def caption(self, text: str) -> None:
        overlay = self.viewer.canvas.overlays.text
        if text:
            ours = {"text": text, **_CAPTION}
            self._users_text = self._users_text or {key: getattr(overlay, key) for key in ours}
            overlay.update(ours)
        else:
            overlay.update(self._users_text)
            self._users_text = {}

    def veil(self, is_veiled: bool) -> None:
        """Hide all that we draw over the image, or bring back what that hid."""
        for layer in self._veiled:
            layer.visible = True
        ours = [n for n in self.viewer.layers if OURS_KEY in n.metadata and n is not self.image]
        self._veiled = [layer for layer in ours if is_veiled and layer.visible]
        for layer in self._veiled:
            layer.visible = False

    def restore_scale_bar(self) -> None:
        self.viewer.canvas.overlays.scale_bar.visible = self._had_scale_bar

    def holds(self, layer: Layer | None) -> TypeGuard[Layer]:
        return any(layer is other for other in self.viewer.layers)

    def add(self, layer: Any, bottom: bool = False) -> Any:
        """The active layer stays so. The user may be drawing in it, and napari is slow to turn."""
        layers, active = self.viewer.layers, self.viewer.layers.selection.active
        layer.metadata[OURS_KEY] = True
        with nullcontext() if active is None else layers.selection.events.blocker_all():
            layers.insert(0 if bottom else len(layers), layer)
            if active is not None:
                layers.selection.active = active
        return layer

    def remove(self, layer: Layer | None) -> None:
        if self.holds(layer):
            self.viewer.layers.remove(layer)

    def _claim_graphics(self) -> None:
        """On removing a layer, napari runs its queued OpenGL commands in the current context.

        Unless that is this canvas's own, the next paint may crash the process.
        """
        if self.surface:
            self.surface.makeCurrent()

    @property
    def surface(self) -> Any:
        """The Qt widget that the viewer draws on, for as long as there is one."""
        if self._found_surface is None:
            for window in QApplication.topLevelWidgets():
                for view in window.findChildren(QtViewer):
                    if view.viewer is self.viewer:
                        self._found_surface = view.canvas.native
                        self._found_surface.destroyed.connect(self._forget_surface)
        return self._found_surface

    def _forget_surface(self) -> None:
        self._found_surface = None

    @property
    def units(self) -> Any:
        return self.image.units if self.image else ("pixel",) * 2

    @property
    def is_facing(self) -> bool:
        """Whether the viewer shows the image's own plane, rather than 3D or other axes."""
        dims = self.viewer.dims
        return dims.ndisplay == 2 and min(dims.displayed) == dims.ndim - 2

    @property
    def axes(self) -> list[int]:
        """Which of y and x runs down the screen, and which across. The camera follows these."""
        return np.argsort(self.viewer.dims.displayed[-2:]).tolist()

    @property
    def to_world(self) -> np.ndarray:
        """A 3 x 3 affine from (y, x), measured from the image's corner, to its layer's units."""
        assert self.image
        corner, down, across = (
            np.array(self.image.data_to_world(np.subtract(point, 0.5)))
            for point in ((0, 0), (1, 0), (0, 1))
        )
        return np.vstack([np.stack([down - corner, across - corner, corner], 1), [0, 0, 1]])

    @property
    def to_scene(self) -> np.ndarray:
        """`to_world` for the camera and the mouse, which use the smallest unit of any layer."""
        common = self.viewer.layers.units if self.holds(self.image) else None
        pairs = zip(self.units, (common or self.units)[-2:], strict=True)
        return np.diag([*((1 * own).m_as(unit) for own, unit in pairs), 1]) @ self.to_world

    def placing(self, left: float, top: float, step: float) -> np.ndarray:
        """The affine of a layer with that corner, whose pixels are `step` of the image's."""
        return self.to_world @ [[step, 0, top + step / 2], [0, step, left + step / 2], [0, 0, 1]]

    @property
    def placement(self) -> list[Any]:
        """Changes when the image's layer is moved, or the scene takes other units."""
        return [self.to_world.tolist(), self.to_scene.tolist()]

    def to_image(self, world: Any) -> np.ndarray:
        """napari positions to (x, y)."""
        inverse = np.linalg.inv(self.to_scene)
        return (np.asarray(world)[..., -2:] @ inverse[:2, :2].T + inverse[:2, 2])[..., ::-1]

    def corners(self, spare: float = 0) -> np.ndarray:
        """(4, 2): of the view, as x and y in the image."""
        camera = self.viewer.scene.camera
        half = np.array(self.viewer.canvas.size) / camera.zoom * (0.5 + spare)
        seen = camera.center[-2:] + half * [(-1, -1), (-1, 1), (1, -1), (1, 1)]
        return self.to_image(seen[:, self.axes])

    def frame(self) -> Frame | None:
        """What the camera sees of the image, at the screen's resolution."""
        if not (self.slide and self.slide.pixel_size and self.is_facing):
            return None
        camera, corners = self.viewer.scene.camera, self.corners(_SPARE)
        low, high = (np.clip(end, 0, self.slide.size) for end in (corners.min(0), corners.max(0)))
        density = self.surface.devicePixelRatioF() if self.surface else 1.0
        step = 1 / (camera.zoom * self._world_per_pixel * density)
        width, height = np.maximum((high - low) / step, 1).astype(int).tolist()
        return Frame(float(low[0]), float(low[1]), step, width, height, self.slide.mpp, density)

    def fit(self) -> None:
        if self.slide:
            width, height = self.slide.size
            extent = np.take((height, width), self.axes)
            self.pan_to(width / 2, height / 2)
            zoom = 0.97 * min(self.viewer.canvas.size / extent)
            self.viewer.scene.camera.zoom = zoom / self._world_per_pixel

    def close_up(self, x: float, y: float) -> None:
        if self.slide:
            self.pan_to(x, y)
            self.magnify(_HIGH_POWER)

    @property
    def magnification(self) -> float:
        """As a microscope's objective gives it."""
        assert self.slide
        return self.viewer.scene.camera.zoom * self._world_per_pixel * _UM_AT_1X / self.slide.mpp

    def magnify(self, power: float) -> None:
        self.viewer.scene.camera.zoom *= power / self.magnification

    def pan_to(self, x: float, y: float) -> None:
        self.viewer.scene.camera.center = (0, *(self.to_scene @ (y, x, 1))[self.axes])

    @property
    def _world_per_pixel(self) -> float:
        return float(abs(np.linalg.det(self.to_scene))) ** 0.5


def _refill(layer: Image, slide: Slide) -> None:
    data, options, _ = layer_data(slide)
    layer.data, layer.name = data, slide.name
    layer.scale, layer.units = options.get("scale"), options.get("units")
    layer.metadata.update(options["metadata"])
