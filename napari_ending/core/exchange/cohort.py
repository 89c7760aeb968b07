"""`cohort.csv`: the counts of every finished image in a folder, whichever run wrote them."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from napari_ending.core.exchange.records import RECORDS, finished_summaries, record_path
from napari_ending.core.exchange.spreadsheet import to_cell
from napari_ending.core.exchange.tables import (
    COUNT_COLUMNS,
    ENCODING,
    NOT_JUDGED,
    Summary,
    write_counts,
)
from napari_ending.core.runtime.files import check_writable, taking_turns
from napari_ending.core.runtime.own_files import mark_as_ours, write_at_or_beside

_TABLE = "cohort.csv"
_FIRST_COLUMNS = list(COUNT_COLUMNS[:9])
"""Those of version 0.1."""


@contextmanager
def adding_to_cohort(folder: Path) -> Iterator[None]:
    """For a block that writes `Results` in `folder`. However it ends, the table is renewed."""
    check_writable(folder)
    _adopt_unmarked_results(folder)
    try:
        yield
    finally:
        with summing_up(folder) as summaries:
            write_at_or_beside(folder / _TABLE, lambda path: write_counts(path, summaries))


@contextmanager
def summing_up(folder: Path) -> Iterator[list[Summary]]:
    """The finished images, for tables of them all. Runs take turns, so the last one is complete."""
    with taking_turns(folder / RECORDS / "cohort.turn"):
        yield finished_summaries(folder)


def _adopt_unmarked_results(folder: Path) -> None:
    """Version 0.1 did not mark its files. Those that show no sign of editing are ours."""
    older = [summary for summary in finished_summaries(folder) if summary.verdict == NOT_JUDGED]
    for summary in older:
        finished_at = record_path(folder, summary.image).stat().st_mtime_ns
        for path in (folder / name for name in summary.files):
            if path.stat().st_mtime_ns <= finished_at:
                mark_as_ours(path)
    table = folder / _TABLE
    if older and table.is_file() and _repeats(table, older):
        mark_as_ours(table)


def _repeats(table: Path, summaries: Sequence[Summary]) -> bool:
    counts = {
        (*map(to_cell, (summary.image, tally.region or "", name)), str(count))
        for summary in summaries
        for tally in summary.tallies
        for name, count in tally.counts.items()
    }
    rows = csv.reader(table.read_text(ENCODING, errors="replace").splitlines())
    return next(rows, None) == _FIRST_COLUMNS and all(tuple(row[:4]) in counts for row in rows)
