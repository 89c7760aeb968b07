"""The deep step: train the whole network, fuse it with the last, and refit the heads."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.images import samples
from napari_ending.core.images.opening import open_slide
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import Detector
from napari_ending.core.learning.deep import DEFAULT_MINUTES
from napari_ending.core.learning.deep.batches import Batches
from napari_ending.core.learning.deep.carry_over import carry_over
from napari_ending.core.learning.deep.method import Method
from napari_ending.core.learning.deep.patches import read_patches
from napari_ending.core.learning.deep.plans import Planner
from napari_ending.core.learning.deep.student import Student
from napari_ending.core.learning.deep.teacher import Teacher
from napari_ending.core.learning.quick.label_features import describe_labels
from napari_ending.core.learning.quick.step import quick_step
from napari_ending.core.model.migrations import place_old_labels
from napari_ending.core.model.model import Model, Step
from napari_ending.core.nuclei.classes import NucleusClass
from napari_ending.core.nuclei.labels import points_of
from napari_ending.core.nuclei.places import Places, same_nucleus
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.plurals import counted
from napari_ending.core.runtime.progress import Progress, silent

logger = logging.getLogger(__name__)

_BEFORE_FUSION = 0.75
_CLASSIFIER_BATCHES = 6
_LEAST_UPDATES = 4
_LEAST_TRAINING = 0.5
"""Training has this share of the budget, however long the tissue took to read."""

Watcher = Callable[[float, float], None]
"""Called after each update with the fraction of training that is done, and the loss."""


def deep_step(
    detector: Detector,
    model: Model,
    labelled_images: Sequence[LabelledImage],
    *,
    minutes: float = DEFAULT_MINUTES,
    new_classes: Sequence[NucleusClass] = (),
    method: Method = Method(),  # noqa: B008
    progress: Progress = silent,
    watch: Watcher = lambda done, loss: None,
) -> Model:
    """A model with a network of its own, which has also learnt the labels' outlines."""
    if not minutes > 0:
        raise EndingError("A deep step needs a time budget of more than 0 minutes.")
    began = time.monotonic()
    # The user's images may hold no nucleus of an old class, and what is never seen is forgotten.
    reference = (CachedSlide(open_slide(path)) for path in (samples.NEST, samples.STROMA))
    labelled_images = [
        *labelled_images,
        *(LabelledImage(cached_slide, []) for cached_slide in reference),
    ]
    label_features = describe_labels(detector, labelled_images, progress, warn=False).checked()
    teacher = Teacher(model, label_features)
    patches = read_patches(detector, teacher, labelled_images, label_features, progress)
    # Reading the tissue again with the new network takes as long as it did with the old.
    seconds = max(60 * minutes - 2.5 * (time.monotonic() - began), 60 * minutes * _LEAST_TRAINING)

    with detector.device.in_use(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(method.seed)
        mpp = model.network.config.mpp
        student = Student(
            model.network, teacher.is_new, Batches(patches, mpp), method, detector.device
        )
        updates = _train(
            student, Planner(patches, mpp, method.seed), method, seconds, progress, watch
        )
        network, share = student.network.freeze(), student.awareness.share_relabelled
        del student
    logger.info("Future-class awareness relabelled %.4f of the background.", share)

    with detector.sibling(network) as after:
        placed = place_old_labels(model, label_features.labelled, points_of(label_features.labels))
        carried = carry_over(placed, teacher, detector, after, patches, progress)
        described = describe_labels(after, labelled_images, progress)
    # The new network may outline them differently, so the old one says which labels are the same.
    is_renewed = same_nucleus(placed.memory, label_features.labelled) >= 0
    carried = replace(carried, memory=carried.memory[~is_renewed])
    taught = quick_step(carried, described, new_classes=new_classes)
    added = ", ".join(taught.class_names[len(model.classes) :])
    summary = f"Deep step{f' that added {added}' if added else ''}"
    counts = f"{counted(len(label_features.labels), 'label')}, {updates:,} updates"
    trained_on = Places(described.labelled.image, described.labelled.xy)
    return model.after(
        Step(kind="deep step", summary=f"{summary} ({counts})"),
        network=network,
        heads=taught.heads,
        classes=taught.classes,
        reference=taught.reference,
        memory=taught.memory,
        deep_trained=Places.joined([model.deep_trained, trained_on]),
    )


def _train(
    student: Student,
    planner: Planner,
    method: Method,
    seconds: float,
    progress: Progress,
    watch: Watcher,
) -> int:
    """Returns the number of updates that there was time for."""
    began, updates = time.monotonic(), 0

    def run(first: float, last: float, activity: str) -> None:
        nonlocal updates
        while True:
            spent = min((time.monotonic() - began) / seconds, updates / _LEAST_UPDATES)
            done = max((updates + 0.5) / method.updates, spent)
            if done >= last:
                return
            phase = max(done - first, 0) / (last - first)
            loss = student.update(planner.plan(method.batch), phase)
            updates += 1
            watch(done, loss)
            progress(f"{activity}, loss {loss:.2f}", done)

    student.start_classifier([planner.plan(method.batch) for _ in range(_CLASSIFIER_BATCHES)])
    run(0, _BEFORE_FUSION, "Training the network")
    student.fuse()
    run(_BEFORE_FUSION, 1, "Refining the outlines")
    return updates
