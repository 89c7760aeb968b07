"""The end of base training: fit the projection and the base heads to real proposals.

The network trained on true outlines, so this is where the background head first meets the false
candidates that it has to reject.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from napari_ending.core.learning.base.contrastive import contrastive_loss
from napari_ending.core.learning.base.losses import class_bce
from napari_ending.core.learning.base.recipe import Recipe
from napari_ending.core.learning.base.truth import channels_of
from napari_ending.core.learning.training.augmentation import refocused, restained
from napari_ending.core.learning.training.example import Example
from napari_ending.core.model.head_inputs import with_bias
from napari_ending.core.model.heads import Heads
from napari_ending.core.network.network import Network
from napari_ending.core.network.prototypes import observe
from napari_ending.core.network.unseen_clusters import sum_clusters
from napari_ending.core.nuclei.channels import BACKGROUND, FIRST_CLASS
from napari_ending.core.nuclei.matching import Outlines
from napari_ending.core.runtime.devices import CPU, Device
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress, track

_PIXELS_PER_FOLDER = 20_000_000
_MAX_VIEWS = 2
_RIDGE = 2e-5


class _Sample(NamedTuple):
    """The nuclei that heads are fitted on."""

    joined: Tensor
    channel: Tensor
    weight: Tensor


def fit_first_heads(
    network: Network,
    folders: list[list[Example]],
    recipe: Recipe,
    device: Device,
    progress: Progress,
) -> Heads:
    """Also fits `network.projection`, and leaves the network frozen on the CPU."""
    torch.manual_seed(recipe.schedule.seed)
    network.freeze()
    # A copy, so that the weights outlast a GPU that fails.
    network_on = cache(lambda where: copy.deepcopy(network).to(where))
    samples = []
    for examples, folder in zip(folders, recipe.folders, strict=True):
        views = track(_views(examples), f"Fitting the heads to {folder.path.name}", progress)
        joined, channel = (
            torch.cat(field)
            for field in zip(*(_proposals(network_on, view, device) for view in views), strict=True)
        )
        weight = torch.full(channel.shape, folder.weight / max(len(channel), 1))
        samples.append(_Sample(joined, channel, weight))
    sample = _Sample(*(torch.cat(field) for field in zip(*samples, strict=True)))
    if len(sample.channel) < 2:
        raise EndingError("The trained network finds no nuclei. Train it for more steps.")

    network.projection.fit(sample.joined)
    prototypes = network.freeze().projection(sample.joined).numpy()
    first = _fit(with_bias(prototypes), sample, recipe)
    channels = FIRST_CLASS + len(recipe.classes)
    return Heads.untaught(first, torch.arange(channels), channels)


def _views(examples: list[Example]) -> list[Example]:
    """The images as they are, then restained, until the folder's allowance of pixels is spent."""
    views, pixels = list[Example](), 0
    for view in range(_MAX_VIEWS):
        for index in torch.randperm(len(examples)).tolist():
            if pixels > _PIXELS_PER_FOLDER:
                return views
            example = examples[index]
            views.append(_restained(example) if view else example)
            pixels += example.ids.numel()
    return views


def _restained(example: Example) -> Example:
    rgb = refocused(restained(torch.tensor(example.rgb).permute(2, 0, 1)[None]))
    return replace(example, rgb=rgb[0].permute(1, 2, 0).round().byte().contiguous().numpy())


@torch.no_grad()
def _proposals(
    network_on: Callable[[torch.device], Network], example: Example, device: Device
) -> tuple[Tensor, Tensor]:
    """The projection's input for each proposal whose channel is known, and that channel."""

    def run(batch: int) -> tuple[Outlines, Tensor]:
        rgb = torch.tensor(example.rgb).to(device.torch).permute(2, 0, 1)[None]
        proposals, joined = observe(network_on(device.torch), rgb)
        return Outlines(proposals.xy.cpu().numpy(), proposals.radii.cpu().numpy()), joined.cpu()

    proposed, joined = device.attempt(run)
    channel = channels_of(proposed, example, network_on(CPU).config.mpp)
    known = (channel != BACKGROUND) | example.complete
    return joined[known], channel[known]


def _fit(inputs: Tensor, sample: _Sample, recipe: Recipe) -> Tensor:
    clusters = recipe.network.unseen_clusters
    first = (
        0.01 * torch.randn(clusters + 1 + len(recipe.classes), inputs.shape[1])
    ).requires_grad_()
    weight = sample.weight / sample.weight.mean()
    # The bias input is large; fitting on a rescaled copy spares L-BFGS an ill-conditioned problem.
    scale = inputs.square().mean(0).sqrt() + 1e-3
    optimiser = torch.optim.LBFGS([first], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        logits = inputs @ (first / scale).T
        total = class_bce(sum_clusters(logits, clusters), sample.channel, weight)
        total = total + 0.01 * contrastive_loss(logits[:, :clusters])
        total = total + _RIDGE * (first / scale).square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    return (first / scale).detach()
