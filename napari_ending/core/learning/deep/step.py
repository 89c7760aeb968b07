"""The deep step: train the whole network, fuse it with the last, refit the heads, and check it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from napari_ending.core.exchange.labelled_images import LabelledImage, sample_tissue
from napari_ending.core.inference.detector import Detector
from napari_ending.core.learning.deep import DEFAULT_MINUTES, MOST_MINUTES, UPDATES_PER_MINUTE
from napari_ending.core.learning.deep.batches import Batches
from napari_ending.core.learning.deep.carry_over import carry_over
from napari_ending.core.learning.deep.harm import Declined, measure_harm
from napari_ending.core.learning.deep.method import Method
from napari_ending.core.learning.deep.patches import Patch, read_patches
from napari_ending.core.learning.deep.places import choose_places
from napari_ending.core.learning.deep.plans import Planner
from napari_ending.core.learning.deep.student import Student
from napari_ending.core.learning.deep.teacher import Teacher
from napari_ending.core.learning.outlines.step import teach_outlines
from napari_ending.core.learning.quick.label_features import (
    LabelFeatures,
    describe_labels,
    without_conflicts,
)
from napari_ending.core.learning.quick.remembering import without_renewed
from napari_ending.core.learning.quick.step import quick_step
from napari_ending.core.learning.training import chance
from napari_ending.core.model.class_edits import set_sensitivity
from napari_ending.core.model.model import Model, Step
from napari_ending.core.nuclei.classes import NucleusClass
from napari_ending.core.nuclei.places import Places
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.plurals import counted
from napari_ending.core.runtime.progress import Progress, silent

logger = logging.getLogger(__name__)

_BEFORE_FUSION = 0.75
_CLASSIFIER_BATCHES = 6
_LEAST_UPDATES = 4
_SHARES = (1.0, 0.85, 0.7, 0.5, 0.25)
"""Of the trained network's change. Each is tried only if the last harmed an old class."""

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
    """A model with a network of its own, which has also learnt to find what the labels mark.

    Raises:
        Declined: If even a little of the trained network's change harms an old class.
    """
    if not 0 < minutes <= MOST_MINUTES:
        raise EndingError(f"A deep step needs more than 0 minutes, and {MOST_MINUTES:g} at most.")
    updates = method.updates or max(round(minutes * UPDATES_PER_MINUTE), _LEAST_UPDATES)
    # The user's images may hold no nucleus of an old class, and what is never seen is forgotten.
    samples = sample_tissue()
    features = describe_labels(detector, [*labelled_images, *samples], progress, warn=False)
    features.checked()
    labelled_images = without_conflicts(detector, labelled_images)
    images = [*labelled_images, *samples]
    # The user's sensitivities go back on at the end. Distilled, they would count twice.
    as_fitted = set_sensitivity(model, dict.fromkeys(model.class_names, 0))
    teacher = Teacher(as_fitted, features)
    places, held_out = choose_places(detector, images, len(labelled_images), progress)
    patches = read_patches(detector, teacher, images, features, places, held_out, progress)
    student = _train(detector, teacher, patches, method, updates, progress, watch)

    earlier = without_renewed(as_fitted, features)
    tissues = {"your tissue": labelled_images, "the sample tissue": samples}
    for share in _SHARES:
        with detector.sibling(student.pulled_back(share)) as after:
            carried = carry_over(earlier, teacher, detector, after, patches, held_out, progress)
            described = describe_labels(after, images, progress)
            tissue = described.tissue
            described = replace(described, tissue=tissue[~held_out.holds(tissue.image, tissue.xy)])
            taught = quick_step(carried, described, new_classes=new_classes)
            harms = measure_harm(teacher, taught, (detector, after), tissues, held_out)
            logger.info("With %.0f%% of the change: %s", 100 * share, harms)
            if harms and harms[0].loss > method.most_harm:
                continue
            taught = teach_outlines(after, taught, labelled_images, progress)
        trained_on = Places(described.labelled.image, described.labelled.xy)
        summary = _summary(taught.class_names[len(model.classes) :], features, updates, share)
        return replace(
            taught,
            heads=taught.heads.as_sensitive_as(model.heads),
            lineage=model.after(Step(kind="deep step", summary=summary)).lineage,
            deep_trained=Places.joined([model.deep_trained, trained_on]),
        )
    raise Declined.because_of(harms[0])


def _train(
    detector: Detector,
    teacher: Teacher,
    patches: Sequence[Patch],
    method: Method,
    updates: int,
    progress: Progress,
    watch: Watcher,
) -> Student:
    device, mpp = detector.device, detector.network.config.mpp
    before_fusion = round(_BEFORE_FUSION * updates)

    def run(phase: range, activity: str) -> None:
        for update in phase:
            within = (update - phase.start + 0.5) / len(phase)
            loss = student.update(planner.plan(method.batch), within)
            watch((update + 0.5) / updates, loss)
            progress(f"{activity}, loss {loss:.2f}", (update + 0.5) / updates)

    with device.in_use(), device.repeatable(), chance.seeded(method.seed):
        planner = Planner(patches, mpp, method.seed)
        student = Student(detector.network, teacher.is_new, Batches(patches, mpp), method, device)
        student.start_classifier([planner.plan(method.batch) for _ in range(_CLASSIFIER_BATCHES)])
        run(range(before_fusion), "Training the network")
        student.fuse()
        run(range(before_fusion, updates), "Refining the network")
        student.finish()
    relabelled = student.awareness.share_relabelled
    logger.info("Future-class awareness relabelled %.4f of the background.", relabelled)
    return student


def _summary(added: list[str], features: LabelFeatures, updates: int, share: float) -> str:
    action = f"Deep step that added {', '.join(added)}" if added else "Deep step"
    facts = [counted(len(features.labels), "label"), f"{updates:,} updates"]
    if share < 1:
        facts.append(f"pulled back to {share:.0%} to spare old classes")
    return f"{action} ({', '.join(facts)})"
