"""The cells of an Excel or OpenDocument workbook, as text."""

import re
import zipfile
from pathlib import Path
from typing import Any

from napari_ending.core.exchange.text import check_size
from napari_ending.core.runtime.errors import EndingError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")

_MAX_CELLS = 10_000_000
_LAST_CELL = rb'<dimension ref="\w+:([A-Z]+)(\d+)"'


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Each visible sheet's rows from the first, by its name. A formula gives its last result."""
    import python_calamine as calamine

    check_size(path, path.stat().st_size)
    try:
        if zipfile.is_zipfile(path):
            _check_archive(path)
        with calamine.CalamineWorkbook.from_path(path) as book:
            visible = calamine.SheetVisibleEnum.Visible
            names = [about.name for about in book.sheets_metadata if about.visible == visible]
            return {name: _rows(path, book, name) for name in names}
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise EndingError(f"{path} cannot be read as a workbook: {error}.") from error


def _check_archive(path: Path) -> None:
    """A sheet is loaded as a full grid, so one stray cell far away would take gigabytes."""
    with zipfile.ZipFile(path) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            with archive.open(member) as file:
                last = re.search(_LAST_CELL, file.read(4096))
            if last:
                columns = sum((letter - 64) * 26**n for n, letter in enumerate(last[1][::-1]))
                _check_cells(path, int(last[2]), columns)


def _check_cells(path: Path, rows: int, columns: int) -> None:
    if rows * columns > _MAX_CELLS:
        raise EndingError(
            f"{path} has a sheet of {rows:,} rows by {columns:,} columns, over the limit of "
            f"{_MAX_CELLS:,} cells. Copy the table to a new workbook."
        )


def _rows(path: Path, book: Any, name: str) -> list[list[str]]:
    """A cell that is merged over several rows, as a case's often is, counts for each of them."""
    knows_merges = path.suffix.lower() != ".ods"
    sheet = book.get_sheet_by_name(name, load_merged_cells=knows_merges)
    last_row, last_column = sheet.end or (0, 0)
    _check_cells(path, last_row + 1, last_column + 1)
    rows = [list(map(_as_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if knows_merges else ():
        for row in rows[top + 1 : bottom + 1] if left <= last_column else ():
            row[left] = rows[top][left]
    return rows


def _as_text(value: object) -> str:
    """A workbook keeps the case number 12 as 12.0."""
    is_whole = isinstance(value, float) and value.is_integer()
    return f"{value:.0f}" if is_whole else str(value)
