"""Finding the label files that belong to images, and reading any of them."""

import csv
import logging
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from shapely.errors import ShapelyError

from napari_ending.core.exchange.annotations import Annotations
from napari_ending.core.exchange.imagescope import read_imagescope
from napari_ending.core.exchange.masks import read_mask
from napari_ending.core.exchange.point_table import read_point_table
from napari_ending.core.exchange.qupath import read_geojson
from napari_ending.core.images.paths import INSTANCES_SUFFIX, distinct_names, stem
from napari_ending.core.images.slide import Slide
from napari_ending.core.nuclei.labels import Label, Source, positions
from napari_ending.core.runtime.errors import EndingError

logger = logging.getLogger(__name__)

MAX_FILE_BYTES = 200_000_000

_MASK_SUFFIXES = (".png", ".tif", ".tiff")
READERS: dict[str, Callable[[Path, Slide], Annotations]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], read_point_table),
    **dict.fromkeys([".geojson", ".json"], read_geojson),
    ".xml": read_imagescope,
    **dict.fromkeys(_MASK_SUFFIXES, read_mask),
}
_MALFORMED = (
    *(AttributeError, IndexError, KeyError, RecursionError, SyntaxError, TypeError, ValueError),
    *(csv.Error, ShapelyError),
)


def label_files_for(images: Sequence[Path], folder: Path) -> list[list[Path]]:
    """For each image, its files in `folder`. A file that belongs to no image is reported."""
    if not folder.is_dir():
        raise EndingError(f"{folder} is not a folder.")
    owners = defaultdict(list)
    for index, (image, name) in enumerate(zip(images, distinct_names(list(images)), strict=True)):
        for key in {_fold(name), _fold(stem(image)), _fold(image.name)}:
            owners[key].append(index)
    themselves = {image.resolve() for image in images}
    files: list[list[Path]] = [[] for _ in images]
    strays = []
    for path in sorted(folder.iterdir()):
        suffix = path.suffix.lower()
        if (
            suffix not in READERS
            or path.name.startswith(".")
            or path.name.endswith(INSTANCES_SUFFIX)
        ):
            continue
        # A picture beside a slide is no mask unless its name has a class.
        if path.resolve() in themselves or (suffix in _MASK_SUFFIXES and "." not in stem(path)):
            continue
        matches = owners[_fold(Path(path.stem).stem if suffix in _MASK_SUFFIXES else path.stem)]
        if len(matches) > 1:
            raise EndingError(
                f"{path} could belong to {images[matches[0]]} or {images[matches[1]]}. "
                f"Name it {distinct_names(list(images))[matches[0]]}{path.suffix} for the first."
            )
        if matches:
            files[matches[0]].append(path)
        else:
            strays.append(path.name)
    if not any(files):
        raise EndingError(
            f"No file in {folder} is named after one of the images, as {stem(images[0])}.csv is."
        )
    if strays:
        logger.warning(f"{len(strays)} file(s) in {folder} match no image, such as {strays[0]}.")
    return files


def read_annotations(paths: Sequence[Path], slide: Slide) -> Annotations:
    """All that `paths` say about one slide. What is left out is reported."""
    pooled = Annotations()
    for path in paths:
        annotations = _read(path, slide)
        try:
            positions(slide, as_labels(annotations))
        except EndingError as error:
            raise EndingError(f"{path}: {error}") from error
        if annotations.skipped:
            logger.warning(f"{path.name}: skipped {annotations.describe_skipped()}.")
        if predicted := sum(mark.predicted for mark in annotations.marks):
            logger.warning(
                f"{path.name}: {predicted:,} classes are a model's predictions. "
                "They can teach, but are never scored as labels."
            )
        pooled.extend(annotations)
    return pooled


def as_labels(annotations: Annotations) -> list[Label]:
    return [
        Label(
            m.x, m.y, m.name, Source.PREDICTION if m.predicted else Source.IMPORT, outline=m.outline
        )
        for m in annotations.marks
    ]


def _read(path: Path, slide: Slide) -> Annotations:
    if path.suffix.lower() not in READERS:
        raise EndingError(f"{path} is not a label file ({', '.join(READERS)}).")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise EndingError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB for labels.")
    try:
        return READERS[path.suffix.lower()](path, slide)
    except UnicodeDecodeError as error:
        raise EndingError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or UTF-8.') from error
    except _MALFORMED as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise EndingError(f"{path} cannot be read as labels: {cause}.") from error


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
