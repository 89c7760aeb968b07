"""Endpoint weight fusion: θ = α θ_trained + (1 - α) θ_previous, once, after training."""

import torch
from torch import Tensor, nn


def fusion_share(old: int, new: int) -> float:
    """α = sqrt(N_new / (N_new + N_old)), with the background counted among the old classes."""
    return (new / (new + old + 1)) ** 0.5


@torch.no_grad()
def fuse(trained: nn.Module, previous: nn.Module, share: float, kept: dict[str, Tensor]) -> None:
    """Changes `trained`. `kept` marks, in the tensors that it names, rows that stay as trained."""
    before = previous.state_dict()
    for name, tensor in trained.state_dict().items():
        if tensor.is_floating_point():
            fused = before[name].to(tensor).lerp(tensor, share)
            rows = ~kept[name] if name in kept else ...
            tensor[rows] = fused[rows]
