"""The areas that are left out of counts and tissue area, shaded on the canvas."""

import numpy as np
from napari.layers import Image

from napari_ending.core.images.quality.flaws import Flaw
from napari_ending.plugin.canvas.image_view import ImageView
from napari_ending.plugin.state.quality import Quality

NAME = "Left out"

_SHADES = {
    Flaw.NONE: (0, 0, 0, 0),
    Flaw.BLUR: (255, 200, 0, 110),
    Flaw.INK: (128, 128, 128, 150),
    Flaw.BLACK: (128, 128, 128, 150),
    Flaw.DAMAGE: (230, 30, 30, 130),
}
_PALETTE = np.array([_SHADES[flaw] for flaw in Flaw], np.uint8)


class LeftOutLayer:
    """One pixel for each cell. The layer is there only while something is left out."""

    def __init__(self, image_view: ImageView, quality: Quality) -> None:
        self._image_view, self._quality = image_view, quality
        self._layer: Image | None = None
        quality.changed.connect(self._refresh)

    def clear(self) -> None:
        self._image_view.remove(self._layer)
        self._layer = None

    def _refresh(self) -> None:
        tissue, view = self._quality.tissue, self._image_view
        if not (tissue and tissue.verdict.left_out and view.holds(view.image)):
            self.clear()
            return
        picture, step = _PALETTE[tissue.left_out], tissue.cell_px
        if not view.holds(self._layer):
            affine = view.placing(0, 0, step)
            self._layer = view.add(
                Image(picture, name=NAME, rgb=True, units=view.units, affine=affine)
            )
        elif not np.array_equal(picture, self._layer.data):
            self._layer.data = picture
