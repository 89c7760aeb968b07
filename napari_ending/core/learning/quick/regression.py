"""Weighted softmax regression by Newton's method: the one solver behind the quick step."""

import torch
from torch import Tensor

_SWEEPS = 15
_LONGEST_STEP = 4.0
"""In logits. Far from the optimum, a full Newton step can overshoot."""
_TOLERANCE = 0.02
_NEGLIGIBLE = 0.01


def fit_softmax(
    inputs: Tensor, targets: Tensor, weight: Tensor, offsets: Tensor, free: list[int], ridge: float
) -> Tensor:
    """Minimise Σ_i weight_i · CE(offsets_i + W x_i, targets_i) + ridge · |W|² / 2.

    Returns W, (outputs, inputs), in which only the rows listed in `free` are not zero. The
    problem is convex and the start is fixed, so the same labels always give the same heads.
    """
    rows, logits = inputs.new_zeros(offsets.shape[1], inputs.shape[1]), offsets.clone()
    for _ in range(_SWEEPS):
        moved = 0.0
        for row in free:
            p = logits.softmax(1)[:, row]
            gradient = inputs.T @ (weight * (p - targets[:, row])) + ridge * rows[row]
            step = torch.linalg.solve(_hessian(inputs, weight, p, ridge), gradient)
            change = inputs @ step
            longest = float(change.abs().max())
            damping = _LONGEST_STEP / max(longest, _LONGEST_STEP)
            rows[row] -= damping * step
            logits[:, row] -= damping * change
            moved = max(moved, longest)
        if moved < _TOLERANCE:
            break
    return rows


def fit_sigmoid(
    inputs: Tensor, truth: Tensor, weight: Tensor, ridge: float
) -> tuple[Tensor, Tensor]:
    """A binary head, and the logit that each sample would get had it been left out.

    The second is one Newton step from the full fit (Rad and Maleki's approximate leave-one-out).
    """
    targets = torch.stack([1 - truth, truth], 1)
    head = fit_softmax(inputs, targets, weight, torch.zeros_like(targets), [1], ridge)[1]
    logits = inputs @ head
    p = logits.sigmoid()
    leverage = weight * (inputs @ _hessian(inputs, weight, p, ridge).inverse() * inputs).sum(1)
    return head, logits - (truth - p) * leverage / (1 - leverage * p * (1 - p))


def _hessian(inputs: Tensor, weight: Tensor, p: Tensor, ridge: float) -> Tensor:
    curvature = weight * p * (1 - p)
    # Most nuclei are far from any one class's boundary, and add nothing that matters.
    rows = (curvature > _NEGLIGIBLE * curvature.mean()).nonzero()[:, 0]
    inputs, curvature = inputs.index_select(0, rows), curvature[rows]
    return (inputs.T * curvature) @ inputs + ridge * torch.eye(inputs.shape[1])
