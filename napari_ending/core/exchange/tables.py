"""The CSV tables: one row for each nucleus, and counts for images and regions."""

import csv
import io
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

import numpy as np
from pydantic import BaseModel

from napari_ending.core.exchange.spreadsheet import to_cell
from napari_ending.core.nuclei.class_tree import with_subtypes
from napari_ending.core.nuclei.classified import Nuclei

ENCODING = "utf-8-sig"
"""With the mark that makes Excel read accents correctly."""


_COUNT_COLUMNS = [
    "image",
    "region",
    "class",
    "count",
    "percent",
    "area_mm2",
    "per_mm2",
    "model",
    "mpp",
]


class Tally(BaseModel):
    """The count of each class in an image or in one of its regions."""

    region: str | None = None
    """None for all the nuclei that were written."""
    area_mm2: float | None = None
    counts: dict[str, int] = {}

    def add(self, nuclei: Nuclei) -> None:
        self.counts = {name: self.counts.get(name, 0) + n for name, n in nuclei.counts.items()}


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
    tallies: list[Tally]


class NucleusTableWriter:
    """Writes `NAME.nuclei.csv`, a tile at a time."""

    def __init__(self, file: TextIO, model_id: str) -> None:
        self._file, self._model_id = file, model_id
        file.write("id,x,y,class,confidence,area_um2,source,model,mpp\r\n")

    def write(self, first_id: int, nuclei: Nuclei) -> None:
        # Only a class name can need quoting, and one format for each row is twice as fast as csv.
        names = np.array([_quoted(to_cell(c.name)) for c in nuclei.channels], object)
        sources = np.array(["prediction", "label"], object)[nuclei.labelled.astype(int)]
        columns = (
            *nuclei.xy.T,
            names[nuclei.channel],
            nuclei.confidence,
            nuclei.areas_um2,
            sources,
        )
        rows = zip(itertools.count(first_id), *(column.tolist() for column in columns))
        row = f"%d,%.2f,%.2f,%s,%.3f,%.1f,%s,{self._model_id},{nuclei.mpp}\r\n"
        self._file.write("".join(map(row.__mod__, rows)))


def _quoted(cell: str) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow([cell])
    return text.getvalue()


def is_count_table(path: Path) -> bool:
    """Whether a file begins as `write_counts` begins one."""
    opening = ",".join(_COUNT_COLUMNS).encode(ENCODING)
    with path.open("rb") as file:
        return file.read(len(opening)) == opening


def write_counts(file: TextIO, summaries: Iterable[Summary]) -> None:
    rows = csv.writer(file)
    rows.writerow([*_COUNT_COLUMNS, "total"])
    for summary in summaries:
        for tally in summary.tallies:
            everything, area = sum(tally.counts.values()), tally.area_mm2
            totals = with_subtypes(tally.counts)
            rows.writerows(
                (
                    *map(to_cell, (summary.image, tally.region or "", name)),
                    *(count, f"{100 * count / everything:.2f}" if everything else ""),
                    *((f"{area:.6f}", f"{count / area:.1f}") if area else ("", "")),
                    *(summary.model, summary.mpp, totals[name]),
                )
                for name, count in tally.counts.items()
            )
