"""From one network's prototypes to another's, for nuclei whose pixels are no longer at hand."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_ending.core.model.head_inputs import with_context
from napari_ending.core.model.memory import Memory
from napari_ending.core.model.reference import Reference
from napari_ending.core.nuclei.candidates import Candidates, as_context
from napari_ending.core.nuclei.matching import Indices, pair_up
from napari_ending.core.nuclei.outlines import are_alike, areas

_RIDGE = 0.3


def outlined_alike(old: Candidates, new: Candidates) -> tuple[Indices, Indices]:
    """The rows, in each, of the nuclei that both networks find at about one size."""
    in_old, in_new = pair_up(old, new)
    alike = are_alike(areas(old.radii[in_old]), areas(new.radii[in_new]))
    return in_old[alike], in_new[alike]


def fit_map(old: NDArray[np.float16], new: NDArray[np.float16]) -> Tensor:
    """Ridge regression from old to new, which leaves alone any direction that it cannot see."""
    inputs, outputs = torch.from_numpy(old).float(), torch.from_numpy(new).float()
    ridge = _RIDGE * torch.eye(old.shape[1])
    return torch.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ outputs + ridge)


def mapped[Table: (Memory, Reference)](nuclei: Table, forward: Tensor) -> Table:
    prototypes, context = (half @ forward for half in with_context(nuclei).chunk(2, 1))
    length = prototypes.norm(dim=1, keepdim=True)
    return replace(
        nuclei,
        prototypes=(prototypes / length).half().numpy(),
        context=as_context((context / length).numpy()),
    )
