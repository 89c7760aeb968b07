"""The network being trained, and its loss.

    L = L_ce + L_distillation + λ sqrt(n / |C_t|) L_pod + L_drift + the proposal decoder's terms

L_drift is not InSeg's. It holds old nuclei's prototypes still, since the heads read those.
The decoder learns the labels' outlines where there are any, and is distilled elsewhere.
"""

import copy
import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_ending.core.learning.deep.batches import Batch, Batches
from napari_ending.core.learning.deep.future_awareness import FutureAwareness
from napari_ending.core.learning.deep.local_pod import local_pod
from napari_ending.core.learning.deep.method import Method
from napari_ending.core.learning.deep.pixels import SampledPixels
from napari_ending.core.learning.deep.plans import Plan
from napari_ending.core.learning.deep.weight_fusion import fuse
from napari_ending.core.learning.quick.regression import fit_softmax
from napari_ending.core.learning.training.decoder_losses import (
    decoder_distillation,
    decoder_losses,
)
from napari_ending.core.learning.training.mirror import Mirror
from napari_ending.core.learning.training.optimiser import Optimiser
from napari_ending.core.network.masked_mean import masked_mean
from napari_ending.core.network.network import CLASSIFIER, Network, Output
from napari_ending.core.network.proposal_decoder import MAP_STRIDE, ProposalMaps
from napari_ending.core.network.unseen_clusters import spread_clusters, sum_clusters
from napari_ending.core.nuclei.channels import BACKGROUND, FIRST_CLASS
from napari_ending.core.runtime.devices import Device, upload


