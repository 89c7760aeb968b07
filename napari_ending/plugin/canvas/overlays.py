"""The two overlays, old classes and new, of one viewer."""

from typing import Any

import numpy as np
from napari.layers import Image

from napari_ending.core.images.level import Pixels
from napari_ending.core.network.channels import BACKGROUND
from napari_ending.core.review.changes import Changes, Comparison
from napari_ending.plugin.canvas import painting
from napari_ending.plugin.canvas.painting import Frame
from napari_ending.plugin.canvas.stage import Stage

_NAMES = ("Old classes", "New classes")
_NOTHING = np.zeros((1, 1, 4), np.uint8)


class Overlays:
    def __init__(self, stage: Stage, metadata: dict[str, Any]) -> None:
        self._stage, self._metadata = stage, metadata
        self.layers: list[Image | None] = [None, None]

    def restore(self) -> None:
        """Add the layers, at first or after the user has deleted one."""
        for index, name in enumerate(_NAMES):
            if not self._stage.holds(self.layers[index]):
                layer = Image(
                    _NOTHING,
                    name=name,
                    rgb=True,
                    units=self._stage.units,
                    affine=self._stage.to_world,
                    metadata=dict(self._metadata),
                )
                self.layers[index] = self._stage.add(layer)

    def clear(self) -> None:
        for layer in self.layers:
            self._stage.remove(layer)

    def blank(self) -> None:
        for layer in self.layers:
            if layer is not None:
                layer.data = _NOTHING

    def draw(
        self,
        frame: Frame,
        tiles: list[Changes],
        comparison: Comparison,
        before: bool,
        changed_only: bool,
    ) -> None:
        centred = frame.step / 2
        local = [
            [frame.step, 0, frame.top + centred],
            [0, frame.step, frame.left + centred],
            [0, 0, 1],
        ]
        pictures = _pictures(frame, tiles, comparison, before, changed_only)
        for layer, picture in zip(self.layers, pictures, strict=True):
            if layer is not None and self._stage.holds(layer):
                layer.data = _NOTHING if picture is None else picture
                affine = self._stage.to_world @ local
                if not np.array_equal(affine, layer.affine.affine_matrix):
                    layer.affine = affine


def _pictures(
    frame: Frame, tiles: list[Changes], comparison: Comparison, before: bool, changed_only: bool
) -> list[Pixels | None]:
    if not tiles:
        return [None, None]
    xy, was, now = (
        np.concatenate([getattr(t, n) for t in tiles]) for n in ("xy", "before", "after")
    )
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
            radii = np.concatenate([tile.radii for tile in tiles])[rows]
            pictures.append(
                painting.paint_outlines(
                    frame, xy[rows], radii, channel[rows], comparison.channels, new
                )
            )
    return pictures
