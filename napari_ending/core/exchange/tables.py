"""The CSV tables: one row for each nucleus, and counts for images and regions."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from pydantic import BaseModel

from napari_ending.core.exchange.spreadsheet import to_cell
from napari_ending.core.files import replacing
from napari_ending.core.nuclei import Nuclei

ENCODING = "utf-8-sig"
"""With the mark that makes Excel read accents correctly."""


class Tally(BaseModel):
    region: str | None = None
    """None for all the nuclei that were written."""
    area_mm2: float | None = None
    counts: dict[str, int] = {}

    def add(self, nuclei: Nuclei) -> None:
        self.counts = {name: self.counts.get(name, 0) + n for name, n in nuclei.counts.items()}


class Summary(BaseModel):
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
    def __init__(self, file: TextIO, model_id: str) -> None:
        self._rows, self._model_id = csv.writer(file), model_id
        self._rows.writerow(
            ["id", "x", "y", "class", "confidence", "area_um2", "source", "model", "mpp"]
        )

    def write(self, first_id: int, nuclei: Nuclei) -> None:
        names = [to_cell(c.name) for c in nuclei.channels]
        columns = (nuclei.xy, nuclei.channel, nuclei.confidence, nuclei.areas_um2, nuclei.labelled)
        rows = enumerate(zip(*(column.tolist() for column in columns), strict=True), first_id)
        self._rows.writerows(
            (
                *(number, f"{x:.2f}", f"{y:.2f}", names[channel], f"{confidence:.3f}"),
                *(f"{area:.1f}", "label" if labelled else "prediction", self._model_id, nuclei.mpp),
            )
            for number, ((x, y), channel, confidence, area, labelled) in rows
        )


def write_cohort_table(folder: Path, summaries: Iterable[Summary]) -> None:
    with (
        replacing(folder / "cohort.csv") as scratch,
        scratch.open("w", encoding=ENCODING, newline="") as file,
    ):
        write_counts(file, summaries)


def write_counts(file: TextIO, summaries: Iterable[Summary]) -> None:
    rows = csv.writer(file)
    rows.writerow(
        ["image", "region", "class", "count", "percent", "area_mm2", "per_mm2", "model", "mpp"]
    )
    for summary in summaries:
        for tally in summary.tallies:
            total, area = sum(tally.counts.values()), tally.area_mm2
            rows.writerows(
                (
                    *map(to_cell, (summary.image, tally.region or "", name)),
                    *(count, f"{100 * count / total:.2f}" if total else ""),
                    *((f"{area:.6f}", f"{count / area:.1f}") if area else ("", "")),
                    *(summary.model, summary.mpp),
                )
                for name, count in tally.counts.items()
            )
