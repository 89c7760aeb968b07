"""Edits to a model's classes: names, colours, sensitivity, merging, removal. Nothing is trained."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from napari_ending.core.model.class_masks import ClassMask
from napari_ending.core.model.heads import MOST_SENSITIVITY, Heads
from napari_ending.core.model.memory import Memory
from napari_ending.core.model.model import Model, Step
from napari_ending.core.nuclei.channels import FIRST_CLASS, UNSEEN
from napari_ending.core.nuclei.classes import UNCLASSIFIED, NucleusClass, checked_name, class_key
from napari_ending.core.runtime.errors import EndingError


def restyle_class(
    model: Model, name: str, *, new_name: str | None = None, colour: str | None = None
) -> Model:
    """A model in which the class has another name, colour or both. Its subtypes follow a new name.

    No call changes. A class that is renamed as a subtype is fitted as one at the next `learn`.

    Example:
        >>> restyle_class(model, "stromal", new_name="fibroblast", colour="#00b578")
    """
    channel = _class_channel(model, name)
    old = model.channels[channel]
    names = model.tree.renamed(channel, new_name or old.name)
    channels = list(model.channels)
    for kin, own_name in names.items():
        own_colour = colour if kin == channel and colour else channels[kin].colour
        channels[kin] = NucleusClass(name=checked_name(own_name), colour=own_colour)
    if len({class_key(c.name) for c in channels}) < len(channels):
        raise EndingError(
            f'There is already a class "{channels[channel].name}". Merge the two instead.'
        )
    summary = (
        f"Renamed {old.name} to {channels[channel].name}" if new_name else f"Recoloured {old.name}"
    )
    renamed = {model.channels[kin].name: channels[kin].name for kin in names}
    step = Step(kind="edit", summary=summary, renamed=renamed)
    return model.after(step, classes=tuple(channels[FIRST_CLASS:]))


def set_sensitivity(model: Model, sensitivity: Mapping[str, float]) -> Model:
    """A model that calls these classes more readily, or less. Learning keeps the choice.

    A value is the natural logarithm of a factor on the class's odds, from -4 to 4. Above 0, fewer
    are missed. Below 0, there are fewer false calls.

    Example:
        >>> set_sensitivity(taught, {"inflammatory: neutrophil": -1.5})
    """
    values, changes = model.heads.sensitivity.clone(), []
    for name, value in sensitivity.items():
        if not abs(value) <= MOST_SENSITIVITY:
            limits = f"-{MOST_SENSITIVITY} to {MOST_SENSITIVITY}"
            raise EndingError(f"A sensitivity runs from {limits}, and that of {name} is {value}.")
        channel = _class_channel(model, name)
        values[channel] = value
        changes.append(f"{model.channels[channel].name} to {value:+g}")
    step = Step(kind="edit", summary=f"Set the sensitivity of {', '.join(changes)}")
    return model.after(step, heads=replace(model.heads, sensitivity=values))


def merge_classes(model: Model, name: str, into: str) -> Model:
    """A model in which everything that was called `name` is called `into`.

    If both are base classes, the corrections of `name` take effect again at the next `learn`.

    Example:
        >>> merge_classes(taught, "inflammatory: neutrophil", "inflammatory")
    """
    source, target = _class_channel(model, name), _class_channel(model, into)
    if source == target:
        raise EndingError("A class cannot be merged with itself.")
    model.tree.check_childless(source)
    name, into = model.channels[source].name, model.channels[target].name
    step = Step(kind="edit", summary=f"Merged {name} into {into}", renamed={name: into})
    return model.after(step, **_redirected(model, source, target))


def remove_class(model: Model, name: str) -> Model:
    """A model without the class. A taught one gives its nuclei back; a base one's are unclassified.

    Example:
        >>> remove_class(load_model(), "inflammatory")
    """
    source = _class_channel(model, name)
    if len(model.classes) == 1:
        raise EndingError("A model needs at least one class.")
    model.tree.check_childless(source)
    name = model.channels[source].name
    renamed = {name: UNCLASSIFIED} if source in model.heads.first_channel else {}
    step = Step(kind="edit", summary=f"Removed {name}", renamed=renamed)
    memory = model.memory[model.memory.channel != source]
    emptied = replace(model, heads=model.heads.without_taught(source), memory=memory)
    return model.after(step, **_redirected(emptied, source, UNSEEN))


def _class_channel(model: Model, name: str) -> int:
    return model.channel_of(checked_name(name))


def _redirected(model: Model, source: int, target: int) -> dict[str, Any]:
    """The parts of a model in which channel `source` is gone, and `target` has all that it had."""
    remaining = [channel for channel in range(model.heads.channels) if channel != source]
    new_channel = np.insert(np.arange(len(remaining)), source, remaining.index(target))
    new_channel = np.append(new_channel, -1)  # So that UNKNOWN and NO_PARENT stay as they are.
    return {
        "classes": tuple(model.channels[channel] for channel in remaining[FIRST_CLASS:]),
        "heads": _redirected_heads(model.heads, source, target, torch.from_numpy(new_channel)),
        "memory": _redirected_memory(model.memory, source, target, new_channel),
        "class_masks": tuple(
            ClassMask(record.model_copy(update={"channel": int(new_channel[record.channel])}), head)
            for record, head in model.class_masks
            if record.channel != source
        ),
    }


def _redirected_heads(heads: Heads, source: int, target: int, new_channel: Tensor) -> Heads:
    # The corrections belong to whichever of the two has a base head.
    columns = list(range(heads.pushes.shape[1]))
    if target not in heads.first_channel:
        columns[target] = source
    del columns[source]
    return replace(
        heads,
        first_channel=new_channel[heads.first_channel],
        taught_channel=new_channel[heads.taught_channel],
        taught_parent=new_channel[heads.taught_parent],
        correction=heads.correction[columns[: heads.channels - 1]],
        pushes=heads.pushes[:, columns],
        sensitivity=heads.sensitivity[torch.arange(heads.channels) != source],
    )


def _redirected_memory(memory: Memory, source: int, target: int, new_channel: np.ndarray) -> Memory:
    """A region is fully labelled for a merged class only if it was for both of its parts."""
    for_source = {region.id for region in memory.regions if region.channel == source}
    regions = tuple(
        region._replace(channel=int(new_channel[region.channel]))
        for region in memory.regions
        if region.channel != source and (region.channel != target or region.id in for_source)
    )
    return replace(memory, channel=new_channel[memory.channel], regions=regions)