class Student:
    """The copy of the network that a deep step trains, beside its frozen teacher."""

    def __init__(
        self, previous: Network, is_new: Tensor, batches: Batches, method: Method, device: Device
    ) -> None:
        self._batches = batches
        self._is_new, self._method, self._device = is_new, method, device
        classes = len(is_new) - FIRST_CLASS
        self._new = max(int(is_new.sum()), 1)
        self._old = classes - int(is_new.sum())
        # Both stay in evaluation mode: a few images must not shift the normalisation.
        with torch.random.fork_rng(devices=[]):  # A caller's random numbers are left as they were.
            self._teacher = previous.for_classes(classes).requires_grad_(False)
            self._network = previous.for_classes(classes)
        for layer in self._network.modules():
            if isinstance(layer, nn.Conv2d) and layer.groups > 1:
                layer.requires_grad_(False)  # Their gradients would take a quarter of a CPU's time.
        self.awareness = FutureAwareness(method.unknown_threshold)
        self._start_phase()

    def pulled_back(self, share: float) -> Network:
        """The trained network, frozen, with only that share of its change from the teacher."""
        network = copy.deepcopy(self._network)
        fuse(network, self._teacher, share, {})
        return network.freeze()

    @torch.no_grad()
    def start_classifier(self, plans: Sequence[Plan]) -> None:
        """Fit the dense head's last layer to the teacher's output, and add the new classes.

        By MiB's rule, each starts as a copy of the background, and shares its probability.
        """
        teacher = self._teacher

        def see(plan: Plan, size: int) -> tuple[Tensor, Tensor]:
            batch = self._batches.make(plan.first(size), self._device.torch)
            hidden = teacher.dense_features(_p_out(teacher, teacher(batch.rgb), batch))
            return hidden.cpu(), batch.teacher.cpu()

        seen = [self._mirror.attempt(partial(see, plan), self._method.batch) for plan in plans]
        hidden, scores = map(torch.cat, zip(*seen, strict=True))
        old = (~self._is_new).nonzero()[:, 0].tolist()
        offsets = torch.where(self._is_new, -math.inf, 0).expand_as(scores)
        rows = fit_softmax(F.pad(hidden, (0, 1), value=1), scores, scores.sum(1), offsets, old, 3.0)
        rows[BACKGROUND, -1] -= math.log(1 + self._is_new.sum())
        rows[self._is_new] = rows[BACKGROUND].clone()
        rows = spread_clusters(rows, teacher.config.unseen_clusters)
        self._mirror.to_host()
        for network in (teacher, self._network):
            network.dense_head[-1].load_state_dict({"weight": rows[:, :-1], "bias": rows[:, -1]})

    def update(self, plan: Plan, done: float) -> float:
        """Take one step, the fraction `done` through the present phase, and return its loss."""

        def descend(size: int) -> float:
            batch = self._batches.make(plan.first(size), self._device.torch)
            return self._optimiser.descend(self._loss(batch), done)

        return self._mirror.attempt(descend, self._method.batch)

    def fuse(self) -> None:
        """All that prototypes come from is then final. The decoder goes on: averaging blurs it."""
        self._mirror.to_host()
        clusters = self._network.config.unseen_clusters
        new_rows = F.pad(self._is_new, (clusters - 1, 0))
        kept = {CLASSIFIER + name: new_rows for name in ("weight", "bias")}
        fuse(self._network, self._teacher, self._method.fusion(self._old, self._new), kept)
        self._network.requires_grad_(False)
        for part in (self._network.decoder, self._network.dense_head):
            part.requires_grad_()
        self._start_phase()

    def finish(self) -> None:
        """Leave nothing on the GPU."""
        self._mirror.to_host()
        self._optimiser.zero_grad()
        self._batches.unload()

    def _start_phase(self) -> None:
        self._optimiser = Optimiser(self._network, self._method.learning_rate, weight_decay=0)
        both = nn.ModuleList([self._network, self._teacher])
        self._mirror = Mirror(both, self._optimiser, self._device)

    def _loss(self, batch: Batch) -> Tensor:
        with self._device.mixed_precision():
            old, new = self._teacher(batch.rgb), self._network(batch.rgb)
        maps = ProposalMaps.split(new.maps)
        loss = self._inseg_loss(new, old, batch)
        loss = loss + sum(decoder_losses(maps, batch.targets).values())
        return loss + decoder_distillation(maps, ProposalMaps.split(old.maps), batch.distilled)

    def _inseg_loss(self, new: Output, old: Output, batch: Batch) -> Tensor:
        network, method, device = self._network, self._method, self._device.torch
        p_out, old_p_out = _p_out(network, new, batch), _p_out(self._teacher, old, batch)
        hidden, old_hidden = network.dense_features(p_out), self._teacher.dense_features(old_p_out)
        logits = sum_clusters(network.dense_head[-1](hidden), network.config.unseen_clusters)
        decoded = masked_mean(old.decoded, MAP_STRIDE, batch.pixels).cpu()
        labelled = batch.pixel_channel.cpu()
        target = upload(self.awareness.relabel(decoded, labelled, logits.shape[1]), device)
        is_new = upload(self._is_new, device)
        pixels = SampledPixels(logits, hidden, batch.teacher, old_hidden, target, is_new)
        pod = local_pod(*([*output.features[:4], output.decoded] for output in (new, old)))
        pod_weight = method.pod_weight * math.sqrt((1 + self._old + self._new) / self._new)
        cross_entropy = F.cross_entropy(logits, target, reduction="none").mean()
        drift = method.drift_weight * _drift(p_out, old_p_out, batch.is_old_nucleus)
        return cross_entropy + method.distillation(pixels) + pod_weight * pod + drift


def _p_out(network: Network, output: Output, batch: Batch) -> Tensor:
    return network.p_out(network.pool(output.features, batch.pixels))


def _drift(p_out: Tensor, old_p_out: Tensor, is_old: Tensor) -> Tensor:
    """How far the features of old nuclei have moved, in units of their variance."""
    gap = (p_out - old_p_out).square() / (old_p_out.var(0) + 1e-3)
    return (gap.mean(1) * is_old).sum() / (is_old.sum() + 1)
