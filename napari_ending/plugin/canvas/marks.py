"""The user's labels, as dots. The project holds them; this layer only shows them."""

from collections.abc import Sequence

import numpy as np
from napari.layers import Points

from napari_ending.core.classes import NucleusClass
from napari_ending.core.labels import Label
from napari_ending.plugin.canvas.stage import Stage

_DOT_UM = 3.0


class Marks:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self.layer: Points | None = None

    def clear(self) -> None:
        self._stage.remove(self.layer)

    def draw(self, labels: Sequence[Label], classes: Sequence[NucleusClass], mpp: float) -> None:
        stage = self._stage
        if self.layer is None or not stage.holds(self.layer):
            self.layer = stage.add(
                Points(
                    ndim=2,
                    name="Your labels",
                    affine=stage.to_world,
                    units=stage.units,
                    border_color="black",
                    border_width=0.08,
                    canvas_size_limits=(7, 10),
                )
            )
        colours = {c.name: (*np.divide(c.rgb, 255), 1) for c in classes}
        self.layer.data = np.reshape([(label.y, label.x) for label in labels], (-1, 2))
        if not np.array_equal(stage.to_world, self.layer.affine.affine_matrix):
            self.layer.affine = stage.to_world
        if labels:
            self.layer.size = _DOT_UM / mpp
            self.layer.face_color = np.array([colours[label.name] for label in labels])
        self.layer.editable = False
