"""The user's labels, the stroke being drawn, and the nucleus that the gallery asks about."""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from napari_ending.core.images.level import Pixels
from napari_ending.core.nuclei.agreement import agree
from napari_ending.core.nuclei.classes import NucleusClass
from napari_ending.core.nuclei.labels import Label, points_of
from napari_ending.core.nuclei.matching import Outlined
from napari_ending.core.nuclei.outlines import Floats
from napari_ending.core.review.crops import Spot, corner_marks
from napari_ending.plugin.canvas.image_view import ImageView
from napari_ending.plugin.canvas.painting import OUTLINES_UP_TO_UM, Frame, edge_for
from napari_ending.plugin.canvas.picture_layer import PictureLayer

MOST_SHOWN = 3000

_WHITE = (255, 255, 255, 255)
_BITS = 3
_LEAST_MARK_PX = 28
_CROSS_PX = 4


class Marks:
    """The layer of the user's own labels."""

    def __init__(self, image_view: ImageView) -> None:
        self.layer = PictureLayer(image_view, "Your labels")
        self.frame: Frame | None = None
        self._picture: Pixels | None = None

    def draw(
        self,
        frame: Frame,
        labels: Sequence[Label],
        found: Outlined,
        classes: Sequence[NucleusClass],
        asked_about: Spot | None,
    ) -> None:
        """A label is a dot, which tells it from the model's calls."""
        self.frame, self._picture = frame, None
        if labels or asked_about:
            self._picture = picture = frame.blank()
            agreed = agree(labels, found, frame.mpp)
            for c in classes:
                _dots(picture, frame, [n for n in agreed.labels if n.name == c.name], (*c.rgb, 255))
            _crosses(picture, frame, points_of([labels[rows[0]] for rows in agreed.conflicts]))
            if asked_about:
                _mark(picture, frame, asked_about)
            self.layer.restore()
        self.layer.show(frame, self._picture)

    def follow(self, stroke: Floats) -> None:
        if self.frame:
            picture = self.frame.blank() if self._picture is None else self._picture.copy()
            _trace(picture, self.frame, stroke, np.zeros(len(stroke), int), _WHITE, 2)
            self.layer.restore()
            self.layer.show(self.frame, picture)

    def end_stroke(self) -> None:
        if self.frame:
            self.layer.show(self.frame, self._picture)


def _dots(picture: Pixels, frame: Frame, labels: Sequence[Label], ink: tuple[int, ...]) -> None:
    """With their outlines, where they have them."""
    size = int(np.clip(3 / frame.pixel_um, 5, 8))
    _trace(
        picture, frame, points_of(labels).repeat(2, 0), np.arange(len(labels)).repeat(2), ink, size
    )
    if frame.pixel_um <= OUTLINES_UP_TO_UM:
        rings = shapely.get_rings(shapely.get_parts([label.outline for label in labels]))
        points, ring = shapely.get_coordinates(rings, return_index=True)
        _trace(picture, frame, points, ring, ink, 1 + (frame.pixel_um < 0.3))


def _crosses(picture: Pixels, frame: Frame, xy: Floats) -> None:
    """For nuclei whose labels disagree, which count as unlabelled."""
    arms = np.array([(-1, -1), (1, 1), (-1, 1), (1, -1)]) * frame.pixels(_CROSS_PX) * frame.step
    ends = (xy[:, None] + arms).reshape(-1, 2)
    _trace(picture, frame, ends, np.arange(len(ends)) // 2, _WHITE, 2)


def _mark(picture: Pixels, frame: Frame, spot: Spot) -> None:
    """The gallery's corner marks, which stay large enough to find at low power."""
    corners = corner_marks(spot).reshape(-1, 2)
    least = frame.pixels(_LEAST_MARK_PX) * frame.step
    corners *= max(least / float(np.ptp(corners, axis=0).max()), 1.0)
    _trace(picture, frame, spot.xy + corners, np.arange(len(corners)) // 3, _WHITE, 2)


def _trace(
    picture: Pixels, frame: Frame, xy: Floats, line: np.ndarray, ink: tuple[int, ...], width: int
) -> None:
    """Joins the points that share a `line`. A line of no length is a dot."""
    if len(xy):
        local = ((frame.place(xy)[0] - 0.5) * 2**_BITS).astype(np.int32)
        lines = np.split(local, np.flatnonzero(np.diff(line)) + 1)
        for colour, thickness in ((edge_for(ink[:3]), width + 2), (ink, width)):
            cv2.polylines(picture, lines, False, colour, frame.pixels(thickness), cv2.LINE_8, _BITS)
