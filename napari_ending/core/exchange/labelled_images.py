"""Pairing images with their labels, however a caller gives the two."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_ending.core.exchange.label_files import as_labels, label_files_for, read_annotations
from napari_ending.core.images.opening import ImageLike, open_slide
from napari_ending.core.images.paths import find_images
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.nuclei.outlines import Floats
from napari_ending.core.nuclei.regions import FULLY_LABELLED, Region, in_any
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress, silent, track

logger = logging.getLogger(__name__)

Clicks = Iterable[tuple[float, float, str]]


class LabelledImage(NamedTuple):
    cached_slide: CachedSlide
    labels: Sequence[Label]
    fully_labelled: Sequence[Region] = ()

    def completed(self) -> "LabelledImage":
        """The same, with the whole image marked as fully labelled."""
        whole = shapely.box(0, 0, *self.cached_slide.slide.size)
        return self._replace(fully_labelled=[Region(FULLY_LABELLED, whole)])

    def is_fully_labelled(self, xy: Floats) -> NDArray[np.bool_]:
        return in_any(self.fully_labelled, xy)


def read_labelled_images(
    images: ImageLike | Sequence[str | Path],
    labels: str | Path | Clicks | None,
    mpp: float | None,
    progress: Progress = silent,
) -> list[LabelledImage]:
    paths = [images] if isinstance(images, str | Path) else images
    if isinstance(paths, list | tuple):
        sources: list[ImageLike] = [*find_images(paths)]
    else:
        sources = [images]
    if labels is None:
        files: list[list[Path]] = [[] for _ in sources]
    elif isinstance(labels, str | Path) and not Path(labels).is_file():
        if not all(isinstance(source, Path) for source in sources):
            raise EndingError(f"{labels} is not a label file.")
        files = label_files_for(list(map(Path, sources)), Path(labels))  # type: ignore[arg-type]
    elif len(sources) > 1:
        raise EndingError("Several images need a folder of label files, named after them.")
    elif isinstance(labels, str | Path):
        files = [[Path(labels)]]
    else:
        clicks = [Label(float(x), float(y), str(name)) for x, y, name in labels]
        return [LabelledImage(CachedSlide(open_slide(sources[0], mpp)), clicks)]

    labelled_images = []
    for source, own in track(list(zip(sources, files, strict=True)), "Reading labels", progress):
        slide = open_slide(source, mpp)
        annotations = read_annotations(own, slide)
        complete = [region for region in annotations.regions if region.is_fully_labelled]
        if count := len(annotations.regions) - len(complete):
            logger.warning(f"{slide.name}: skipped {count} outline(s) too wide for a nucleus.")
        labelled_images.append(LabelledImage(CachedSlide(slide), as_labels(annotations), complete))
    return labelled_images
