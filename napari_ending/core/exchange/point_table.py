"""Labels as a table of points, as people, spreadsheets and QuPath save it."""

import csv
import io
import math
import re
import unicodedata
from pathlib import Path

from napari_ending.core.exchange.annotations import Annotations, Mark
from napari_ending.core.exchange.spreadsheet import from_cell
from napari_ending.core.images.slide import Slide
from napari_ending.core.runtime.errors import EndingError

_DELIMITERS = ",;\t|"
_THOUSANDS = r"(?<=\d)(?:[ ']|,(?=\d{3}\.)|\.(?=\d{3},))(?=\d{3})"
"""Separators that cannot be decimal marks, as in 1 234, 1,234.5 and 1.234,5."""
_HEADER_WITHIN_ROWS = 50
_COLUMNS = {
    "x": r"(centroid )?x( px| pixels| um)?",
    "y": r"(centroid )?y( px| pixels| um)?",
    "class": r"class|classification|class name|label",
    "id": r"id",
    "image": r"image",
    "kind": r"object type",
    "source": r"source",
}


def read_point_table(path: Path, slide: Slide) -> Annotations:
    rows, delimiter, header_row, header = _locate_table(path)
    columns = _columns(header)
    for name in ("x", "y", "class"):
        if len(columns[name]) > 1:
            raise EndingError(f'{path} has more than one column for "{name}". Keep one.')
    # QuPath heads its columns "Centroid X µm", and measures from the scanned area's corner.
    headings = [_heading(header[columns[axis][0]]) for axis in "xy"]
    scales = [1 / slide.mpp if heading.endswith(" um") else 1 for heading in headings]
    origin = slide.scanned_origin if headings[0].startswith("centroid") else (0, 0)

    annotations, records = Annotations(), {}
    for number, row in enumerate(rows[header_row + 1 :], header_row + 2):
        where, filled = f"{path}, line {number}", sum(bool(cell.strip()) for cell in row)
        if "".join(row[len(header) :]).strip():
            raise EndingError(f"{where} has more values than the header. Quote those with commas.")
        if filled and row != header:
            record = {
                n: row[c[0]].strip() if c and c[0] < len(row) else "" for n, c in columns.items()
            }
            if filled > 1 and record["x"] + record["y"]:
                records[where] = record
            else:
                annotations.skipped["without coordinates"] += 1

    several_images = len({record["image"] for record in records.values()} - {""}) > 1
    for where, record in records.items():
        if several_images and record["image"] not in (slide.name, Path(slide.name).stem):
            annotations.skipped["of other images"] += 1
        elif record["kind"].casefold() in ("annotation", "tile", "tma core"):
            annotations.skipped["that are annotations, tiles or TMA cores"] += 1
        else:
            x, y = (
                _number(record[axis], delimiter, where) * scale + shift
                for axis, scale, shift in zip("xy", scales, origin, strict=True)
            )
            nucleus = int(record["id"]) if record["id"].isdecimal() else None
            predicted = record["source"] == "prediction"
            annotations.add_mark(Mark(x, y, from_cell(record["class"]), nucleus, predicted))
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
    text = unicodedata.normalize("NFKC", cell).strip()
    # Semicolons are what a spreadsheet writes where the comma is the decimal mark.
    if delimiter != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise EndingError(
            f'{where}: the comma in "{text}" may mark decimals or thousands. '
            "Save numbers with a decimal point and no thousands separator."
        )
    try:
        value = float(re.sub(_THOUSANDS, "", text).replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise EndingError(f'{where}: "{text}" is not a coordinate. Write it as 1234.5.')
    return value
