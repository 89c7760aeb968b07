"""Reading a sheet that gives each image's case, and each case's group."""

import difflib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from napari_ending.core.counting.cases import Case, folded, printable
from napari_ending.core.exchange.spreadsheet import Row, Table, read_table
from napari_ending.core.images.paths import IMAGE_SUFFIXES, stem
from napari_ending.core.runtime.errors import EndingError

_IMAGE = r"(image|file|slide|tile) ?(name|id|file|path)?s?"
_CASE = r"(case|patient) ?(name|id|no|number)?s?"
_GROUP = r"group ?(name|id)?s?"
_NAMED = 5


class SheetRow(NamedTuple):
    """What one line says."""

    line: int
    image: str
    case: Case


class Matched[Key](NamedTuple):
    """A sheet laid beside some images."""

    cases: dict[Key, Case]
    spare_rows: list[SheetRow]
    """Those that name none of the images."""
    lacking: str
    """A sentence that names the images without a row, if there are any."""

    @property
    def spare(self) -> str:
        """A sentence that names the spare rows, if there are any."""
        rows = [f'"{row.image}" (line {row.line})' for row in self.spare_rows]
        return f"No image matches {_listed(rows)}." if rows else ""


def read_case_sheet(path: Path) -> list[SheetRow]:
    """Names that differ only in case or spacing are one, spelt as they first appear."""
    table = read_table(path, f"{_IMAGE}|{_CASE}|{_GROUP}")
    image, case, group = (
        _column(table, plain, pattern)
        for plain, pattern in (("image", _IMAGE), ("case", _CASE), ("group", _GROUP))
    )
    if image is None or case is None:
        raise EndingError(
            f'{path} needs the columns "image" and "case", and may have "group". '
            f"It has {_listed([f'"{cell}"' for cell in table.header]) or 'none'}."
        )
    for row in table.rows:
        for column in (image, case):
            if not row.cells[column]:
                raise EndingError(f'{table.where(row)} has nothing under "{table.header[column]}".')
    cases = _cases(table, case, group)
    return [SheetRow(r.line, r.cells[image], cases[folded(r.cells[case])]) for r in table.rows]


def match_images[Key](rows: Sequence[SheetRow], images: Mapping[Key, Path]) -> Matched[Key]:
    """A row may give a name with or without its ending, or any path that ends as the image's."""
    namesakes = defaultdict(list)
    for key, path in images.items():
        namesakes[_bare_name(path.name)].append(key)
    given: dict[Key, SheetRow] = {}
    spare = []
    for row in rows:
        parts = PurePosixPath(row.image.strip('"').replace("\\", "/")).parts or ("",)
        fits = {key: _fit(parts, images[key]) for key in namesakes[_bare_name(parts[-1])]}
        best = [key for key in fits if fits[key] == max(fits.values())]
        if len(best) > 1:
            raise EndingError(
                f'Line {row.line} of the case sheet, "{row.image}", could be '
                f"{images[best[0]]} or {images[best[1]]}. Give more of its path."
            )
        if not best:
            spare.append(row)
        elif (first := given.setdefault(best[0], row)).case != row.case:
            raise EndingError(
                f"Lines {first.line} and {row.line} of the case sheet put {row.image} in two "
                f'cases, "{first.case.name}" and "{row.case.name}".'
            )
    lacking = [_with_hint(path.name, spare) for key, path in images.items() if key not in given]
    return Matched(
        cases={key: given[key].case for key in images if key in given},
        spare_rows=spare,
        lacking=f"The case sheet has no row for {_listed(lacking)}." if lacking else "",
    )


def _column(table: Table, plain: str, pattern: str) -> int | None:
    """The plain heading wins, as where a sheet has both "image" and "slide"."""
    exact = table.column(plain)
    return table.column(pattern) if exact is None else exact


def _cases(table: Table, case: int, group: int | None) -> dict[str, Case]:
    """A case's group need be given on only one of its rows."""
    cases: dict[str, Case] = {}
    groups: dict[str, str] = {}
    grouped_on: dict[str, Row] = {}
    for row in table.rows:
        key = folded(row.cells[case])
        cases.setdefault(key, Case(printable(row.cells[case])))
        if group is not None and row.cells[group]:
            first = grouped_on.setdefault(key, row)
            if folded(first.cells[group]) != folded(row.cells[group]):
                raise EndingError(
                    f'{table.where(row)} puts case "{cases[key].name}" in "{row.cells[group]}", '
                    f'but line {first.line} puts it in "{first.cells[group]}".'
                )
            spelling = groups.setdefault(folded(row.cells[group]), row.cells[group])
            cases[key] = cases[key]._replace(group=printable(spelling))
    return cases


def _bare_name(name: str) -> str:
    """Without its ending. A spreadsheet also drops the leading zeros of a number."""
    has_ending = Path(name).suffix.lower() in IMAGE_SUFFIXES
    return re.sub(r"^0+(?=\d+$)", "", folded(stem(Path(name)) if has_ending else name))


def _fit(parts: Sequence[str], path: Path) -> tuple[int, bool, bool]:
    """To choose between namesakes: by their folders, and then by their exact names."""
    folders = zip(reversed(parts[:-1]), reversed(path.parts[:-1]), strict=False)
    shared = sum(folded(given) == folded(own) for given, own in folders)
    return shared, folded(parts[-1]) == folded(path.name), parts[-1] == stem(path)


def _with_hint(name: str, spare: Sequence[SheetRow]) -> str:
    rows = {_bare_name(row.image): row for row in spare[:1000]}
    for close in difflib.get_close_matches(_bare_name(name), rows, 1, 0.8):
        return f'{name} (line {rows[close].line} has "{rows[close].image}")'
    return name


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - _NAMED:,} more" if len(items) > _NAMED else ""
    return ", ".join(items[:_NAMED]) + more
