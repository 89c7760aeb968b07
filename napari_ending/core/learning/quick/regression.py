"""Weighted ridge logistic regression, by Newton's method.

    minimise Σ_i weight_i · CE(offsets_i + W x_i, targets_i) + ridge · |W|² / 2

The problem is convex and the start is fixed, so the same labels always give the same heads.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from napari_ending.core.model.head_inputs import BIAS_INPUT

_MOST_STEPS = 20
_LONGEST_STEP = 3.0
"""In logits. Far from the optimum, a full Newton step can overshoot."""
_TOLERANCE = 0.05
_NEGLIGIBLE_CURVATURE = 0.1
"""As a share of the mean. Nuclei far from any boundary are left out of the Hessian."""


class SigmoidFit(NamedTuple):
    """A binary head, with the Cholesky factor of the Hessian at it."""

    head: Tensor
    factor: Tensor

    def left_out_of_positives(self, inputs: Tensor) -> Tensor:
        """The logit that each positive of weight 1 would get, had it been left out of the fit.

        That is one Newton step from the full fit (Rad and Maleki's approximate leave-one-out).
        """
        logits = inputs @ self.head
        p = logits.sigmoid()
        leverage = (torch.cholesky_solve(inputs.T, self.factor).T * inputs).sum(1)
        return logits - (1 - p) * leverage / (1 - leverage * p * (1 - p)).clamp(min=0.05)


def fit_sigmoid(inputs: Tensor, truth: Tensor, weight: Tensor, ridge: float) -> SigmoidFit:
    """The last input must be `BIAS_INPUT`."""
    head = inputs.new_zeros(inputs.shape[1])
    head[-1] = (weight @ truth / weight.sum()).logit(1e-4) / BIAS_INPUT
    logits = inputs @ head
    for _ in range(_MOST_STEPS):
        step, change, factor = _newton_step(inputs, logits.sigmoid(), truth, weight, head, ridge)
        head, logits = head - step, logits - change
        if change.abs().max() < _TOLERANCE:
            break
    return SigmoidFit(head, factor)


def fit_softmax(
    inputs: Tensor,
    targets: Tensor,
    weight: Tensor,
    offsets: Tensor,
    free: list[int],
    ridge: float,
    sweeps: int = _MOST_STEPS,
) -> Tensor:
    """W, (outputs, inputs), in which only the rows listed in `free` are not zero."""
    rows, logits = (
        inputs.new_zeros(offsets.shape[1], inputs.shape[1]),
        offsets.T.clone(memory_format=torch.contiguous_format),
    )
    for _ in range(sweeps):
        moved = 0.0
        for row in free:
            p = logits.softmax(0)[row]
            step, change, _ = _newton_step(inputs, p, targets[:, row], weight, rows[row], ridge)
            rows[row] -= step
            logits[row] -= change
            moved = max(moved, float(change.abs().max()))
        if moved < _TOLERANCE:
            break
    return rows


def _newton_step(
    inputs: Tensor, p: Tensor, truth: Tensor, weight: Tensor, head: Tensor, ridge: float
) -> tuple[Tensor, Tensor, Tensor]:
    """What to subtract from the head and from its logits, and the Hessian's Cholesky factor."""
    curvature = weight * p * (1 - p)
    rows = (curvature > _NEGLIGIBLE_CURVATURE * curvature.mean()).nonzero()[:, 0]
    scaled = inputs.index_select(0, rows).mul_(curvature[rows, None].sqrt())
    hessian = (scaled.T @ scaled).double() + ridge * torch.eye(len(head))
    factor = torch.linalg.cholesky(hessian).float()
    gradient = (weight * (p - truth)) @ inputs + ridge * head
    step = torch.cholesky_solve(gradient[:, None], factor)[:, 0]
    change = inputs @ step
    damping = _LONGEST_STEP / change.abs().max().clamp(min=_LONGEST_STEP)
    return damping * step, damping * change, factor
