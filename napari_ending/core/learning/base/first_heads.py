"""The end of base training: fit the projection and the base heads to real proposals.

The network trained on true outlines, so this is where the background head first meets the false
candidates that it has to reject.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from napari_ending.core.learning.base.contrastive import contrastive_loss
from napari_ending.core.learning.base.losses import class_bce
from napari_ending.core.learning.base.recipe import Recipe
from napari_ending.core.learning.base.truth import channels_of
from napari_ending.core.learning.base.views import View
from napari_ending.core.model.head_inputs import with_bias
from napari_ending.core.model.heads import Heads
from napari_ending.core.network.network import Network
from napari_ending.core.network.unseen_clusters import sum_clusters
from napari_ending.core.nuclei.channels import BACKGROUND, FIRST_CLASS
from napari_ending.core.nuclei.matching import Outlines
from napari_ending.core.runtime.errors import EndingError

_RIDGE = 2e-5


class _Sample(NamedTuple):
    """The nuclei that heads are fitted on."""

    joined: Tensor
    channel: Tensor
    weight: Tensor


def fit_first_heads(network: Network, folders: list[list[View]], recipe: Recipe) -> Heads:
    """Also fits `network.projection`, and leaves the network frozen."""
    samples = [
        _sample(views, folder.weight, network.config.mpp)
        for views, folder in zip(folders, recipe.folders, strict=True)
    ]
    sample = _Sample(*(torch.cat(field) for field in zip(*samples, strict=True)))
    if len(sample.channel) < 2:
        raise EndingError("The trained network finds no nuclei. Train it for more steps.")

    network.projection.fit(sample.joined)
    prototypes = network.freeze().projection(sample.joined).numpy()
    first = _fit(with_bias(prototypes), sample, recipe)
    channels = FIRST_CLASS + len(recipe.classes)
    return Heads.untaught(first, torch.arange(channels), channels)


def _sample(views: list[View], weight: float, mpp: float) -> _Sample:
    """The proposals of one folder whose channel is known, which share its weight."""
    parts = []
    for example, xy, radii, joined in views:
        channel = channels_of(Outlines(xy.numpy(), radii.numpy()), example, mpp)
        known = (channel != BACKGROUND) | example.complete
        parts.append((joined[known], channel[known]))
    joined, channel = map(torch.cat, zip(*parts, strict=True))
    return _Sample(joined, channel, torch.full(channel.shape, weight / max(len(channel), 1)))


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
