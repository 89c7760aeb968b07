"""The cells of an Excel or OpenDocument workbook, as text."""

import zipfile
from pathlib import Path

from napari_ending.core.exchange.text import check_size
from napari_ending.core.runtime.errors import EndingError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")

_MAX_CELLS = 10_000_000


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Each visible sheet's rows from the first, by its name. A formula gives its last result."""
    import python_calamine as calamine

    check_size(path, path.stat().st_size)
    sheets = {}
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_size(path, sum(member.file_size for member in archive.infolist()))
        with calamine.CalamineWorkbook.from_path(path) as book:
            for about in book.sheets_metadata:
                if about.visible != calamine.SheetVisibleEnum.Visible:
                    continue
                sheet = book.get_sheet_by_name(about.name)
                last_row, last_column = sheet.end or (0, 0)
                if (last_row + 1) * (last_column + 1) > _MAX_CELLS:
                    raise EndingError(f"{path} has a sheet of more than {_MAX_CELLS:,} cells.")
                rows = sheet.to_python(skip_empty_area=False)
                sheets[about.name] = [list(map(_as_text, row)) for row in rows]
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise EndingError(f"{path} cannot be read as a workbook: {error}.") from error
    return sheets


def _as_text(value: object) -> str:
    """A workbook keeps the case number 12 as 12.0."""
    is_whole = isinstance(value, float) and value.is_integer()
    return f"{value:.0f}" if is_whole else str(value)
