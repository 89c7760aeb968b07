"""Reading label and region files of any format. What cannot be read is refused by its name."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import shapely

from napari_ending.core.exchange.alignment import check_alignment
from napari_ending.core.exchange.annotations import NO_CLASS, Annotations
from napari_ending.core.exchange.class_masks import MASK_SUFFIXES, read_mask
from napari_ending.core.exchange.geojson import read_geojson
from napari_ending.core.exchange.imagescope import read_imagescope
from napari_ending.core.exchange.instance_edits import read_instances
from napari_ending.core.exchange.label_folder import files_by_image
from napari_ending.core.exchange.point_table import read_point_table
from napari_ending.core.exchange.spreadsheet import TABLE_SUFFIXES
from napari_ending.core.images.paths import INSTANCES_SUFFIX
from napari_ending.core.images.slide import Slide
from napari_ending.core.nuclei.labels import Label, Source
from napari_ending.core.nuclei.regions import Region, to_count
from napari_ending.core.runtime.errors import EndingError

logger = logging.getLogger(__name__)

REGION_READERS: dict[str, Callable[..., Annotations]] = {
    **dict.fromkeys([".geojson", ".json", ".geojson.gz", ".json.gz", ".zip"], read_geojson),
    ".xml": read_imagescope,
}
READERS: dict[str, Callable[..., Annotations]] = {
    **dict.fromkeys([*TABLE_SUFFIXES, ".csv.gz", ".tsv.gz"], read_point_table),
    **REGION_READERS,
    **dict.fromkeys(MASK_SUFFIXES, read_mask),
    INSTANCES_SUFFIX: read_instances,
}
_MALFORMED = (
    *(AttributeError, IndexError, KeyError, OverflowError, RecursionError, SyntaxError),
    *(TypeError, ValueError, OSError, shapely.errors.ShapelyError),
)


def label_files_for(images: Sequence[Path], folder: Path) -> list[list[Path]]:
    """For each image, its label or region files in `folder`."""
    return files_by_image(images, folder, lambda path: path.is_file() and _format(path) in READERS)


def read_annotations(paths: Sequence[Path], slide: Slide) -> Annotations:
    """All that `paths` say about one slide. What is left out is reported."""
    pooled = Annotations()
    for path in paths:
        with naming(path, "labels"):
            annotations = _reader(path, READERS)(path, slide)
        annotations.marks = [mark._replace(file=str(path.resolve())) for mark in annotations.marks]
        check_alignment({slide: as_labels(annotations)}, str(path))
        _report_skipped(path, annotations)
        pooled.extend(annotations)
    return pooled


def read_regions(paths: Sequence[Path], slide: Slide) -> list[Region]:
    """The regions to count in or to cut out: every drawn outline in `paths`, however small."""
    regions = []
    for path in paths:
        if _format(path) not in REGION_READERS and len(paths) > 1:
            logger.warning(f"{path.name} was not read: regions are read from GeoJSON and XML.")
            continue
        with naming(path, "regions"):
            annotations = _reader(path, REGION_READERS)(path, slide, as_regions=True)
            _check_on(slide, annotations.regions)
        if points := len(annotations.marks) + annotations.skipped.pop(NO_CLASS, 0):
            annotations.skipped["that are points"] = points
        if complete := sum(region.is_fully_labelled for region in annotations.regions):
            annotations.skipped["that mark what is fully labelled"] = complete
        _report_skipped(path, annotations)
        regions += to_count(annotations.regions)
    if paths and not regions:
        raise EndingError(f"{paths[0]} holds no region of tissue.")
    return regions


def as_labels(annotations: Annotations) -> list[Label]:
    return [Label(m.x, m.y, m.name, Source.IMPORT, 0, m.outline, m.file) for m in annotations.marks]


@contextmanager
def naming(origin: Path | str, wanted: str) -> Iterator[None]:
    """Turns whatever a reader makes of a malformed file into a refusal that names it."""
    try:
        yield
    except _MALFORMED as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise EndingError(f"{origin} cannot be read as {wanted}: {cause}.") from error


def _format(path: Path) -> str:
    both = "".join(path.suffixes[-2:]).lower()
    return both if both in READERS else path.suffix.lower()


def _reader(
    path: Path, readers: dict[str, Callable[..., Annotations]]
) -> Callable[..., Annotations]:
    if _format(path) not in readers:
        raise ValueError(f"its name ends in none of {', '.join(readers)}")
    return readers[_format(path)]


def _check_on(slide: Slide, regions: Sequence[Region]) -> None:
    for region in regions:
        if not region.shape.is_empty and not region.area_mm2(slide):
            raise ValueError(f'its region "{region.name}" lies outside {slide.name}')


def _report_skipped(path: Path, annotations: Annotations) -> None:
    if annotations.skipped:
        logger.warning(f"{path.name}: skipped {annotations.describe_skipped()}.")
