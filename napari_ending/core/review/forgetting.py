"""What each old class lost, on the reference nuclei that no head is fitted to.

It needs none of the user's labels, so it is measured after every step. A nucleus that goes to a
subtype of its class is not lost.
"""

from collections import Counter

import numpy as np
from pydantic import BaseModel

from napari_ending.core.learning.suggestions.subtypes import likely_parent
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.channels import FIRST_CLASS
from napari_ending.core.nuclei.class_tree import SEPARATOR
from napari_ending.core.nuclei.classes import channel_by_key, class_key
from napari_ending.core.review.changes import Comparison

_TOO_MUCH = 0.05
"""A class that takes this share of another's nuclei is named."""
_FEWEST = 20
"""A taught class with fewer reference nuclei is not measured."""


class Loss(BaseModel):
    """One old class's reference nuclei, and the classes that now have some of them."""

    name: str
    nuclei: int
    """Those that the earlier model gave this class: for a base class, only the right ones."""
    taken_by: dict[str, int]

    @property
    def share(self) -> float | None:
        return sum(self.taken_by.values()) / self.nuclei if self.nuclei >= _FEWEST else None


class Forgetting(BaseModel):
    """The losses of a comparison, and what to tell the user about them."""

    losses: list[Loss]
    summary: str
    warnings: list[str]


def measure_forgetting(comparison: Comparison) -> Forgetting:
    before, after = comparison.before, comparison.after
    if not np.array_equal(before.reference.base_class, after.reference.base_class):
        summary = "The two models have different reference nuclei, so those cannot show forgetting."
        return Forgetting(losses=[], summary=summary, warnings=[])
    losses = _losses(comparison)
    shares = [
        f"{loss.name} {'not measured' if loss.share is None else f'{loss.share:.1%}'}"
        for loss in losses
    ]
    summary = f"Lost on reference tissue: {', '.join(shares)}."
    if before.network.fingerprint != after.network.fingerprint:
        summary += " That tests the heads. A deep step checks its network on held-out tissue."
    warnings = [
        _warning(after, loss, taker)
        for loss in losses
        for taker, count in loss.taken_by.items()
        if loss.share is not None and count >= _TOO_MUCH * loss.nuclei
    ]
    return Forgetting(losses=losses, summary=summary, warnings=warnings)


def _losses(comparison: Comparison) -> list[Loss]:
    before, after, kind_of = comparison.before, comparison.after, comparison.tree.kind_of
    old, new = (model.reference[model.reference.held_out] for model in (before, after))
    was = comparison.from_before[before.heads.classify(old).channel]
    now = after.heads.classify(new).channel
    base_channels = comparison.from_before[before.heads.first_channel.numpy()]
    truth = base_channels[old.base_class]
    losses = []
    for channel in comparison.tree.in_order()[FIRST_CLASS:]:
        if not comparison.is_added[channel]:
            own = kind_of[was, channel]
            if channel in base_channels:
                own &= truth == channel
            takers = Counter(now[own & ~kind_of[now, channel]].tolist())
            taken_by = {comparison.channels[c].name: count for c, count in takers.most_common()}
            losses.append(
                Loss(name=comparison.name(channel), nuclei=int(own.sum()), taken_by=taken_by)
            )
    return losses


def _warning(after: Model, loss: Loss, taker: str) -> str:
    share = loss.taken_by[taker] / loss.nuclei
    fact = f'"{taker}" takes {share:.0%} of the reference nuclei of "{loss.name}".'
    labelled = after.memory.labelled
    own = labelled[labelled.channel == channel_by_key(after.classes).get(class_key(taker))]
    if likely_parent(after, taker, own) == loss.name:
        return f'{fact} If it is a kind of that class, name it "{loss.name}{SEPARATOR}{taker}".'
    return f'{fact} If it should not, label some of those in your tissue as "{loss.name}".'
