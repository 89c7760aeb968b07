"""The first half of a quick step: putting labels, regions and tissue into a model's memory."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.learning.quick.label_features import LabelFeatures
from napari_ending.core.model.memory import CompleteRegion, Memory
from napari_ending.core.model.migrations import place_old_labels
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.candidates import Located
from napari_ending.core.nuclei.classes import NucleusClass, channel_by_key, class_key
from napari_ending.core.nuclei.labels import Source, points_of
from napari_ending.core.nuclei.places import same_nucleus


def remembered(memory: Memory, features: LabelFeatures, classes: Sequence[NucleusClass]) -> Memory:
    """`memory` with `features` in it. A new label replaces whatever was said of its nucleus."""
    channels = channel_by_key(classes)
    new = Memory.of(
        features.labelled,
        source=[label.source for label in features.labels],
        channel=[channels[class_key(label.name)] for label in features.labels],
        label_id=[label.id for label in features.labels],
    )
    renewed = {*new.label_id.tolist(), *(one.region.id for one in features.regions)} - {0}
    memory = memory.without(renewed)
    # A fresh sample of these would hold labelled nuclei whose labels are no longer known.
    not_resampled = memory.images_with_lost_labels
    is_replaced = memory.is_label & _is_spoken_of(memory, features)
    memory = Memory.joined([memory[~is_replaced], _last_on_each_nucleus(new, features.labelled)])

    parts, regions = [memory], list(memory.regions)
    for image, region, nuclei in features.regions:
        parts.append(Memory.of(nuclei, Source.REGION, label_id=region.id))
        keys = sorted(channels.keys() & map(class_key, region.classes))
        regions += [CompleteRegion(region.id, image, channels[key], region.shape) for key in keys]
    memory = replace(Memory.joined(parts), regions=tuple(regions))

    fresh = features.tissue[~np.isin(features.tissue.image, list(not_resampled))]
    resampled = set(features.image_keys) - not_resampled
    return memory.with_tissue(Memory.of(fresh, Source.TISSUE), resampled).within_limits()


def _is_spoken_of(memory: Memory, features: LabelFeatures) -> NDArray[np.bool_]:
    """Whether each remembered nucleus has new labels, be they in agreement or in conflict."""
    return same_nucleus(memory, Located.joined([features.labelled, features.disputed])) >= 0


def _last_on_each_nucleus(labels: Memory, nuclei: Located) -> Memory:
    latest_first = same_nucleus(nuclei, nuclei)[::-1]
    _, rows = np.unique(latest_first, return_index=True)
    return labels[::-1][rows]


def without_renewed(model: Model, features: LabelFeatures) -> Model:
    """Before a change of network: less the remembered labels that `features` gives again.

    Another network may outline them differently, so only the present one can tell which they are.
    """
    placed = place_old_labels(model, features.labelled, points_of(features.labels))
    memory = placed.memory
    return replace(placed, memory=memory[~_is_spoken_of(memory, features)])
