"""The CSV table of counts for images and regions."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel

from napari_ending.core.exchange.spreadsheet import to_cell
from napari_ending.core.images.verdict import Grade, Verdict
from napari_ending.core.nuclei.class_tree import with_subtypes
from napari_ending.core.nuclei.tallies import Tally

ENCODING = "utf-8-sig"
"""With the mark that makes Excel read accents correctly."""


COUNT_COLUMNS = (
    *("image", "region", "class", "count", "percent", "area_mm2", "per_mm2", "model", "mpp"),
    *("total", "quality", "left_out_percent"),
)
NOT_JUDGED = Verdict(grade=Grade.DOUBTFUL, reason="not judged by version 0.1; run it again")


class Summary(BaseModel):
    """One image's counts, and what they were made from."""

    image: str
    model: str
    mpp: float
    pixel_size: str
    """In words, with its source."""
    inputs: str = ""
    """A digest of all that decided the result, so that a later run knows whether it may stay."""
    origins: list[str] = []
    """Digests of the image's path and of its contents. Either shows that it is the same image."""
    files: list[str] = []
    verdict: Verdict = NOT_JUDGED
    tallies: list[Tally]
    """The whole image's, then each region's. Empty if it is unusable and nobody insisted."""


def write_counts(path: Path, summaries: Iterable[Summary]) -> None:
    """An image without counts has one row, which gives the reason."""
    with path.open("w", encoding=ENCODING, newline="") as file:
        table = csv.DictWriter(file, COUNT_COLUMNS)
        table.writeheader()
        for summary in summaries:
            about = {
                "image": to_cell(summary.image),
                "model": summary.model,
                "mpp": summary.mpp,
                "quality": summary.verdict.quality,
                "left_out_percent": f"{100 * sum(summary.verdict.left_out.values()):.1f}",
            }
            rows = [row for tally in summary.tallies for row in _count_rows(tally)]
            table.writerows(about | row for row in rows or [{}])


def _count_rows(tally: Tally) -> Iterator[dict[str, object]]:
    everything, area = sum(tally.counts.values()), tally.area_mm2
    totals = with_subtypes(tally.counts)
    for name, count in tally.counts.items():
        yield {
            "region": to_cell(tally.region or ""),
            "class": to_cell(name),
            "count": count,
            "percent": f"{100 * count / everything:.2f}" if everything else "",
            "area_mm2": "" if area is None else f"{area:.6f}",
            "per_mm2": f"{count / area:.1f}" if area else "",
            "total": totals[name],
        }
