"""Writing the CSV table that has one row for each nucleus."""

import csv
import io
import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from napari_ending.core.exchange.predictions import class_code
from napari_ending.core.exchange.printing import Texts, decimals, encoded, integers, printed
from napari_ending.core.exchange.spreadsheet import to_cell
from napari_ending.core.exchange.tables import ENCODING
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.nuclei.regions import Region, included
from napari_ending.core.runtime.files import Write

_HEADER = "id,x,y,class,confidence,area_um2,source,model,mpp,region,class_code\r\n"


class NucleusTableWriter:
    """Writes `NAME.nuclei.csv`, a tile at a time."""

    def __init__(self, write: Write, model_id: str, regions: Sequence[Region] = ()) -> None:
        self._write, self._model_id, self._regions = write, model_id, included(regions)
        write(_HEADER.encode(ENCODING))

    def write(self, first_id: int, nuclei: Nuclei) -> None:
        """At least one."""
        names = [c.name for c in nuclei.channels]
        rows = printed(
            *(*integers(first_id + np.arange(len(nuclei))), b","),
            *(*decimals(nuclei.xy[:, 0], 2), b","),
            *(*decimals(nuclei.xy[:, 1], 2), b","),
            *(_cells(names)[nuclei.channel], b","),
            *(*decimals(nuclei.confidence, 3), b","),
            *(*decimals(nuclei.areas_um2, 1), b","),
            np.where(nuclei.labelled, b"label", b"prediction"),
            f",{self._model_id},{nuclei.mpp},".encode(),
            self._region_cells(nuclei),
            encoded(f",{class_code(name)}\r\n" for name in names)[nuclei.channel],
        )
        self._write(rows)

    def _region_cells(self, nuclei: Nuclei) -> Texts:
        """Where regions overlap, a nucleus has the names of all that hold it."""
        if not self._regions:
            return np.zeros(len(nuclei), "S1")
        is_held = np.stack([region.holds(nuclei.xy) for region in self._regions], 1)
        sets, which = np.unique(is_held, axis=0, return_inverse=True)
        names = [region.name for region in self._regions]
        held_by = (dict.fromkeys(itertools.compress(names, held)) for held in sets)
        return _cells(map("; ".join, held_by))[which]


def _cells(texts: Iterable[str]) -> Texts:
    return encoded(text and _quoted(to_cell(text)) for text in texts)


def _quoted(cell: str) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow([cell])
    return text.getvalue()
