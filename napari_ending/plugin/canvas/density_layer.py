"""The density map on the canvas, with its legend and its densest square millimetre."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from napari.layers import Image

from napari_ending.core.counting.density import Density, Hotspot
from napari_ending.plugin.canvas.image_view import ImageView
from napari_ending.plugin.main_thread import Steps
from napari_ending.plugin.state.density import DensityMap

_SQUARE_PX = 150


class DensityLayer:
    """Shows a `DensityMap` as ordinary layers."""

    def __init__(self, image_view: ImageView, state: DensityMap) -> None:
        self._image_view, self._state = image_view, state
        self._layers: list[Image] = []
        self._outdated: list[Image] = []
        self.steps = Steps()
        state.changed.connect(self._refresh)
        state.hotspot_wanted.connect(self._go_to_hotspot)

    def clear(self) -> None:
        self.steps.stop()
        for layer in (*self._outdated, *self._layers):
            self._image_view.remove(layer)
        self._outdated, self._layers = [], []

    def _refresh(self) -> None:
        self._outdated, self._layers = [*self._outdated, *self._layers], []
        for layer in self._outdated:
            layer.visible = False
        if density := self._state.density:
            self._layers.append(self._map(density))
            if density.hotspot:
                self._layers.append(self._square(density.hotspot))
            self._image_view.fit()
        self.steps.start(self._change_layers())

    def _change_layers(self) -> Iterator[bool]:
        while self._outdated:
            yield True
            self._image_view.remove(self._outdated.pop())
        for layer in self._layers:
            yield True
            self._image_view.add(layer)

    def _map(self, density: Density) -> Image:
        layer = Image(
            density.per_mm2,
            name=f"{self._state.name} per mm²",
            colormap="viridis",
            contrast_limits=(0, np.nanmax(density.per_mm2, initial=1)),
            opacity=0.65,
            **self._placement(0, 0, density.bin_px),
        )
        layer.colorbar.update({"visible": True, "box": True, "position": "bottom_right"})
        layer.name_overlay.update({"visible": True, "box": True, "position": "top_center"})
        return layer

    def _square(self, hotspot: Hotspot) -> Image:
        """A picture, since napari takes three times as long to make a layer of shapes."""
        left, top, right, _ = hotspot.bounds
        frame = np.full((_SQUARE_PX, _SQUARE_PX, 4), (255, 0, 0, 255), np.uint8)
        frame[1:-1, 1:-1] = 0
        placement = self._placement(left, top, (right - left) / _SQUARE_PX)
        return Image(frame, name="Densest mm²", rgb=True, **placement)

    def _placement(self, left: float, top: float, step: float) -> dict[str, Any]:
        view = self._image_view
        return {"units": view.units, "affine": view.placing(left, top, step)}

    def _go_to_hotspot(self) -> None:
        density, viewer = self._state.density, self._image_view.viewer
        if density and density.hotspot:
            left, top, right, bottom = density.hotspot.bounds
            corners = self._image_view.to_scene @ [[top, bottom], [left, right], [1, 1]]
            viewer.scene.camera.center = (0, *corners.mean(1)[self._image_view.axes])
            viewer.scene.camera.zoom = 0.85 * min(viewer.canvas.size) / np.ptp(corners, 1).max()
            self._layers[0].visible = False  # It would hide the nuclei that are to be looked at.
