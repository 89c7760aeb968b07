"""A layer that shows a transparent picture of the view."""

from typing import Any

import numpy as np
from napari.layers import Image

from napari_ending.core.images.level import Pixels
from napari_ending.plugin.canvas.image_view import ImageView
from napari_ending.plugin.canvas.painting import Frame

_NOTHING = np.zeros((1, 1, 4), np.uint8)


class PictureLayer:
    """One RGBA layer, which is added again if the user deletes it."""

    def __init__(
        self, image_view: ImageView, name: str, metadata: dict[str, Any] | None = None
    ) -> None:
        self._image_view, self._name, self._metadata = image_view, name, metadata or {}
        self._layer: Image | None = None

    @property
    def is_present(self) -> bool:
        return self._image_view.holds(self._layer)

    def restore(self) -> None:
        """Add the layer, at first or after the user has deleted it."""
        image_view = self._image_view
        if not self.is_present:
            options = {"units": image_view.units, "affine": image_view.to_world}
            layer = Image(
                _NOTHING, name=self._name, rgb=True, metadata={**self._metadata}, **options
            )
            self._layer = image_view.add(layer)

    def clear(self) -> None:
        self._image_view.remove(self._layer)

    def blank(self) -> None:
        if self._layer is not None and self._layer.data is not _NOTHING:
            self._layer.data = _NOTHING

    def show(self, frame: Frame, picture: Pixels | None) -> None:
        layer = self._layer
        if picture is None:
            self.blank()
        elif layer is not None and self.is_present:
            layer.data, affine = (
                picture,
                self._image_view.placing(frame.left, frame.top, frame.step),
            )
            if not np.array_equal(affine, layer.affine.affine_matrix):
                layer.affine = affine
