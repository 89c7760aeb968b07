"""Renaming, recolouring, merging and removing a model's classes. Nothing is trained."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from napari_ending.core.model.model import Model, Step
from napari_ending.core.nuclei.channels import FIRST_CLASS, UNSEEN
from napari_ending.core.nuclei.classes import (
    UNCLASSIFIED,
    NucleusClass,
    channel_by_key,
    checked_name,
    class_key,
)
from napari_ending.core.runtime.errors import EndingError


def restyle_class(
    model: Model, name: str, *, new_name: str | None = None, colour: str | None = None
) -> Model:
    index = _class_channel(model, name) - FIRST_CLASS
    old = model.classes[index]
    new = NucleusClass(name=checked_name(new_name or old.name), colour=colour or old.colour)
    if class_key(new.name) in channel_by_key([c for c in model.classes if c != old]):
        raise EndingError(f'There is already a class "{new.name}". Merge the two instead.')
    classes = tuple(new if c == old else c for c in model.classes)
    summary = f"Renamed {old.name} to {new.name}" if new_name else f"Recoloured {old.name}"
    step = Step(kind="edit", summary=summary, renamed={old.name: new.name})
    return model.after(step, classes=classes)


def merge_classes(model: Model, name: str, into: str) -> Model:
    """Everything that was called `name` is called `into`."""
    source, target = _class_channel(model, name), _class_channel(model, into)
    if source == target:
        raise EndingError("A class cannot be merged with itself.")
    name, into = model.channels[source].name, model.channels[target].name
    step = Step(kind="edit", summary=f"Merged {name} into {into}", renamed={name: into})
    return model.after(step, **_redirected(model, source, target))


def remove_class(model: Model, name: str) -> Model:
    """A taught class returns its nuclei to the others; one from step 1 leaves them unclassified."""
    source = _class_channel(model, name)
    if len(model.classes) == 1:
        raise EndingError("A model needs at least one class.")
    keep = model.heads.taught_channel != source
    heads = replace(
        model.heads,
        taught=model.heads.taught[keep],
        taught_channel=model.heads.taught_channel[keep],
    )
    memory = model.memory[(model.memory.channel != source) | ~model.memory.is_label]
    name = model.channels[source].name
    renamed = {name: UNCLASSIFIED} if source in heads.first_channel else {}
    step = Step(kind="edit", summary=f"Removed {name}", renamed=renamed)
    emptied = replace(model, heads=heads, memory=memory)
    return model.after(step, **_redirected(emptied, source, UNSEEN))


def _class_channel(model: Model, name: str) -> int:
    return model.channel_of(checked_name(name))


def _redirected(model: Model, source: int, target: int) -> dict[str, Any]:
    """The parts of a model in which channel `source` is gone, and `target` has all it had."""
    remaining = [channel for channel in range(model.heads.channels) if channel != source]
    lookup = np.insert(np.arange(len(remaining)), source, remaining.index(target))
    correction = model.heads.correction.clone()
    if target not in model.heads.first_channel:
        correction[target] = correction[source]
    heads = replace(
        model.heads,
        first_channel=torch.from_numpy(lookup)[model.heads.first_channel],
        taught_channel=torch.from_numpy(lookup)[model.heads.taught_channel],
        correction=correction[remaining],
    )
    known = model.memory.channel
    memory = replace(model.memory, channel=np.where(known < 0, known, lookup[known]))
    classes = tuple(model.channels[channel] for channel in remaining[FIRST_CLASS:])
    return {"heads": heads, "classes": classes, "memory": memory}
