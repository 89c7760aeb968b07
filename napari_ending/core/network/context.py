"""A nucleus's context: the mean prototype of itself and its nearest neighbours.

Many classes are known partly by their company, as smooth muscle is. The reach is shorter than a
tile's margin, so context does not depend on where the tiles meet.
"""

import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.nuclei.candidates import as_context

REACH_PX = 60
"""In the network's pixels: 30 µm at its usual scale."""

_NUCLEI = 9


def context_of(xy: Tensor, prototypes: Tensor, is_wanted: Tensor) -> Tensor:
    """For each wanted row of one image's proposals, on the CPU: (wanted, width) in int8."""
    if not is_wanted.any():
        return prototypes[:0].to(torch.int8)
    _, nearest = KDTree(xy).query(xy[is_wanted], _NUCLEI, distance_upper_bound=REACH_PX)
    # A neighbour that is out of reach has the index of one more row, which is left out.
    table = F.pad(prototypes.float(), (0, 0, 0, 1))
    means = F.embedding_bag(torch.from_numpy(nearest), table, mode="mean", padding_idx=len(xy))
    return torch.from_numpy(as_context(means.numpy()))
