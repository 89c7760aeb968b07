"""Quick looks at some tiles. A full verdict maps the whole slide, which takes 0.1 s or more."""

from collections.abc import Collection

import numpy as np

from napari_ending.core.images.quality.flaws import Flaw
from napari_ending.core.images.quality.gauge import ANSWERS
from napari_ending.core.images.quality.judging import Evidence, judge
from napari_ending.core.images.quality.shares import INKED
from napari_ending.core.images.surface import CELL_PX, FULL, Surface
from napari_ending.core.images.tiling import Grid


def looks_wrong(grid: Grid, surface: Surface) -> bool:
    """Whether a tile has the wrong stain, scale or focus. Its flawed cells do not count."""
    evidence = Evidence(surface.votes, {}, surface.flaw.size * _cell_mm2(grid), 0)
    return judge(evidence, grid.slide.mpp).is_unusable


def may_be_unusable(grid: Grid, surfaces: Collection[Surface]) -> bool:
    """If not, neither is the full verdict. Here every flawed cell is taken to spoil tissue."""
    votes = sum((surface.votes for surface in surfaces), np.zeros(ANSWERS))
    cells = sum(surface.flaw.size for surface in surfaces)
    flawed = sum(np.count_nonzero(surface.flaw) for surface in surfaces)
    black = sum(np.count_nonzero(surface.flaw == Flaw.BLACK) for surface in surfaces)
    sound = sum(int(surface.stained[surface.flaw == Flaw.NONE].sum()) for surface in surfaces)
    shares = {INKED: flawed / (flawed + sound / FULL)} if flawed else {}
    evidence = Evidence(votes, shares, cells * _cell_mm2(grid), black * _cell_mm2(grid))
    return judge(evidence, grid.slide.mpp).is_unusable


def _cell_mm2(grid: Grid) -> float:
    return (CELL_PX * grid.shrink * grid.slide.mpp / 1000) ** 2
