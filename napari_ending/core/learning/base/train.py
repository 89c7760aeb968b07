"""Base training: train the whole network on labelled folders."""

import time
from collections import deque
from pathlib import Path
from statistics import fmean

import torch

from napari_ending.core.inference.device_choice import choose_device
from napari_ending.core.learning.base.batches import Batches
from napari_ending.core.learning.base.first_heads import fit_first_heads
from napari_ending.core.learning.base.first_mask_head import fit_first_mask_head
from napari_ending.core.learning.base.labelled_folder import read_folder
from napari_ending.core.learning.base.recipe import Recipe, read_recipe
from napari_ending.core.learning.base.reference_nuclei import draw_reference
from napari_ending.core.learning.base.trainer import Trainer
from napari_ending.core.learning.base.views import observe_folders
from napari_ending.core.model.file import load_model
from napari_ending.core.model.memory import Memory
from napari_ending.core.model.model import Model, Step
from napari_ending.core.network.network import Network
from napari_ending.core.nuclei.classes import checked_name, with_classes
from napari_ending.core.runtime.devices import Device
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Cancelled, Progress, silent

_CHECKPOINT_EVERY_S = 60


def train(
    recipe: Recipe | str | Path,
    *,
    checkpoint: Path | None = None,
    device: str | Device = "auto",
    progress: Progress = silent,
) -> Model:
    """Train a new model from labelled folders. It takes about an hour on a CPU.

    Args:
        recipe: A TOML file that names the classes, the folders and the schedule.
        checkpoint: A file that is written every minute, and resumed from if it exists.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        progress: Called with a description and a fraction. Raise `Cancelled` in it to stop.

    Example:
        >>> save_model(train("recipe.toml"), "mine.ending")
    """
    recipe = recipe if isinstance(recipe, Recipe) else read_recipe(Path(recipe))
    device = choose_device(device)
    classes = with_classes([], map(checked_name, recipe.classes))
    if len(classes) < len(recipe.classes):
        raise EndingError("The recipe names a class twice.")
    start = load_model(recipe.start) if recipe.start else None
    folders = [read_folder(folder, recipe, device, progress) for folder in recipe.folders]
    has_outlines = any(example.drawn for examples in folders for example in examples)
    stated = recipe.network.model_dump(exclude_unset=True) | {"mask_head": has_outlines}
    config = (start.network.config if start else recipe.network).model_copy(update=stated)
    recipe = recipe.model_copy(update={"network": config})
    with device.in_use(), torch.random.fork_rng(devices=[]):
        network = _train_network(
            recipe, start, Batches(folders, recipe), checkpoint, device, progress
        )
        torch.manual_seed(recipe.schedule.seed)
        views = observe_folders(network.freeze(), folders, device, progress)
        heads = fit_first_heads(network, views, recipe)
        if network.mask_head:
            fit_first_mask_head(network.mask_head, views, recipe, progress)
    reference = draw_reference(network, folders, recipe, device, progress)
    summary = f"Trained for {recipe.schedule.steps:,} steps on {sum(map(len, folders)):,} images"
    step = Step(kind="step 1", summary=summary, parent=start.id if start else None)
    lineage = (*start.lineage, step) if start else (step,)
    return Model(network, heads, classes, reference, Memory.empty(network.width), lineage)


def _train_network(
    recipe: Recipe,
    start: Model | None,
    batches: Batches,
    checkpoint: Path | None,
    device: Device,
    progress: Progress,
) -> Network:
    schedule = recipe.schedule
    torch.manual_seed(schedule.seed)
    trainer = Trainer(recipe, device, start.network if start else None)
    if checkpoint and checkpoint.exists():
        trainer.restore(checkpoint)

    def save() -> float:
        if checkpoint:
            trainer.save(checkpoint)
        return time.monotonic()

    saved_at, losses = time.monotonic(), deque[float](maxlen=100)
    while trainer.step < schedule.steps:
        losses.append(trainer.update(batches))
        if time.monotonic() - saved_at > _CHECKPOINT_EVERY_S or trainer.step == schedule.steps:
            saved_at = save()
        try:
            progress(f"Training, loss {fmean(losses):.2f}", trainer.step / schedule.steps)
        except Cancelled:
            save()
            raise
    return trainer.network
