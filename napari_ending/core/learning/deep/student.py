"""The network being trained, and its loss.

    L = L_ce + L_distillation + λ sqrt(n / |C_t|) L_pod + the proposal decoder's terms

The decoder learns the labels' outlines where there are any, and is distilled elsewhere.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.learning.deep.batches import Batch
from napari_ending.core.learning.deep.future_awareness import FutureAwareness
from napari_ending.core.learning.deep.local_pod import local_pod
from napari_ending.core.learning.deep.method import Method
from napari_ending.core.learning.deep.pixels import SampledPixels
from napari_ending.core.learning.deep.weight_fusion import fuse
from napari_ending.core.learning.quick.regression import fit_softmax
from napari_ending.core.learning.training.decoder_losses import (
    decoder_distillation,
    decoder_losses,
)
from napari_ending.core.learning.training.optimiser import Optimiser
from napari_ending.core.network.masked_mean import masked_mean
from napari_ending.core.network.network import CLASSIFIER, Network, Output
from napari_ending.core.network.proposal_decoder import MAP_STRIDE, ProposalMaps
from napari_ending.core.network.unseen_clusters import spread_clusters, sum_clusters
from napari_ending.core.nuclei.channels import BACKGROUND, FIRST_CLASS
from napari_ending.core.runtime.devices import Device


class Student:
    """The copy of the network that a deep step trains, beside its frozen teacher."""

    def __init__(self, previous: Network, is_new: Tensor, method: Method) -> None:
        self._is_new, self._method = is_new, method
        classes = len(is_new) - FIRST_CLASS
        self._new = max(int(is_new.sum()), 1)
        self._old = classes - int(is_new.sum())
        self._teacher = previous.for_classes(classes).requires_grad_(False)
        # Both stay in evaluation mode: a few images must not shift the normalisation.
        self.network = previous.for_classes(classes)
        self.awareness = FutureAwareness(method.unknown_threshold)
        self._optimiser = Optimiser(self.network, method.learning_rate, weight_decay=0)

    @torch.no_grad()
    def start_classifier(self, batches: Iterable[Batch], device: Device) -> None:
        """Fit the dense head's last layer to the teacher's output, and add the new classes.

        By MiB's rule, each starts as a copy of the background, and shares its probability.
        """
        teacher = self._teacher.to(device.torch)
        seen = [(_hidden(teacher, teacher(b.targets.rgb), b), b.teacher) for b in batches]
        hidden, scores = (torch.cat(field).cpu() for field in zip(*seen, strict=True))
        old = (~self._is_new).nonzero()[:, 0].tolist()
        offsets = torch.where(self._is_new, -math.inf, 0).expand_as(scores)
        rows = fit_softmax(F.pad(hidden, (0, 1), value=1), scores, scores.sum(1), offsets, old, 3.0)
        rows[BACKGROUND, -1] -= math.log(1 + self._is_new.sum())
        rows[self._is_new] = rows[BACKGROUND].clone()
        rows = spread_clusters(rows, teacher.config.unseen_clusters)
        for network in (teacher, self.network):
            network.dense_head[-1].load_state_dict({"weight": rows[:, :-1], "bias": rows[:, -1]})

    def update(self, batch: Batch, device: Device, done: float) -> float:
        """Take one step, the fraction `done` through the present phase, and return its loss."""
        self._optimiser.move_to(device.torch)
        teacher = self._teacher.to(device.torch)
        with device.mixed_precision():
            old, new = teacher(batch.targets.rgb), self.network(batch.targets.rgb)
        maps = ProposalMaps.split(new.maps)
        loss = self._inseg_loss(new, old, batch) + sum(decoder_losses(maps, batch.targets).values())
        loss += decoder_distillation(maps, ProposalMaps.split(old.maps), batch.distilled)
        self._optimiser.descend(loss, done)
        return loss.item()

    def fuse(self) -> None:
        """The encoder is then final. The layers above it go on, as averaging blurs outlines."""
        clusters = self.network.config.unseen_clusters
        new_rows = F.pad(self._is_new, (clusters - 1, 0))
        kept = {CLASSIFIER + name: new_rows for name in ("weight", "bias")}
        fuse(self.network, self._teacher, self._method.fusion(self._old, self._new), kept)
        self.network.backbone.encoder.requires_grad_(False)
        self._optimiser = Optimiser(self.network, self._method.learning_rate, weight_decay=0)

    def _inseg_loss(self, new: Output, old: Output, batch: Batch) -> Tensor:
        network, method, targets = self.network, self._method, batch.targets
        hidden, old_hidden = _hidden(network, new, batch), _hidden(self._teacher, old, batch)
        logits = sum_clusters(network.dense_head[-1](hidden), network.config.unseen_clusters)
        decoded = masked_mean(old.decoded, MAP_STRIDE, targets.pixels)
        target = self.awareness.relabel(decoded, targets.pixel_channel, logits.shape[1])
        is_new = self._is_new.to(target.device)
        pixels = SampledPixels(logits, hidden, batch.teacher, old_hidden, target, is_new)
        pod = local_pod(*([*output.features[:4], output.decoded] for output in (new, old)))
        pod_weight = method.pod_weight * math.sqrt((1 + self._old + self._new) / self._new)
        cross_entropy = F.cross_entropy(logits, target, reduction="none").mean()
        return cross_entropy + method.distillation(pixels) + pod_weight * pod


def _hidden(network: Network, output: Output, batch: Batch) -> Tensor:
    pooled = network.pool(output.features, batch.targets.pixels)
    return network.dense_features(network.p_out(pooled))
