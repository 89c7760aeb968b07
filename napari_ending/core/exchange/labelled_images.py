"""Pairing images with their labels, however a caller gives the two."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import shapely

from napari_ending.core.exchange.alignment import check_alignment
from napari_ending.core.exchange.label_files import as_labels, label_files_for, read_annotations
from napari_ending.core.images import samples
from napari_ending.core.images.opening import ImageLike, open_slide
from napari_ending.core.images.paths import find_images
from napari_ending.core.images.slide import Slide
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.nuclei.classes import class_key
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.nuclei.regions import FULLY_LABELLED, Region
from napari_ending.core.nuclei.spelling import check_spelling
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress, silent, track

logger = logging.getLogger(__name__)

Clicks = Iterable[tuple[float, float, str]]


class LabelledImage(NamedTuple):
    """An image with what people have said of it, which may be nothing."""

    cached_slide: CachedSlide
    labels: Sequence[Label]
    fully_labelled: Sequence[Region] = ()

    @property
    def slide(self) -> Slide:
        return self.cached_slide.slide

    def completed(self, names: Iterable[str] = ()) -> LabelledImage:
        """The same, with the whole image marked as fully labelled for these classes."""
        whole = Region(FULLY_LABELLED, shapely.box(0, 0, *self.slide.size), frozenset(names))
        return self._replace(fully_labelled=[*self.fully_labelled, whole])

    def regions_complete_for(self, names: Iterable[str]) -> list[Region]:
        """The fully labelled regions that speak for every one of these classes."""
        keys = set(map(class_key, names))
        return [r for r in self.fully_labelled if keys <= set(map(class_key, r.classes))]


def sample_tissue() -> list[LabelledImage]:
    """The bundled sample tiles, with no labels."""
    paths = (samples.NEST, samples.STROMA)
    return [LabelledImage(CachedSlide(open_slide(path)), []) for path in paths]


def read_labelled_images(
    images: ImageLike | Sequence[str | Path],
    labels: str | Path | Clicks | None,
    mpp: float | None,
    progress: Progress = silent,
    fully_labelled: bool = False,
    base_classes: Sequence[str] = (),
    force_mpp: float | None = None,
    known_classes: Sequence[str] = (),
) -> list[LabelledImage]:
    """With `fully_labelled`, each image that has labels is complete for the taught classes.

    A new class name that looks like one of `known_classes` or `base_classes` is refused.
    """
    paths = [images] if isinstance(images, str | Path) else images
    sources: list[ImageLike] = (
        [*find_images(paths)] if isinstance(paths, list | tuple) else [images]
    )
    if labels is None or isinstance(labels, str | Path):
        pairs = list(zip(sources, _label_files(sources, labels), strict=True))
        read = [
            _read(open_slide(source, mpp, force_mpp), files)
            for source, files in track(pairs, "Reading labels", progress)
        ]
    else:
        clicks = [Label(float(x), float(y), str(name)) for x, y, name in labels]
        read = [LabelledImage(CachedSlide(open_slide(_only(sources), mpp, force_mpp)), clicks)]

    # Files that have too few labels to be judged alone may all share one mistake.
    origin = str(labels) if isinstance(labels, str | Path) else "The clicks"
    if len(read) > 1 or not isinstance(labels, str | Path):
        check_alignment({image.slide: image.labels for image in read}, origin)
    names = [label.name for image in read for label in image.labels]
    check_spelling(names, [*base_classes, *known_classes])
    result = []
    for image in read:
        if fully_labelled and image.labels:
            image = image.completed()
        regions = [
            region.or_complete_for(set(names), base_classes) for region in image.fully_labelled
        ]
        result.append(image._replace(fully_labelled=[r for r in regions if r.classes]))
    return result


def _label_files(sources: list[ImageLike], labels: str | Path | None) -> list[list[Path]]:
    if labels is None:
        return [[] for _ in sources]
    if Path(labels).is_file():
        _only(sources)
        return [[Path(labels)]]
    paths = [source for source in sources if isinstance(source, Path)]
    if not paths:
        raise EndingError(f"{labels} is not a label file.")
    return label_files_for(paths, Path(labels))


def _only(sources: list[ImageLike]) -> ImageLike:
    if len(sources) > 1:
        raise EndingError("Several images need a folder of label files, named after them.")
    return sources[0]


def _read(slide: Slide, files: list[Path]) -> LabelledImage:
    annotations = read_annotations(files, slide)
    complete = [region for region in annotations.regions if region.is_fully_labelled]
    if count := len(annotations.regions) - len(complete):
        logger.warning(f"{slide.name}: skipped {count} outline(s) too wide for a nucleus.")
    return LabelledImage(CachedSlide(slide), as_labels(annotations), complete)
