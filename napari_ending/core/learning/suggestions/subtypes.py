"""Noticing that a new class is probably a kind of an old one."""

from collections import Counter

from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.candidates import Seen
from napari_ending.core.nuclei.channels import FIRST_CLASS
from napari_ending.core.nuclei.class_tree import is_kind_of
from napari_ending.core.nuclei.classes import channel_by_key, class_key

_FEWEST_LABELS = 5


def likely_parent(model: Model, name: str, labelled: Seen) -> str | None:
    """The class that most of the nuclei `labelled` as `name` would have without it, if any."""
    heads, names = model.heads, [c.name for c in model.channels]
    channel = channel_by_key(model.classes).get(class_key(name))
    if channel is not None:
        if channel in heads.first_channel:
            return None
        heads = heads.without_taught(channel)
    is_a_subtype = any(
        is_kind_of(name, other) for other in names if class_key(other) != class_key(name)
    )
    calls = heads.classify(labelled).channel
    if is_a_subtype or len(calls) < _FEWEST_LABELS:
        return None
    tops = Counter(model.tree.lineage(call)[0] for call in calls.tolist())
    ((parent, count),) = tops.most_common(1)
    is_another_class = parent >= FIRST_CLASS and parent != channel
    return names[parent] if is_another_class and count > len(calls) / 2 else None
