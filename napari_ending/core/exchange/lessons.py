"""Pairing images with their labels, however a caller gives the two."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from napari_ending.core.errors import EndingError
from napari_ending.core.exchange.label_files import as_labels, label_files_for, read_annotations
from napari_ending.core.images.opening import ImageLike, open_slide
from napari_ending.core.images.paths import find_images
from napari_ending.core.labels import Label
from napari_ending.core.learning.evidence import Lesson
from napari_ending.core.progress import Progress, silent, track
from napari_ending.core.scanner import Specimen

logger = logging.getLogger(__name__)

Clicks = Iterable[tuple[float, float, str]]


def read_lessons(
    images: ImageLike | Sequence[str | Path],
    labels: str | Path | Clicks | None,
    mpp: float | None,
    progress: Progress = silent,
) -> list[Lesson]:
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
        return [Lesson(Specimen(open_slide(sources[0], mpp)), clicks)]

    lessons = []
    for source, own in track(list(zip(sources, files, strict=True)), "Reading labels", progress):
        slide = open_slide(source, mpp)
        annotations = read_annotations(own, slide)
        complete = [region for region in annotations.regions if region.is_fully_labelled]
        if count := len(annotations.regions) - len(complete):
            logger.warning(f"{slide.name}: skipped {count} outline(s) too wide for a nucleus.")
        lessons.append(Lesson(Specimen(slide), as_labels(annotations), complete))
    return lessons
