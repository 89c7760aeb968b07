"""Labels as a table of points, as people, spreadsheets and QuPath save it."""

import csv
import io
import math
import re
from pathlib import Path

from napari_ending.core.errors import EndingError
from napari_ending.core.exchange.annotations import Annotations, Mark
from napari_ending.core.exchange.spreadsheet import from_cell

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_ROWS = 50
_COLUMNS = {
    "x": r"(centroid )?x( px| pixels| um)?",
    "y": r"(centroid )?y( px| pixels| um)?",
    "class": r"class|classification|class name|label",
    "id": r"id",
}


def read_point_table(path: Path, mpp: float) -> Annotations:
    """Columns headed in µm, as QuPath's are, are converted with `mpp`."""
    rows, delimiter, header_row, header = _locate_table(path)
    columns = _columns(header)
    for name in ("x", "y", "class"):
        if len(columns[name]) > 1:
            raise EndingError(f'{path} has more than one column for "{name}". Keep one.')
    (x,), (y,), (label,) = columns["x"], columns["y"], columns["class"]
    scales = {c: 1 / mpp if _heading(header[c]).endswith(" um") else 1 for c in (x, y)}

    annotations = Annotations()
    for number, row in enumerate(rows[header_row + 1 :], header_row + 2):
        if not "".join(row).strip() or row == header:
            continue
        where = f"{path}, line {number}"
        if "".join(row[len(header) :]).strip():
            raise EndingError(f"{where} has more values than the header. Quote those with commas.")
        row += [""] * (len(header) - len(row))
        if not (row[x] + row[y]).strip() or sum(bool(cell.strip()) for cell in row) == 1:
            annotations.skipped["without coordinates"] += 1
            continue
        point = [_number(row[c], delimiter, where) * scales[c] for c in (x, y)]
        given_id = "".join(row[c].strip() for c in columns["id"][:1])
        nucleus = int(given_id) if given_id.isdecimal() else None
        annotations.add_mark(Mark(point[0], point[1], from_cell(row[label]), nucleus))
    return annotations


def _locate_table(path: Path) -> tuple[list[list[str]], str, int, list[str]]:
    """The delimiter is the one under which some early row names the three columns."""
    text = path.read_text(encoding="utf-8-sig")
    start = text.splitlines()[:_HEADER_WITHIN_ROWS]
    for delimiter in _DELIMITERS:
        if any(map(_is_header, csv.reader(start, delimiter=delimiter, skipinitialspace=True))):
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = list(reader)
            index = next(index for index, row in enumerate(rows) if _is_header(row))
            return rows, delimiter, index, rows[index]
    raise EndingError(f"{path} needs a header row with the columns x, y and class.")


def _is_header(row: list[str]) -> bool:
    columns = _columns(row)
    return all(columns[name] for name in ("x", "y", "class"))


def _columns(header: list[str]) -> dict[str, list[int]]:
    headings = [_heading(cell) for cell in header]
    return {
        name: [index for index, heading in enumerate(headings) if re.fullmatch(pattern, heading)]
        for name, pattern in _COLUMNS.items()
    }


def _heading(cell: str) -> str:
    return " ".join(re.findall(r"[a-z0-9]+", cell.casefold().replace("μ", "u")))


def _number(cell: str, delimiter: str, where: str) -> float:
    text = cell.strip()
    # Semicolons are what a spreadsheet writes where the comma is the decimal mark.
    if delimiter != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise EndingError(
            f'{where}: the comma in "{text}" may mark decimals or thousands. '
            "Save numbers with a decimal point and no thousands separator."
        )
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise EndingError(f'{where}: "{text}" is not a coordinate. Write it as 1234.5.')
    return value
