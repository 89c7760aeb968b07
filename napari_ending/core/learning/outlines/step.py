"""Teaching each class that has drawn outlines a mask head of its own."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.inference.detector import Detector
from napari_ending.core.learning.outlines.examples import DrawnLabel, examples_for
from napari_ending.core.learning.quick.label_features import without_conflicts
from napari_ending.core.learning.training import chance
from napari_ending.core.learning.training.mask_training import train_mask_head
from napari_ending.core.model.class_masks import ClassMask, MaskRecord
from napari_ending.core.model.file import load_model
from napari_ending.core.model.model import Model
from napari_ending.core.network.mask_head import MaskHead
from napari_ending.core.nuclei.channels import FIRST_CLASS
from napari_ending.core.nuclei.labels import by_people
from napari_ending.core.runtime.digests import digest_of
from napari_ending.core.runtime.progress import Progress, part, silent

FEWEST_OUTLINES = 5

_UPDATES = 400
"""The classes of one step share these."""
_LEAST_UPDATES = 100
_RATE = 2e-3


def teach_outlines(
    detector: Detector, model: Model, images: Sequence[LabelledImage], progress: Progress = silent
) -> Model:
    """`model`, which has the labels' classes, with a head for each whose outlines are new."""
    drawn = defaultdict[int, list[DrawnLabel]](list)
    outlined = [image for image in images if any(label.outline for label in image.labels)]
    for image in without_conflicts(detector, outlined, warn=False):
        for label in by_people([label for label in image.labels if label.outline]):
            drawn[model.channel_of(label.name)].append(DrawnLabel(image, label))
    masks = {mask.record.channel: mask for mask in model.class_masks}
    due = []
    for channel, labels in sorted(drawn.items()):
        labels.sort(key=lambda one: one.place)
        digest = _digest(model, labels)
        is_new = channel not in masks or masks[channel].record.digest != digest
        if is_new and channel >= FIRST_CLASS and len(labels) >= FEWEST_OUTLINES:
            due.append((channel, labels, digest))
    for index, (channel, labels, digest) in enumerate(due):
        keys = {one.image.slide.key for one in labels}
        with chance.seeded(0):
            examples = examples_for(detector, model, channel, labels)
            head = copy.deepcopy(_starting_head(model, masks.get(channel), keys))
            updates = max(_UPDATES // len(due), _LEAST_UPDATES)
            share = part(progress, index, len(due))
            train_mask_head(head, *examples[:3], updates, _RATE, share)
        record = MaskRecord(
            channel=channel,
            least_radius_px=examples.least_radius_px,
            digest=digest,
            label_ids=tuple(sorted({one.label.id for one in labels} - {0})),
            images=tuple(sorted(keys)),
        )
        masks[channel] = ClassMask(record, head)
    return replace(model, class_masks=tuple(masks[c] for c in sorted(masks))) if due else model


def _digest(model: Model, labels: Sequence[DrawnLabel]) -> str:
    """The network counts too, since the head learns to redraw that network's outlines."""
    shapes = (f"{one.image.slide.key} {one.image.slide.mpp} {one.shape.wkb_hex}" for one in labels)
    return digest_of([model.network.fingerprint, *shapes])


def _starting_head(model: Model, earlier: ClassMask | None, images: set[int]) -> MaskHead:
    """The class's own, only if that knows outlines which cannot be taught again."""
    if earlier and images.isdisjoint(earlier.record.images):
        return earlier.head
    head = model.network.mask_head or load_model().network.mask_head
    assert head, "the bundled network has one"
    return head
