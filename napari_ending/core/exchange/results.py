"""A folder of results, as both `predict` and the plugin write it: what stays, and what is replaced.

Each finished image has a record in `.finished/`, which says what its files were made from.
"""

import logging
from collections.abc import Iterable, Sequence
from datetime import datetime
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
from napari_ending.core.images.identity import identify
from napari_ending.core.images.paths import natural_order
from napari_ending.core.images.slide import Slide
from napari_ending.core.inference.prediction import NucleusStream
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.runtime.digests import digest_of
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.files import replacing

_RECORDS = ".finished"
_COHORT_TABLE = "cohort.csv"
_EDITION = "2"
"""Raise this when the same inputs would give other files, and finished images will be redone."""

logger = logging.getLogger(__name__)


class Results:
    """The files that are wanted for one image, under one model, some regions and some labels."""

    def __init__(
        self,
        folder: Path,
        name: str,
        slide: Slide,
        model_id: str,
        *,
        regions: Sequence[Region] = (),
        labels: Sequence[Label] = (),
        masks: bool = False,
    ) -> None:
        self._folder, self._name, self._slide = folder, name, slide
        self._paths = result_paths(folder, name, slide, masks)
        self._record = folder / _RECORDS / f"{name}.json"
        stamp, self._origins = _stamp_and_origins(slide)
        shapes = [region.name + region.shape.wkb_hex for region in regions]
        named = [f"{label.id} {label.name}" for label in labels]
        self._inputs = digest_of(
            [_EDITION, model_id, stamp, str(slide.mpp), *self._paths, *shapes, *named]
        )

    def finished(self) -> Summary | None:
        """The summary of an earlier run, if it finished the same work."""
        earlier = _read_record(self._record)
        is_same = earlier and earlier.inputs == self._inputs
        return earlier if is_same and all(path.exists() for path in self._paths.values()) else None

    def write(self, stream: NucleusStream) -> Summary:
        """`stream` gives the image's nuclei. It is not read if the work is already finished."""
        if finished := self.finished():
            return finished
        earlier = _read_record(self._record)
        self._check_replaceable(earlier)

        # Removed first, so that a run killed between two renames is never taken for finished.
        self._record.unlink(missing_ok=True)
        summary = write_result_files(stream, self._paths)
        for optional in (f"{self._name}{INSTANCES}", f"{self._name}{COUNTS}"):
            if earlier and optional in earlier.files and optional not in summary.files:
                (self._folder / optional).unlink(missing_ok=True)
        summary.inputs, summary.origins = self._inputs, self._origins
        with replacing(self._record) as scratch:
            scratch.write_text(summary.model_dump_json(), encoding="utf-8")
        return summary

    def _check_replaceable(self, earlier: Summary | None) -> None:
        geojson, slide = self._paths[GEOJSON], self._slide
        is_of_a_namesake = earlier and set(earlier.origins).isdisjoint(self._origins)
        if is_of_a_namesake and any(path.exists() for path in self._paths.values()):
            raise EndingError(
                f"{geojson.parent} holds the results of another image called {geojson.stem}, so "
                f"{slide.path or slide.name} was not run. Use another folder, or run both together."
            )
        # Labels are also called NAME.geojson, and results must never take their place.
        if geojson.exists() and not is_our_geojson(geojson):
            raise EndingError(
                f"{geojson} is not an earlier result, so it was kept. Use another folder."
            )


def finished_summaries(folder: Path) -> list[Summary]:
    """Of every image whose results are in `folder`, whichever run wrote them, in order of name."""
    records = map(_read_record, sorted((folder / _RECORDS).glob("*.json"), key=natural_order))
    return [one for one in records if one and all((folder / f).exists() for f in one.files)]


def write_cohort_table(folder: Path) -> None:
    finished = finished_summaries(folder)
    path = folder / _COHORT_TABLE
    try:
        _write_count_table(path, finished)
    except PermissionError:  # On Windows, a file that is open in Excel cannot be replaced.
        spare = path.with_stem(f"{path.stem} {datetime.now():%Y-%m-%d %H.%M.%S}")
        _write_count_table(spare, finished)
        logger.warning(f"{path} is locked, perhaps by Excel, so the counts are in {spare.name}.")


def _write_count_table(path: Path, summaries: Iterable[Summary]) -> None:
    if path.exists() and not is_count_table(path):
        logger.warning(
            f"{path} is not an earlier result, so it was kept, and no other was written."
        )
        return
    with replacing(path) as scratch, scratch.open("w", encoding=ENCODING, newline="") as file:
        write_counts(file, summaries)


def _read_record(path: Path) -> Summary | None:
    try:
        return Summary.model_validate_json(path.read_bytes())
    except OSError, ValueError:
        return None


def _stamp_and_origins(slide: Slide) -> tuple[str, list[str]]:
    if slide.path is None:
        return str(slide.key), [str(slide.key)]
    digest, stamp = identify(slide.path)
    return stamp, [digest_of([str(slide.path.resolve())]), digest]
