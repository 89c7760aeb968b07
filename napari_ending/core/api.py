"""Prediction, learning and review in one call each, for scripts and notebooks."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from napari_ending.core.counting.case_files import cases_of
from napari_ending.core.exchange.labelled_images import Clicks, read_labelled_images
from napari_ending.core.images.opening import ImageLike, open_slide
from napari_ending.core.images.verdict import UnusableImage
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.inference.prediction import stream_nuclei
from napari_ending.core.learning.deep import DEFAULT_MINUTES
from napari_ending.core.learning.deep.step import deep_step
from napari_ending.core.learning.outlines.step import teach_outlines
from napari_ending.core.learning.quick.label_features import describe_labels
from napari_ending.core.learning.quick.step import quick_step
from napari_ending.core.learning.quick.usable import require_usable
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.review.assessment import assess
from napari_ending.core.review.changes import Comparison
from napari_ending.core.review.report import write_report
from napari_ending.core.review.transitions import count_transitions
from napari_ending.core.runtime.devices import Device
from napari_ending.core.runtime.files import check_writable
from napari_ending.core.runtime.progress import Progress, silent

logger = logging.getLogger(__name__)


def predict(
    model: Model,
    image: ImageLike,
    *,
    mpp: float | None = None,
    force_mpp: float | None = None,
    include_unusable: bool = False,
    device: str | Device = "auto",
    progress: Progress = silent,
) -> Nuclei:
    """Find and classify the nuclei of one image. The result's `verdict` says how far to trust it.

    Args:
        model: From `load_model`, `learn` or `train`.
        image: A file, or a (rows, columns, RGB) array.
        mpp: The pixel size in µm of an image that records none.
        force_mpp: A pixel size in µm that overrides the file's own.
        include_unusable: Give the nuclei of an unusable image, rather than raise `UnusableImage`.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        progress: Called with a description and a fraction. Raise `Cancelled` in it to stop.

    Example:
        >>> nuclei = predict(load_model(), "tile.png", mpp=0.25)
        >>> nuclei.counts["epithelial"]
    """
    slide = open_slide(image, mpp, force_mpp)
    with detecting(model.network, device) as detector:

        def find(insisted: bool) -> Nuclei:
            cached_slide = CachedSlide(slide, keeps=False, insisted=insisted)
            stream = stream_nuclei(detector, model, cached_slide, progress=progress)
            return replace(Nuclei.joined(list(stream)), verdict=stream.verdict)

        nuclei = find(insisted=False)
        if nuclei.verdict.is_unusable:
            if not include_unusable:
                raise UnusableImage(slide.name, nuclei.verdict)
            nuclei = find(insisted=True)
    if nuclei.verdict.reason:
        logger.warning(f"{slide.name} is {nuclei.verdict}.")
    return nuclei


def learn(
    model: Model,
    images: ImageLike | Sequence[str | Path],
    labels: str | Path | Clicks,
    *,
    deep: bool = False,
    minutes: float = DEFAULT_MINUTES,
    fully_labelled: bool = False,
    include_unusable: bool = False,
    mpp: float | None = None,
    force_mpp: float | None = None,
    device: str | Device = "auto",
    progress: Progress = silent,
) -> Model:
    """A new model that has also learnt `labels`. A class that `model` lacks is added.

    Args:
        model: The model to start from, which is not changed.
        images: A file, a folder, a list of those, or one (rows, columns, RGB) array.
        labels: A folder of label files named after the images. For one image it can also be a
            label file, or `(x, y, class)` clicks in full-resolution pixels.
        deep: Train the whole network, to find objects that it misses.
        minutes: Roughly how long a deep step takes on a CPU. It chooses the number of updates.
        fully_labelled: In each image with labels, every nucleus of a class being taught has one.
        include_unusable: Learn the labels of an unusable image, rather than raise `UnusableImage`.
        mpp: The pixel size in µm of an image that records none.
        force_mpp: A pixel size in µm that overrides the file's own.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        progress: Called with a description and a fraction. Raise `Cancelled` in it to stop.

    Example:
        >>> clicks = [(412.5, 310.0, "inflammatory: neutrophil"), (96.0, 722.5, "stromal")]
        >>> taught = learn(load_model(), "tile.png", clicks, mpp=0.25)
    """
    labelled_images = read_labelled_images(
        images,
        labels,
        mpp,
        progress,
        fully_labelled,
        model.base_classes,
        force_mpp,
        known_classes=model.class_names,
    )
    with detecting(model.network, device) as detector:
        if not include_unusable:
            require_usable(detector, labelled_images, progress)
        if deep:
            return deep_step(detector, model, labelled_images, minutes=minutes, progress=progress)
        features = describe_labels(detector, labelled_images, progress).checked()
        taught = quick_step(model, features, progress=progress)
        return teach_outlines(detector, taught, labelled_images, progress)


def review(
    before: Model,
    after: Model,
    images: ImageLike | Sequence[str | Path],
    folder: str | Path,
    *,
    labels: str | Path | Clicks | None = None,
    fully_labelled: bool = False,
    cases: str | Path | None = None,
    pictures: bool = True,
    include_unusable: bool = False,
    mpp: float | None = None,
    force_mpp: float | None = None,
    device: str | Device = "auto",
    progress: Progress = silent,
) -> Path:
    """Compare two models, write the report in `folder`, and return the path of its page.

    Args:
        before: The earlier model.
        after: The later model.
        images: As for `learn`.
        folder: Where `report.html` and `report.json` go.
        labels: As for `learn`. With them, the report also scores both models on those nuclei.
        fully_labelled: In each image with labels, every nucleus of every labelled class has one.
            Without that, or fully labelled regions, precision and F1 are not measured.
        cases: A table of image and case, so that a case's labels are held out together.
        pictures: Whether the page may hold pictures of tissue.
        include_unusable: Count and score unusable images too, rather than leave them out.
        mpp: The pixel size in µm of an image that records none.
        force_mpp: A pixel size in µm that overrides the file's own.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        progress: Called with a description and a fraction. Raise `Cancelled` in it to stop.

    Example:
        >>> review(load_model(), taught, "tiles", "review", mpp=0.25)
    """
    comparison = Comparison(before, after)
    check_writable(Path(folder))
    labelled_images = read_labelled_images(
        images,
        labels,
        mpp,
        progress,
        base_classes=after.base_classes,
        force_mpp=force_mpp,
        known_classes=[*before.class_names, *after.class_names],
    )
    if fully_labelled:
        names = {label.name for image in labelled_images for label in image.labels}
        labelled_images = [one.completed(names) if one.labels else one for one in labelled_images]
    paths = [image.slide.path or Path(image.slide.name) for image in labelled_images]
    case_names = [case.name for case in cases_of(paths, Path(cases))] if cases else []
    with detecting(after.network, device) as detector:
        assessment = assess(
            detector,
            comparison,
            labelled_images,
            progress=progress,
            cases=case_names,
            include_unusable=include_unusable,
        )
        # A whole slide's prototypes would not fit in memory, and the rest are needed only once.
        cached_slides = [
            replace(labelled_image.cached_slide, keeps=False) for labelled_image in labelled_images
        ]
        transitions = count_transitions(
            detector,
            comparison,
            cached_slides,
            include_unusable=include_unusable,
            progress=progress,
        )
    for slide, verdict in transitions.unusable.items():
        logger.warning(f"{slide.name} was left out: {verdict.reason}.")
    return write_report(Path(folder), transitions, assessment, pictures=pictures)
