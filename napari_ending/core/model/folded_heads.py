"""Taught heads with the whitening folded into them, so that no nucleus's look need be made.

    look · row = (seen - centre) · (whitening @ row) / |(seen - centre) @ whitening|

The length below the line is most of the work, and does not change with what is taught.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from napari_ending.core.model.head_inputs import BIAS_INPUT, as_scores
from napari_ending.core.model.local_term import pushed
from napari_ending.core.nuclei.candidates import CONTEXT_SCALE, Seen
from napari_ending.core.runtime.digests import digest_of

_LEAST_LENGTH = 1e-12


class LookLengths:
    """The length of each nucleus's look, before it is scaled to one."""

    def __init__(self, centre: Tensor, whitening: Tensor) -> None:
        self.key = digest_of([centre.numpy(), whitening.numpy()])
        """Shared by heads that give the same lengths."""
        # Turning the look keeps its length, and leaves a triangle of zeros that can be skipped.
        turned = torch.linalg.qr(whitening.T.double()).R
        offset, of_prototype, of_context = _Map.of(turned, centre)
        self._offset, self._of_context = offset.T, of_context.T.contiguous()
        self._of_prototype = of_prototype[: len(centre) // 2].T.contiguous()

    def __call__(self, nuclei: Seen) -> Tensor:
        prototypes, context = _floats(nuclei)
        turned = torch.addmm(self._offset, context, self._of_context)
        turned[:, : self._of_prototype.shape[1]].addmm_(prototypes, self._of_prototype)
        return turned.norm(dim=1).clamp_(min=_LEAST_LENGTH)


class FoldedHeads:
    """`rows` are the weights of the corrections and taught heads. The rest is as in `Heads`."""

    def __init__(
        self,
        first: Tensor,
        centre: Tensor,
        whitening: Tensor,
        rows: Tensor,
        anchors: Tensor,
        pushes: Tensor,
    ) -> None:
        of_look, self._of_opinion, of_bias = rows.split([whitening.shape[1], len(first), 1], 1)
        self._bias, self._pushes = BIAS_INPUT * of_bias, pushes
        self._rows, self._anchors = (
            _Map.of(looks.double().reshape(-1, whitening.shape[1]) @ whitening.T.double(), centre)
            for looks in (of_look, anchors)
        )
        # The base heads share one pass over the prototypes with the rest.
        self._of_prototype = torch.cat([first[:, :-1], self._rows.of_prototype])
        self._offset = torch.cat([BIAS_INPUT * first[:, -1:], self._rows.offset])

    def __call__(self, nuclei: Seen, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """The base heads' scores, each row's logit, and any local term, all stored by column."""
        prototypes, context = _floats(nuclei)
        products = torch.addmm(self._offset, self._of_prototype, prototypes.T)
        scores, logits = products.tensor_split([-len(self._bias)])
        logits.addmm_(self._rows.of_context, context.T).div_(lengths).add_(self._bias)
        logits.addmm_(self._of_opinion, as_scores(scores) / scores.sum(0))

        def cosines(some: slice) -> Tensor:
            offset, of_prototype, of_context = (part[some] for part in self._anchors)
            products = torch.addmm(offset, of_prototype, prototypes.T)
            return products.addmm_(of_context, context.T).div_(lengths)

        local = pushed(len(lengths), cosines, self._pushes) if len(self._pushes) else None
        return scores.T, logits.T, local


class _Map(NamedTuple):
    """`rows @ (seen - centre)`, for a prototype and a context as they are stored."""

    offset: Tensor
    of_prototype: Tensor
    of_context: Tensor

    @staticmethod
    def of(rows: Tensor, centre: Tensor) -> _Map:
        of_prototype, of_context = rows.float().chunk(2, 1)
        offset = -(rows @ centre.double()[:, None]).float()
        return _Map(offset, of_prototype, of_context / CONTEXT_SCALE)


def _floats(nuclei: Seen) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(nuclei.prototypes).float(), torch.from_numpy(nuclei.context).float()
