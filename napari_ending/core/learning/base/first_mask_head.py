"""Training a new network's mask head, on the folders whose outlines people drew."""

import torch
from torch import Tensor

from napari_ending.core.learning.base.recipe import Recipe
from napari_ending.core.learning.base.views import View
from napari_ending.core.learning.training import chance
from napari_ending.core.learning.training.mask_training import (
    OutlinePairs,
    pair_with_mask,
    train_mask_head,
)
from napari_ending.core.network.atlas import Atlas
from napari_ending.core.network.mask_head import MaskHead, Sites
from napari_ending.core.nuclei.outlines import DIRECTIONS
from napari_ending.core.runtime.progress import Progress

_RATE = 4e-3
_PIECES, _BLANKS = 0.12, 0.03
_SHARP_SHARE = 0.6
"""The rest of the time it is shown the network's own pixels, which are all that a 20x scan has."""


def fit_first_mask_head(
    head: MaskHead, folders: list[list[View]], recipe: Recipe, progress: Progress
) -> None:
    drawn = {id(v.example): v.example for views in folders for v in views if v.example.drawn}
    position = {key: index for index, key in enumerate(drawn)}
    parts, chances = [], []
    for views, folder in zip(folders, recipe.folders, strict=True):
        count = sum(len(view.xy) for view in views if view.example.drawn)
        for example, xy, radii, _ in views:
            if not (example.drawn and len(xy)):
                continue
            xy, radii = _with_strays(xy, radii, example.ids.shape)
            pairs = pair_with_mask(example.drawn.ids, xy, radii, example.drawn.zoom)
            image = pairs.sites.image + position[id(example)]
            sharp = pairs.sites._replace(image=image)
            coarse = Sites(image + len(drawn), xy, torch.ones_like(xy))
            weight = ((pairs.true_area > 0) | example.complete) * folder.weight / count
            parts += [pairs._replace(sites=sharp), pairs._replace(sites=coarse)]
            chances += [weight * _SHARP_SHARE, weight * (1 - _SHARP_SHARE)]
    if any(weight.any() for weight in chances):
        images = [example.drawn.rgb for example in drawn.values() if example.drawn]
        pixels = Atlas.of_colours(images + [example.rgb for example in drawn.values()])
        pairs, updates = OutlinePairs.joined(parts), recipe.schedule.steps_of_mask_head
        train_mask_head(head, pixels, pairs, torch.cat(chances), updates, _RATE, progress)


def _with_strays(xy: Tensor, radii: Tensor, shape: torch.Size) -> tuple[Tensor, Tensor]:
    """With some pieces of nuclei, and some outlines on nothing in particular.

    The network makes few of either on the tissue that it was trained on.
    """
    piece, blank = (chance.flags(share, len(xy)) for share in (_PIECES, _BLANKS))
    longest, ray = radii[piece].max(1)
    along = torch.from_numpy(DIRECTIONS)[ray] * longest[:, None]
    moved = xy[piece] + chance.uniform(len(ray), 1, low=0.25, high=0.6) * along
    shrunk = 0.75 * radii[piece].mean(1, True).expand(-1, radii.shape[1])
    anywhere = chance.uniform(int(blank.sum()), 2) * torch.tensor(shape[::-1])
    return torch.cat([xy, moved, anywhere]), torch.cat([radii, shrunk, radii[blank]])
