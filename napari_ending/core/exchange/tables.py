"""The CSV tables: one row for each nucleus, and counts for images and regions."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from napari_ending.core.exchange.predictions import class_code
from napari_ending.core.exchange.spreadsheet import to_cell
from napari_ending.core.images.verdict import Grade, Verdict
from napari_ending.core.nuclei.class_tree import with_subtypes
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.nuclei.regions import Region, included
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


class NucleusTableWriter:
    """Writes `NAME.nuclei.csv`, a tile at a time."""

    def __init__(self, file: TextIO, model_id: str, regions: Sequence[Region] = ()) -> None:
        self._file, self._model_id, self._regions = file, model_id, included(regions)
        file.write("id,x,y,class,confidence,area_um2,source,model,mpp,region,class_code\r\n")

    def write(self, first_id: int, nuclei: Nuclei) -> None:
        # Only names can need quoting, and one format for each row is twice as fast as csv.
        names = np.array([_quoted(to_cell(c.name)) for c in nuclei.channels], object)
        sources = np.array(["prediction", "label"], object)[nuclei.labelled.astype(int)]
        columns = (
            *nuclei.xy.T,
            names[nuclei.channel],
            nuclei.confidence,
            nuclei.areas_um2,
            sources,
            self._region_cells(nuclei),
            np.array([class_code(c.name) for c in nuclei.channels])[nuclei.channel],
        )
        rows = zip(itertools.count(first_id), *(column.tolist() for column in columns))
        row = f"%d,%.2f,%.2f,%s,%.3f,%.1f,%s,{self._model_id},{nuclei.mpp},%s,%d\r\n"
        self._file.write("".join(map(row.__mod__, rows)))

    def _region_cells(self, nuclei: Nuclei) -> NDArray[np.object_]:
        """Where regions overlap, a nucleus has the names of all that hold it."""
        if not self._regions:
            return np.full(len(nuclei), "", object)
        is_held = np.stack([region.holds(nuclei.xy) for region in self._regions], 1)
        sets, which = np.unique(is_held, axis=0, return_inverse=True)
        names = [region.name for region in self._regions]
        cells = ["; ".join(dict.fromkeys(itertools.compress(names, held))) for held in sets]
        return np.array([cell and _quoted(to_cell(cell)) for cell in cells], object)[which]


def _quoted(cell: str) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow([cell])
    return text.getvalue()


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
