"""The quick step: the memory takes in the labels, and heads are fitted on the frozen network."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from napari_ending.core.learning.quick.fitting import fit_heads
from napari_ending.core.learning.quick.label_features import LabelFeatures
from napari_ending.core.learning.quick.remembering import remembered
from napari_ending.core.model.class_masks import without_labels
from napari_ending.core.model.migrations import place_old_labels
from napari_ending.core.model.model import Model, Step
from napari_ending.core.nuclei.candidates import Located
from napari_ending.core.nuclei.class_tree import is_kind_of
from napari_ending.core.nuclei.classes import NucleusClass, channel_by_key, class_key, with_classes
from napari_ending.core.nuclei.labels import points_of
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.plurals import counted
from napari_ending.core.runtime.progress import Progress, silent


def quick_step(
    model: Model,
    features: LabelFeatures,
    *,
    withdrawn: Collection[int] = (),
    new_classes: Sequence[NucleusClass] = (),
    progress: Progress = silent,
) -> Model:
    """A model that also knows `features`, and no longer the labels and regions `withdrawn`.

    A class that the model lacks is added, with its colour from `new_classes` if it is there.
    """
    names = list(dict.fromkeys(label.name for label in features.labels))
    known = channel_by_key(model.classes)
    # A parent is wanted even if only its subtypes have labels.
    chosen = [
        c
        for c in new_classes
        if class_key(c.name) not in known and any(is_kind_of(name, c.name) for name in names)
    ]
    classes = with_classes([*model.classes, *chosen], names)

    nuclei = Located.joined([features.labelled, features.tissue])
    placed = place_old_labels(model, nuclei, points_of(features.labels))
    memory = remembered(placed.memory.without(withdrawn), features, classes)
    if not memory.is_label.any() and not model.memory.is_label.any():
        raise EndingError("There are no labels to learn from.")
    heads = fit_heads(replace(model, classes=classes, memory=memory), progress)

    added = ", ".join(c.name for c in classes[len(model.classes) :])
    action = f"Added {added}" if added else "Corrected"
    summary = f"{action} ({counted(len(memory.labelled), 'label')} in all)"
    step = Step(kind="quick step", summary=summary)
    masks = without_labels(model.class_masks, withdrawn)
    return model.after(step, heads=heads, classes=classes, memory=memory, class_masks=masks)
