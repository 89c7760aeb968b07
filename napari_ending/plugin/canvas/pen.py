"""The stroke that the user is drawing, and the outlines that they have drawn or imported."""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from napari_ending.core.classes import NucleusClass
from napari_ending.core.labels import Label
from napari_ending.core.outlines import Floats
from napari_ending.plugin.canvas.painting import Frame
from napari_ending.plugin.canvas.picture_layer import PictureLayer
from napari_ending.plugin.canvas.stage import Stage


class Pen:
    def __init__(self, stage: Stage) -> None:
        self.layer = PictureLayer(stage, "Your outlines")
        self._frame: Frame | None = None
        self._picture: np.ndarray | None = None

    def show(self, frame: Frame, labels: Sequence[Label], classes: Sequence[NucleusClass]) -> None:
        """Edged in black, to tell them from the model's."""
        drawn = [label for label in labels if label.outline]
        self._frame, self._picture = frame, frame.blank() if drawn else None
        if self._picture is not None:
            colours = {c.name: c.rgb for c in classes}
            for label in drawn:
                rings = shapely.get_rings(shapely.get_parts(label.outline))
                lines = list(map(shapely.get_coordinates, rings))
                _trace(self._picture, frame, lines, colours[label.name])
            self.layer.restore()
        self.layer.show(frame, self._picture)

    def follow(self, stroke: Floats) -> None:
        if self._frame:
            picture = self._frame.blank() if self._picture is None else self._picture.copy()
            _trace(picture, self._frame, [stroke], (255, 255, 255))
            self.layer.restore()
            self.layer.show(self._frame, picture)


def _trace(picture: np.ndarray, frame: Frame, lines: list[Floats], rgb: tuple[int, ...]) -> None:
    local = [(8 * (frame.place(line)[0] - 0.5)).astype(np.int32) for line in lines]
    close = frame.pixel_um < 0.3
    for colour, width in (((0, 0, 0), 3 + close), (rgb, 1 + close)):
        cv2.polylines(picture, local, False, (*colour, 255), width, cv2.LINE_AA, 3)
