"""Local POD, from PLOP: the student keeps the teacher's pooled activations.

    L_pod = mean over layers and images of |Φ(h_student) - Φ(h_teacher)|

Φ squares a feature map, cuts it into grids of 1, 4 and 16 cells, and joins the mean of each row
and of each column of every cell.
"""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from napari_ending.core.runtime.devices import upload

_GRIDS = (1, 2, 4)


def local_pod(student: Sequence[Tensor], teacher: Sequence[Tensor]) -> Tensor:
    # Φ is linear in the squares, so one pass over their difference does for both networks.
    gaps = (s.float().square() - t.float().square() for s, t in zip(student, teacher, strict=True))
    return torch.stack([_strips(gap).norm(dim=1).mean() for gap in gaps]).mean()


def _strips(maps: Tensor) -> Tensor:
    last = maps.permute(0, 2, 3, 1)
    _, rows, columns, _ = last.shape
    by_column = upload(_band_means(rows), maps.device) @ last.flatten(2)
    by_row = upload(_band_means(columns), maps.device) @ last
    return torch.cat([by_column.flatten(1), by_row.flatten(1)], 1)


@cache
def _band_means(side: int) -> Tensor:
    """(bands, side): each row averages one band of one of the grids."""
    bands = [band for grid in _GRIDS for band in torch.eye(side).tensor_split(grid)]
    return torch.stack([band.mean(0) for band in bands])
