"""The two overlays, old classes and new, of one viewer."""

from typing import Any

import numpy as np

from napari_ending.core.images.level import Pixels
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.review.changes import Changes, Comparison
from napari_ending.plugin.canvas import painting
from napari_ending.plugin.canvas.image_view import ImageView
from napari_ending.plugin.canvas.painting import Frame
from napari_ending.plugin.canvas.picture_layer import PictureLayer

_NAMES = ("Old classes", "New classes")


class Overlays:
    """The layers of old and new classes on one canvas."""

    def __init__(self, image_view: ImageView, metadata: dict[str, Any]) -> None:
        self.layers = [PictureLayer(image_view, name, metadata) for name in _NAMES]

    def draw(
        self,
        frame: Frame,
        tiles: list[Changes],
        comparison: Comparison,
        before: bool,
        changed_only: bool,
    ) -> None:
        pictures = _pictures(frame, tiles, comparison, before, changed_only)
        for layer, picture in zip(self.layers, pictures, strict=True):
            layer.show(frame, picture)


def _pictures(
    frame: Frame, tiles: list[Changes], comparison: Comparison, before: bool, changed_only: bool
) -> list[Pixels | None]:
    if not tiles:
        return [None, None]
    columns = ((tile.centres(before), tile.before, tile.after) for tile in tiles)
    xy, was, now = map(np.concatenate, zip(*columns, strict=True))
    if changed_only and frame.pixel_um > painting.HEAT_FROM_UM:
        return [None, painting.paint_heat(frame, xy[was != now])]
    channel = was if before else now
    # Among changes, a rejected candidate is drawn too: it is what the other model found.
    shown = was != now if changed_only else channel != BACKGROUND
    pictures: list[Pixels | None] = []
    for new in (False, True):
        rows = np.flatnonzero(shown & (comparison.is_new[channel] == new))
        if not len(rows):
            pictures.append(None)
        elif frame.pixel_um > painting.OUTLINES_UP_TO_UM:
            pictures.append(
                painting.paint_dots(frame, xy[rows], channel[rows], comparison.channels)
            )
        else:
            radii = np.concatenate([tile.rays(before) for tile in tiles])[rows]
            pictures.append(
                painting.paint_outlines(
                    frame, xy[rows], radii, channel[rows], comparison.channels, new
                )
            )
    return pictures
