"""Labels as a table of points, as people, spreadsheets, QuPath, napari and scikit-image save it."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from napari_ending.core.exchange.annotations import Annotations, Mark, is_missing
from napari_ending.core.exchange.predictions import NO_CODE, UNTOUCHED, class_code
from napari_ending.core.exchange.spreadsheet import Row, Table, heading, read_table
from napari_ending.core.images.paths import IMAGE_SUFFIXES, stem
from napari_ending.core.images.pixel_size import PLAUSIBLE_MPP
from napari_ending.core.images.slide import Slide
from napari_ending.core.nuclei.classes import class_key

CLASS_HEADINGS = (r"class|classification|class ?name", r"cell ?type", "label")
"""The first that a table has is its class column."""

_POSITION = r"((centroid|cent(er|re)) ?)?{}( (centroid|coord|coordinate|position))?"
_UNIT = r"( (px|pixels?|um|microns?))?"
_INDEX = r"(axis|centroid) {}"
"""napari and scikit-image count rows and columns from the first pixel's centre."""
_COLUMNS = {
    "x": _POSITION.format("x") + _UNIT + "|" + _INDEX.format(1),
    "y": _POSITION.format("y") + _UNIT + "|" + _INDEX.format(0),
    "id": r"id",
    "image": r"image",
    "kind": r"object type",
    "source": r"source",
    "labelled": r"labelled",
    "code": r"class code",
}
_QUPATH_POINTS = r"x,y(,c)?(,z)?(,t)?,class(,name)?(,color)?"
_FIJI_MEASUREMENTS = {"Area", "Mean", "Min", "Max", "Slice", "Counter"}


class _Axis(NamedTuple):
    """A column of coordinates, and how they become pixels from the image's corner."""

    column: int
    scale: float
    shift: float


def read_point_table(path: Path, slide: Slide) -> Annotations:
    table = read_table(path, "|".join([*_COLUMNS.values(), *CLASS_HEADINGS]))
    columns = {name: table.column(pattern) for name, pattern in _COLUMNS.items()}
    axes = _axes(table, columns["x"], columns["y"], slide)
    columns["class"] = _class_column(table, slide)
    placed = [row for row in table.rows if _has_position(row, axes)]
    rows = _rows_of(slide, placed, columns["image"])

    left_out = {
        "without coordinates": len(table.rows) - len(placed),
        "of other images": len(placed) - len(rows),
    }
    annotations, ids = Annotations(skipped=+Counter(left_out)), set[str]()
    for row in rows:
        cells = {name: "" if c is None else row.cells[c] for name, c in columns.items()}
        is_a_copy = cells["id"] in ids  # That is how a row is added in a spreadsheet.
        ids.add(cells["id"])
        if cells["kind"].casefold() in ("annotation", "tile", "tma core"):
            annotations.skipped["that are annotations, tiles or TMA cores"] += 1
        elif _is_untouched(cells, columns["code"]) and not (is_a_copy and cells["id"]):
            annotations.skipped[UNTOUCHED] += 1
        else:
            x, y = (table.number(row, axis.column) * axis.scale + axis.shift for axis in axes)
            nucleus = int(cells["id"]) if cells["id"].isdecimal() else None
            annotations.add_mark(Mark(x, y, cells["class"], nucleus))
    return annotations


def are_class_names(values: list[str]) -> bool:
    """Whether a column called "label" holds classes. Often it numbers objects or names files."""
    given = [value.casefold() for value in values if not is_missing(value)]
    are_numbers = any(re.fullmatch(r"[\d.,+-]+", value) for value in given)
    are_files = any(suffix in value for value in set(given) for suffix in IMAGE_SUFFIXES)
    are_numbered = len(set(given)) == len(given) > 2 and all(v[-1].isdigit() for v in given)
    return not (are_numbers or are_files or are_numbered)


def _axes(table: Table, x: int | None, y: int | None, slide: Slide) -> list[_Axis]:
    if x is None or y is None:
        raise ValueError("it needs a header row with the columns x, y and class")
    if table.column(_INDEX.format(2)) is not None:
        raise ValueError("its points have three axes, and an image has two")
    # QuPath measures from the scanned area's corner.
    is_qupath = table.header[x].startswith("Centroid X") or (
        table.path.suffix.lower() == ".tsv" and re.fullmatch(_QUPATH_POINTS, ",".join(table.header))
    )
    origin = slide.scanned_origin if is_qupath else (0, 0)
    axes = []
    for column, mpp, shift in zip((x, y), _recorded_mpp(slide), origin, strict=True):
        name = heading(table.header[column])
        scale = 1 / mpp if re.search(r" (um|microns?)$", name) else 1
        axes.append(_Axis(column, scale, 0.5 if name[-1].isdigit() else shift))
    return axes


def _recorded_mpp(slide: Slide) -> tuple[float, float]:
    """Another program took each axis's pixel size from the image, whatever is in use here."""
    recorded, (low, high) = slide.calibration, PLAUSIBLE_MPP
    if recorded and low <= recorded.x <= high and low <= recorded.y <= high:
        return recorded.x, recorded.y
    return slide.mpp, slide.mpp


def _class_column(table: Table, slide: Slide) -> int:
    advice = 'Add a column "class" with the name of each nucleus\'s class'
    column = next((c for c in map(table.column, CLASS_HEADINGS) if c is not None), None)
    if column is None:
        raise ValueError(f"it has no class column. {advice}")
    if heading(table.header[column]) == "label":
        values = [row.cells[column] for row in table.rows]
        is_fijis = "Label" in table.header and not _FIJI_MEASUREMENTS.isdisjoint(table.header)
        if is_fijis or stem(Path(slide.name)) in values or not are_class_names(values):
            raise ValueError(
                f'it has no class column, since "{table.header[column]}" names or numbers '
                f"its objects or images. {advice}"
            )
    if table.rows and all(is_missing(row.cells[column]) for row in table.rows):
        raise ValueError(f'no row has a value in its class column, "{table.header[column]}"')
    return column


def _has_position(row: Row, axes: list[_Axis]) -> bool:
    """A lone cell is a note, whichever column it is in."""
    is_note = sum(map(bool, row.cells)) == 1
    return not is_note and not all(is_missing(row.cells[axis.column]) for axis in axes)


def _rows_of(slide: Slide, rows: list[Row], column: int | None) -> list[Row]:
    """Of a table of several images, this one's rows."""
    images = {row.cells[column] for row in rows} - {""} if column is not None else set()
    if column is None or len(images) < 2:
        return rows
    names = {class_key(slide.name), class_key(stem(Path(slide.name)))}
    own = {image for image in images if class_key(re.split(r"[/\\]", image)[-1]) in names}
    if not own:
        raise ValueError(f'its rows are of other images than {slide.name}, such as "{min(images)}"')
    return [row for row in rows if row.cells[column] in own]


def _is_untouched(cells: dict[str, str], code: int | None) -> bool:
    """Whether the row is a prediction of ours. QuPath's table of our GeoJSON has `labelled`."""
    is_ours = cells["source"].casefold() == "prediction"
    if not is_ours and not (cells["code"] and re.fullmatch(r"0([.,]0*)?", cells["labelled"])):
        return False
    if code is None:
        raise ValueError(NO_CODE)
    return re.sub(r"[.,]0{1,2}$|\D", "", cells["code"]) == str(class_code(cells["class"]))
