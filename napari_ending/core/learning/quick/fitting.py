"""The second half of a quick step: heads that are a function of the memory and nothing else.

1. Whiten, so that every way in which nuclei differ counts for something.
2. Correct the base classes by their labels.
3. Teach each new class, from its labels and from pseudo-labels on the tissue and the bank.
4. Teach each class's subtypes in the same way, among that class's nuclei alone.

Each of the last three ends by making its labels stick.
"""

import itertools

import torch
from torch import Tensor

from napari_ending.core.learning.quick.corrections import with_corrections
from napari_ending.core.learning.quick.settings import DEFAULTS, Settings
from napari_ending.core.learning.quick.taught_heads import Labels, with_taught_heads
from napari_ending.core.learning.quick.unlabelled import Samples
from napari_ending.core.learning.quick.whitening import whitened
from napari_ending.core.model.heads import Heads
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.channels import UNKNOWN
from napari_ending.core.nuclei.class_tree import NO_PARENT
from napari_ending.core.runtime.progress import Progress, silent


def fit_heads(model: Model, progress: Progress = silent, settings: Settings = DEFAULTS) -> Heads:
    """Heads for the classes and memory of `model`. Only its base heads and sensitivity are kept."""
    return _fitted(model, progress, settings).as_sensitive_as(model.heads)


def _fitted(model: Model, progress: Progress, settings: Settings) -> Heads:
    memory = model.memory
    heads = Heads.untaught(model.heads.first, model.heads.first_channel, len(model.channels))
    if not memory.is_label.any():
        return heads
    heads = whitened(heads, model.reference, settings)
    labels, samples = heads.inputs(memory.labelled), Samples(heads, model)
    images, unlabelled = torch.from_numpy(memory.labelled.image), samples.at_the_top()
    settings = settings.for_tissue(len(memory.sampled))
    # A subtype's label is also a label of its parent. A parent's says nothing about its subtypes.
    top, *lower = _paths(model)[memory.labelled.channel].T

    is_base = torch.isin(top, heads.first_channel)
    is_of_subtype = top != torch.from_numpy(memory.labelled.channel)
    heads = with_corrections(
        heads, labels[is_base], top[is_base], is_of_subtype[is_base], unlabelled, settings
    )
    if not is_base.all():
        taught = Labels(labels, top.masked_fill(is_base, UNKNOWN), images)
        heads = with_taught_heads(heads, NO_PARENT, taught, unlabelled, progress, settings)
    for parents, children in itertools.pairwise([top, *lower]):
        for parent in parents[children != UNKNOWN].unique().tolist():
            own = (parents == parent) & (children != UNKNOWN)
            subtypes, within = (
                Labels(labels[own], children[own], images[own]),
                samples.within(parent, heads),
            )
            heads = with_taught_heads(heads, parent, subtypes, within, progress, settings)
    return heads


def _paths(model: Model) -> Tensor:
    """(channels, depth): each class's ancestors and then itself, followed by `UNKNOWN`."""
    paths = torch.full((len(model.channels), int(model.tree.depth.max()) + 1), UNKNOWN)
    for channel, path in enumerate(paths):
        lineage = model.tree.lineage(channel)
        # A base class is called at the top level, whatever it has been renamed.
        start = max((i for i, c in enumerate(lineage) if c in model.heads.first_channel), default=0)
        path[: len(lineage) - start] = torch.tensor(lineage[start:])
    return paths
