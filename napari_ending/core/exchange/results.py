"""A folder of results, as both `predict` and the plugin write it: what stays, and what is replaced.

Each finished image has a record in `.finished/`, which says what its files were made from.
"""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from napari_ending.core.exchange.qupath import is_our_geojson
from napari_ending.core.exchange.result_files import (
    COUNTS,
    GEOJSON,
    INSTANCES,
    result_paths,
    write_result_files,
)
from napari_ending.core.exchange.tables import ENCODING, Summary, is_count_table, write_counts
from napari_ending.core.images.identity import image_digest, image_stamp
from napari_ending.core.images.paths import natural_order
from napari_ending.core.images.slide import Slide
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.runtime.digests import digest_of
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.files import replacing

_RECORDS = ".finished"
_COHORT_TABLE = "cohort.csv"

logger = logging.getLogger(__name__)


def write_results(
    folder: Path,
    name: str,
    slide: Slide,
    model_id: str,
    stream: Iterable[Nuclei],
    *,
    regions: Sequence[Region] = (),
    labels: Sequence[Label] = (),
    masks: bool = False,
) -> Summary:
    """Write one image's files, unless the same ones are already there.

    `stream` gives the nuclei of `slide` under that model, `regions` and `labels`. It is not read
    if an earlier run finished the same work.
    """
    paths = result_paths(folder, name, slide, regions, masks)
    inputs = _digest_of_inputs(slide, model_id, paths, regions, labels)
    record = folder / _RECORDS / f"{name}.json"
    earlier = _read_record(record)
    if earlier and earlier.inputs == inputs and all(path.exists() for path in paths.values()):
        return earlier
    _check_replaceable(paths, slide, earlier)

    # Removed first, so that a run killed between two renames is never taken for finished.
    record.unlink(missing_ok=True)
    summary = write_result_files(stream, paths, slide, model_id, regions)
    for optional in (f"{name}{INSTANCES}", f"{name}{COUNTS}"):
        if earlier and optional in earlier.files and optional not in summary.files:
            (folder / optional).unlink(missing_ok=True)
    summary.inputs, summary.origins = inputs, _origins(slide)
    with replacing(record) as scratch:
        scratch.write_text(summary.model_dump_json(), encoding="utf-8")
    return summary


def write_cohort_table(folder: Path) -> None:
    """Count every image whose results are in `folder`, whichever run wrote them."""
    path = folder / _COHORT_TABLE
    if path.exists() and not is_count_table(path):
        logger.warning(
            f"{path} is not an earlier result, so it was kept, and no other was written."
        )
        return
    records = map(_read_record, sorted((folder / _RECORDS).glob("*.json"), key=natural_order))
    finished = [one for one in records if one and all((folder / f).exists() for f in one.files)]
    with replacing(path) as scratch, scratch.open("w", encoding=ENCODING, newline="") as file:
        write_counts(file, finished)


def _read_record(path: Path) -> Summary | None:
    try:
        return Summary.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        return None


def _digest_of_inputs(
    slide: Slide,
    model_id: str,
    kinds: Iterable[str],
    regions: Sequence[Region],
    labels: Sequence[Label],
) -> str:
    pixels = image_stamp(slide.path) if slide.path else str(slide.key)
    shapes = [region.name + region.shape.wkb_hex for region in regions]
    named = [f"{label.id} {label.name}" for label in labels]
    return digest_of([model_id, pixels, str(slide.mpp), *kinds, *shapes, *named])


def _origins(slide: Slide) -> list[str]:
    if slide.path is None:
        return [str(slide.key)]
    return [digest_of([str(slide.path.resolve())]), image_digest(slide.path)]


def _check_replaceable(paths: dict[str, Path], slide: Slide, earlier: Summary | None) -> None:
    geojson = paths[GEOJSON]
    is_of_a_namesake = earlier and set(earlier.origins).isdisjoint(_origins(slide))
    if is_of_a_namesake and any(path.exists() for path in paths.values()):
        raise EndingError(
            f"{geojson.parent} holds the results of another image called {geojson.stem}, so "
            f"{slide.path or slide.name} was not run. Use another folder, or run both together."
        )
    # Labels are also called NAME.geojson, and results must never take their place.
    if geojson.exists() and not is_our_geojson(geojson):
        raise EndingError(
            f"{geojson} is not an earlier result, so it was kept. Use another folder."
        )
