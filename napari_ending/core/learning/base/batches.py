"""The batch for each training step: a function of the step, so a resumed run sees the same."""

import torch

from napari_ending.core.learning.base.recipe import Recipe
from napari_ending.core.learning.training.augmentation import Augmentation
from napari_ending.core.learning.training.example import Example
from napari_ending.core.learning.training.targets import Targets, targets_for


class Batches:
    """Draws base training's batches from the folders, by their weights."""

    def __init__(self, folders: list[list[Example]], recipe: Recipe) -> None:
        self._recipe = recipe
        self._examples = [example for folder in folders for example in folder]
        self._chances = torch.cat(
            [
                torch.full((len(examples),), folder.weight / len(examples))
                for examples, folder in zip(folders, recipe.folders, strict=True)
            ]
        )
        self._augment = Augmentation(recipe.schedule.crop_px)

    def draw(self, step: int, size: int) -> Targets:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(hash((self._recipe.schedule.seed, step)) % 2**32)
            chosen = self._chances.multinomial(size, replacement=True).tolist()
            crops = [self._augment(self._examples[index]) for index in chosen]
            targets = [targets_for(crop, self._recipe.network.mpp) for crop in crops]
        return Targets.joined(targets)
