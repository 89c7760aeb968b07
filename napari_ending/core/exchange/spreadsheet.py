"""Tables as people and spreadsheets save them, and keeping users' text from running as formulas."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from napari_ending.core.exchange.text import read_text
from napari_ending.core.exchange.workbook import WORKBOOK_SUFFIXES, read_sheets
from napari_ending.core.runtime.errors import EndingError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)

_FORMULA = r"'*\s*[=+\-@]"
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_THOUSANDS = r"(?<=\d)(?:[ '’]|,(?=\d{3}\.)|\.(?=\d{3},))(?=\d{3})"
"""Separators that cannot be decimal marks, as in 1 234, 1,234.5 and 1.234,5."""
_GROUPED = r"-?[1-9]\d{0,2}([.,])\d{3}"
"""Such as 1,234 or 1.234."""


class Row(NamedTuple):
    """A row that is not blank, with a cell for each column of the header."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """A header and the rows below it. Cells are trimmed, and have no formula guards."""

    path: Path
    delimiter: str
    """Empty for a workbook."""
    header: list[str]
    rows: list[Row]

    def column(self, pattern: str) -> int | None:
        """The position of the one column whose `heading` matches a regular expression."""
        found = [i for i, cell in enumerate(self.header) if re.fullmatch(pattern, heading(cell))]
        if len(found) > 1:
            first, second = (self.header[index] for index in found[:2])
            raise EndingError(f'{self.path} has the columns "{first}" and "{second}". Keep one.')
        return found[0] if found else None

    def where(self, row: Row) -> str:
        return f"{self.path}, line {row.line}"

    def number(self, row: Row, column: int) -> float:
        """A cell as a finite number, with a decimal point or a decimal comma."""
        text = unicodedata.normalize("NFKC", row.cells[column]).replace("−", "-").removeprefix("'")
        if (grouped := re.fullmatch(_GROUPED, text)) and grouped[1] != self._decimal_mark:
            raise EndingError(
                f'{self.where(row)}: the "{grouped[1]}" in "{text}" may mark decimals or '
                "thousands. Save numbers with a decimal point and no thousands separator."
            )
        plain = re.sub(_THOUSANDS, "", text).replace(",", ".")
        if not re.fullmatch(r"[+-]?(\d{1,20}\.?\d*|\.\d+)([eE][+-]?0?\d{1,2})?", plain):
            raise EndingError(
                f'{self.where(row)}: "{text}", under "{self.header[column]}", is not a number. '
                "Write it as 1234.5."
            )
        return float(plain)

    @cached_property
    def _decimal_mark(self) -> str:
        """As the table's unambiguous numbers have it. Empty if they use both."""
        numbers = (re.fullmatch(r"-?\d+([.,])\d+", cell) for row in self.rows for cell in row.cells)
        marks = {n[1] for n in numbers if n and not re.fullmatch(_GROUPED, n[0])}
        if not marks:  # Semicolons are what a spreadsheet writes where the comma is the mark.
            return "," if self.delimiter == ";" else "."
        return marks.pop() if len(marks) == 1 else ""


def read_table(path: Path, expected: str = r".*[^\W\d].*") -> Table:
    """Read a workbook, or text with commas, semicolons or tabs in any encoding that Excel writes.

    Args:
        expected: A regular expression for the headings, such as `image|case|group`. The header
            is the row that gives most matches, so titles may stand above it.
    """
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    delimiter, filled = ("", _sheet(path, expected)) if is_workbook else _text(path, expected)
    header, *rows = filled or [Row(1, [])]
    width = len(header.cells)
    # Tables that were pasted one below the other repeat their header.
    table = Table(path, delimiter, header.cells, [row for row in rows if row.cells != header.cells])
    for row in table.rows:
        if any(row.cells[width:]):
            raise EndingError(
                f"{table.where(row)} has more values than the header. Quote those with commas."
            )
        row.cells[width:] = [""] * (width - len(row.cells))
    return table


def heading(cell: str) -> str:
    """A column's name in lower-case words: "Centroid_X (µm)" becomes "centroid x um"."""
    folded = unicodedata.normalize("NFKC", cell).casefold().replace("μ", "u")
    return " ".join(re.findall(r"[^\W_]+", folded))


def to_cell(text: str) -> str:
    return f"'{text}" if re.match(_FORMULA, text) else text


def from_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and re.match(_FORMULA, cell) else cell


def _text(path: Path, expected: str) -> tuple[str, list[Row]]:
    """The delimiter under which a header is found, and the rows from that header on."""
    lines = io.StringIO(read_text(path), newline=None).readlines()
    top = ["" if re.match(r'"?sep=', line) else line for line in lines[:_HEADER_WITHIN_LINES]]
    try:
        headers = {
            delimiter: _find_header((_split(line, delimiter) for line in top), expected)
            for delimiter in _DELIMITERS
        }
        delimiter = max(headers, key=lambda one: headers[one].matches)
        start = headers[delimiter].row
        # The last blank line is a record of its own, unless an open quotation mark swallows it.
        reader = csv.reader([*lines[start:], "\n"], delimiter=delimiter, skipinitialspace=True)
        records, line = [], start + 1
        for cells in reader:
            records.append(Row(line, cells))
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise EndingError(f"{path} cannot be read as a table: {error}.") from error
    if records[-1].cells:
        raise EndingError(f"{path}, line {records[-1].line}: a quotation mark is never closed.")
    return delimiter, _filled(records)


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _sheet(path: Path, expected: str) -> list[Row]:
    """The rows, from the header on, of the one sheet that has such a header."""
    tables, matches = {}, {}
    for name, cells in read_sheets(path).items():
        header = _find_header(cells, expected)
        tables[name] = _filled(
            Row(*pair) for pair in enumerate(cells[header.row :], header.row + 1)
        )
        matches[name] = header.matches
    best, *others = sorted(tables, key=lambda name: (len(tables[name]) < 2, -matches[name])) or [""]
    for other in others:
        if len(tables[other]) > 1 and matches[other] > max(matches[best] / 2, 1):
            raise EndingError(f'{path} has a table on both "{best}" and "{other}". Keep one sheet.')
    return tables.get(best, [])


class _Header(NamedTuple):
    matches: int
    row: int


def _find_header(rows: Iterable[list[str]], expected: str) -> _Header:
    best = _Header(0, 0)
    for index, cells in enumerate(islice(rows, _HEADER_WITHIN_LINES)):
        matches = sum(bool(re.fullmatch(expected, heading(cell))) for cell in cells)
        if matches > best.matches:
            best = _Header(matches, index)
    return best


def _filled(rows: Iterable[Row]) -> list[Row]:
    trimmed = (Row(line, [from_cell(cell.strip()) for cell in cells]) for line, cells in rows)
    return [row for row in trimmed if any(row.cells)]
