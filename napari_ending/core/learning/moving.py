"""Moving a model from an earlier bundled network to the present one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from napari_ending.core.exchange.labelled_images import LabelledImage, sample_tissue
from napari_ending.core.inference.detector import Detector
from napari_ending.core.learning.outlines.step import teach_outlines
from napari_ending.core.learning.quick.label_features import describe_labels
from napari_ending.core.learning.quick.remembering import without_renewed
from napari_ending.core.learning.quick.step import quick_step
from napari_ending.core.learning.training.prototype_map import fit_map, mapped, outlined_alike
from napari_ending.core.model.file import load_model
from napari_ending.core.model.heads import Heads
from napari_ending.core.model.model import Model, Step
from napari_ending.core.nuclei.classes import NucleusClass
from napari_ending.core.nuclei.places import Places
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress, silent


def can_move(model: Model) -> bool:
    """Whether it comes from a network that the bundled one was trained on from."""
    own, latest = _base_trainings(model), _base_trainings(load_model())
    return 0 < len(own) < len(latest) and own == latest[: len(own)]


def move_to_bundled_network(
    detector: Detector,
    model: Model,
    images: Sequence[LabelledImage],
    new_classes: Sequence[NucleusClass] = (),
    progress: Progress = silent,
) -> Model:
    """`model`'s classes and labels on the bundled network. What deep steps taught is left behind.

    Labels on `images` are read again. Any others that it remembers are carried by a linear map.
    """
    if not can_move(model):
        raise EndingError("This model is not on an earlier version of the bundled network.")
    bundled = load_model()
    labelled = describe_labels(detector, images, progress, with_tissue=False, warn=False)
    with detector.sibling(bundled.network) as after:
        moved = replace(
            model,
            network=bundled.network,
            heads=Heads.untaught(
                bundled.heads.first, model.heads.first_channel, len(model.channels)
            ).as_sensitive_as(model.heads),
            reference=bundled.reference,
            memory=mapped(without_renewed(model, labelled).memory, _map(detector, after)),
            deep_trained=Places.none(),
        )
        if labelled.labels or moved.memory.is_label.any():
            features = describe_labels(after, images, progress)
            moved = quick_step(moved, features, new_classes=new_classes, progress=progress)
            moved = teach_outlines(after, moved, images, progress)
    trainings = _base_trainings(bundled)[len(_base_trainings(model)) :]
    step = model.after(Step(kind="quick step", summary="Moved to the new network")).lineage[-1]
    return replace(moved, lineage=(*model.lineage, *trainings, step))


def _base_trainings(model: Model) -> list[Step]:
    return [step for step in model.lineage if step.kind == "step 1"]


def _map(before: Detector, after: Detector) -> Tensor:
    pairs = []
    for image in sample_tissue():
        tiles = (detector.detect(image.cached_slide) for detector in (before, after))
        for (_, old), (_, new) in zip(*tiles, strict=True):
            in_old, in_new = outlined_alike(old, new)
            pairs.append((old.prototypes[in_old], new.prototypes[in_new]))
    return fit_map(*map(np.concatenate, zip(*pairs, strict=True)))
