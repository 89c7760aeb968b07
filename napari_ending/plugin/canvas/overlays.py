"""The two overlays, old classes and new, of one viewer."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from napari_ending.core.images.level import Pixels
from napari_ending.core.nuclei.channels import BACKGROUND, FIRST_CLASS
from napari_ending.core.review.changes import Changes, Comparison
from napari_ending.plugin.canvas import painting
from napari_ending.plugin.canvas.image_view import ImageView
from napari_ending.plugin.canvas.painting import Frame
from napari_ending.plugin.canvas.picture_layer import PictureLayer

_NAMES = ("Old classes", "New classes")
_MOST_DOTS = 60_000
_RARE_SHARE = 0.05
"""A class with no more of the nuclei in view than this is drawn so that it stands out."""
_MOST_RINGS = 300
_RINGS_FROM_UM = 0.4


class Style(NamedTuple):
    """Which nuclei an overlay shows, and how."""

    before: bool
    changed_only: bool
    hidden: Collection[str]
    is_filled: bool
    chosen: str | None


class Overlays:
    """The layers of old and new classes on one canvas."""

    def __init__(self, image_view: ImageView, metadata: dict[str, Any]) -> None:
        self.layers = [PictureLayer(image_view, name, metadata) for name in _NAMES]
        self.hottest_per_mm2: float | None = None
        """While a heat map shows, the density that its brightest colour stands for."""

    def draw(
        self, frame: Frame, tiles: list[Changes], comparison: Comparison, style: Style
    ) -> None:
        pictures: list[Pixels | None] = [None, None]
        self.hottest_per_mm2 = None
        if tiles and style.changed_only and frame.pixel_um > painting.HEAT_FROM_UM:
            changed = [tile.xy[_is_shown(tile, comparison, style)] for tile in tiles]
            pictures[1], self.hottest_per_mm2 = painting.paint_heat(frame, np.concatenate(changed))
        elif tiles:
            pictures = paint_nuclei(frame, tiles, comparison, style)
        for layer, picture in zip(self.layers, pictures, strict=True):
            layer.show(frame, picture)


def _is_shown(found: Changes, comparison: Comparison, style: Style) -> np.ndarray:
    channel = found.calls(style.before).channel
    is_visible = np.array([c.name not in style.hidden for c in comparison.channels])[channel]
    # Among changes, a rejected candidate is drawn too: it is what the other model found.
    is_wanted = found.before != found.after if style.changed_only else channel != BACKGROUND
    return is_visible & is_wanted


def paint_nuclei(
    frame: Frame, tiles: list[Changes], comparison: Comparison, style: Style
) -> list[Pixels | None]:
    """A picture of the old classes, and one of the new. Each is None if it would be blank."""
    xy = np.concatenate([tile.centres(style.before) for tile in tiles])
    channel = np.concatenate([tile.calls(style.before).channel for tile in tiles])
    is_shown = np.concatenate([_is_shown(tile, comparison, style) for tile in tiles])
    has_outlines = frame.pixel_um <= painting.OUTLINES_UP_TO_UM
    radii = np.concatenate([tile.rays(style.before) for tile in tiles]) if has_outlines else None
    counts = np.bincount(channel[is_shown], minlength=len(comparison.channels))
    rare_up_to = _RARE_SHARE * np.count_nonzero(channel != BACKGROUND)
    thinning = int(counts.sum()) // _MOST_DOTS + 1

    pictures: dict[bool, Pixels] = {}
    commonest_first = np.argsort(-counts)[: np.count_nonzero(counts)]
    for value in commonest_first.tolist():
        rows = np.flatnonzero(is_shown & (channel == value))
        name, rgb = comparison.channels[value].name, comparison.channels[value].rgb
        is_rare = value >= FIRST_CLASS and len(rows) <= rare_up_to
        is_new = bool(comparison.is_new[value])
        if is_new not in pictures:
            pictures[is_new] = frame.blank()
        picture = pictures[is_new]
        if radii is not None:
            painting.paint_outlines(picture, frame, xy[rows], radii[rows], rgb, style.is_filled)
        elif is_rare:
            painting.paint_dots(picture, frame, xy[rows], rgb, least=3)
        else:
            painting.paint_dots(picture, frame, xy[rows[::thinning]], rgb, least=1)
        # Rings cover tissue, so they are only for what the user is looking for.
        is_sought = is_new or name == style.chosen or counts.sum() <= rare_up_to
        if is_rare and is_sought and len(rows) <= _MOST_RINGS and frame.pixel_um > _RINGS_FROM_UM:
            painting.paint_rings(picture, frame, xy[rows], rgb)
    return [pictures.get(False), pictures.get(True)]
