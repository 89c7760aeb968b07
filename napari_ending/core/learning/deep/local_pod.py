"""Local POD, from PLOP: the student keeps the teacher's pooled activations.

    L_pod = mean over layers and images of |Φ(h_student) - Φ(h_teacher)|

Φ squares a feature map, cuts it into grids of 1, 4 and 16 cells, and joins the mean of each row
and of each column of every cell.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

_GRIDS = (1, 2, 4)


def local_pod(student: Sequence[Tensor], teacher: Sequence[Tensor]) -> Tensor:
    # Φ is linear in the squares, so one pass over their difference does for both networks.
    gaps = (s.float().square() - t.float().square() for s, t in zip(student, teacher, strict=True))
    return torch.stack([_strips(gap).norm(dim=1).mean() for gap in gaps]).mean()


def _strips(maps: Tensor) -> Tensor:
    return torch.cat(
        [
            band.mean(axis).flatten(1)
            for axis in (2, 3)
            for grid in _GRIDS
            for band in maps.tensor_split(grid, axis)
        ],
        1,
    )
