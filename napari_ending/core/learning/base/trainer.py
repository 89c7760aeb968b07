"""The state of base training: one update at a time, with a checkpoint between any two."""

from pathlib import Path

import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from napari_ending.core.learning.base.batches import Batch, Batches
from napari_ending.core.learning.base.consistency import map_disagreement
from napari_ending.core.learning.base.losses import class_losses
from napari_ending.core.learning.base.recipe import Recipe
from napari_ending.core.learning.training.decoder_losses import decoder_losses
from napari_ending.core.learning.training.mirror import Mirror
from napari_ending.core.learning.training.optimiser import Optimiser
from napari_ending.core.network.network import Network
from napari_ending.core.network.proposal_decoder import ProposalMaps
from napari_ending.core.runtime.devices import Device
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.files import replacing

_AVERAGE_EVERY = 10


class Trainer:
    """The network in base training, with its optimiser and running average."""

    def __init__(self, recipe: Recipe, device: Device, start: Network | None = None) -> None:
        self.step = 0
        self._recipe, self._device = recipe, device
        schedule, classes = recipe.schedule, len(recipe.classes)
        try:
            self._network = Network(
                recipe.network, classes, pretrained=schedule.pretrained and not start
            )
            if start:
                # Either network may lack a mask head.
                own, given = self._network.state_dict(), start.for_classes(classes).state_dict()
                kept = {name: own[name] for name in own if name.startswith("mask_head.")}
                self._network.load_state_dict({name: (kept | given)[name] for name in own})
        except Exception as error:  # timm and the model hub raise many kinds.
            raise EndingError(
                f"The network on {recipe.network.encoder} cannot be built: {error}"
            ) from error
        outputs = recipe.network.unseen_clusters + 1 + classes
        # These heads only shape the features. The model's are fitted to real proposals later.
        self._heads = nn.Sequential(nn.Dropout(0.2), nn.Linear(self._network.p_out_width, outputs))
        self._trained = nn.ModuleList([self._network, self._heads])
        self._trained.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        # The average spans about the last twentieth of the run.
        decay = max(0.0, 1 - 20 * _AVERAGE_EVERY / schedule.steps)
        self._average = AveragedModel(
            self._network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True
        )
        self._optimiser = Optimiser(self._trained, schedule.learning_rate, weight_decay=0.05)
        everything = nn.ModuleList([self._trained, self._average])
        self._mirror = Mirror(everything, self._optimiser, device)

    @property
    def network(self) -> Network:
        """The running average of the weights, on the CPU."""
        self._mirror.to_host()
        return self._average.module  # type: ignore[return-value]

    def update(self, batches: Batches) -> float:
        """Take one step and return its loss."""
        schedule = self._recipe.schedule

        def descend(size: int) -> float:
            torch.manual_seed(hash((schedule.seed, self.step)) % 2**32)
            batch = batches.draw(size, self._device.torch)
            done = self.step + 1
            loss = self._optimiser.descend(self._loss(batch), done / (schedule.steps + 1))
            if (schedule.steps - done) % _AVERAGE_EVERY == 0:
                self._average.update_parameters(self._network)
            return loss

        loss = self._mirror.attempt(descend, schedule.batch)
        self.step += 1
        return loss

    def save(self, path: Path) -> None:
        self._mirror.to_host()
        state = {name: part.state_dict() for name, part in self._parts().items()}
        with replacing(path) as scratch:
            torch.save({"recipe": self._fingerprint(), "step": self.step, **state}, scratch)

    def restore(self, path: Path) -> None:
        state = torch.load(path, map_location="cpu", weights_only=True)
        if state["recipe"] != self._fingerprint():
            raise EndingError(
                f"{path} comes from another recipe. Delete it, or choose another output name."
            )
        self.step = state["step"]
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _loss(self, batch: Batch) -> torch.Tensor:
        with self._device.mixed_precision():
            features, _, maps = self._network(batch.rgb)
        losses = decoder_losses(ProposalMaps.split(maps), batch.targets)
        schedule = self._recipe.schedule
        losses["map consistency"] = schedule.consistency * map_disagreement(maps, batch)
        losses |= class_losses(self._network, self._heads, features, batch, schedule)
        return torch.stack(list(losses.values())).sum()

    def _parts(self) -> dict[str, nn.Module | torch.optim.Optimizer]:
        return {"weights": self._trained, "average": self._average, "optimiser": self._optimiser}

    def _fingerprint(self) -> str:
        """The recipe without its paths, so that a run can move to another machine."""
        return self._recipe.model_dump_json(
            exclude={"start": True, "folders": {"__all__": {"path", "outliner"}}}
        )
