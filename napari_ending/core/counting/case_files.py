"""Writing `cases.csv` and its figure, as both `predict --cases` and the plugin do."""

import csv
import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from napari_ending.core.counting.case_figure import draw_cases
from napari_ending.core.counting.case_sheet import match_images, read_case_sheet
from napari_ending.core.counting.cases import Case, CaseCount, CaseImage, count_by_case
from napari_ending.core.exchange.cohort import summing_up
from napari_ending.core.exchange.spreadsheet import to_cell
from napari_ending.core.exchange.tables import ENCODING, Summary
from napari_ending.core.images.paths import distinct_names
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.nuclei.classes import UNCLASSIFIED
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.own_files import write_at_or_beside

logger = logging.getLogger(__name__)

ByClass = Mapping[str, Sequence[CaseCount]]


def write_case_files(folder: Path, counts: ByClass, model_id: str, drawn: Sequence[str]) -> Path:
    """The table has every class, and the figure those `drawn`. Returns the table's path."""
    path = write_at_or_beside(folder / "cases.csv", partial(_write_table, counts, model_id))
    for form in ("svg", "png"):
        figure = draw_cases({name: counts[name] for name in drawn}, form)
        write_at_or_beside(folder / f"cases.{form}", partial(Path.write_bytes, data=figure))
    return path


def counted_classes(model: Model) -> list[str]:
    """Each followed by its subtypes, and unclassified nuclei last."""
    names = [model.channels[c].name for c in model.tree.in_order() if c != BACKGROUND]
    return sorted(names, key=lambda name: name == UNCLASSIFIED)


def cases_of(images: Sequence[Path], sheet: Path) -> list[Case]:
    """Each image's case. An image that the sheet lacks is an error."""
    matched = match_images(read_case_sheet(sheet), dict(enumerate(images)))
    if matched.lacking:
        raise EndingError(f"{sheet}: {matched.lacking}")
    return list(matched.cases.values())


def sum_up_folder(folder: Path, images: Sequence[Path], sheet: Path, model: Model) -> Path:
    """After a run of `images`. The sheet's other images count too, if `model` has done them."""
    with summing_up(folder) as finished:
        summaries = {one.image: one for one in finished if one.model == model.id}
        cohort = _cohort(summaries, images, sheet)
        names = counted_classes(model)
        counts = {name: count_by_case(cohort, name) for name in names}
        return write_case_files(folder, counts, model.id, names[:-1])


def _cohort(
    summaries: Mapping[str, Summary], images: Sequence[Path], sheet: Path
) -> list[CaseImage]:
    paths = {name: Path(name) for name in summaries}
    paths |= dict(zip(distinct_names(list(images)), images, strict=True))
    matched = match_images(read_case_sheet(sheet), paths)
    if matched.spare:
        logger.warning(f"{sheet}: {matched.spare} Their cases are counted without them.")
    cohort = [CaseImage(-1, row.case) for row in matched.spare_rows]
    for number, (name, case) in enumerate(matched.cases.items()):
        summary = summaries.get(name)
        tally = summary.tallies[0] if summary and summary.tallies else None
        cohort.append(CaseImage(number, case, tally, summary.verdict if summary else None))
    return cohort


def _write_table(counts: ByClass, model_id: str, path: Path) -> None:
    rows = [
        _cells(name, row) | {"model": model_id}
        for of_one_case in zip(*counts.values(), strict=True)
        for name, row in zip(counts, of_one_case, strict=True)
    ]
    with path.open("w", encoding=ENCODING, newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)


def _cells(name: str, row: CaseCount) -> dict[str, str]:
    """A case without a counted image has empty cells, and not zeros."""

    def cell(value: float | None, form: str = ".0f") -> str:
        return f"{value:{form}}" if row.images and value is not None else ""

    area = row.area_mm2
    cells = {
        "case": to_cell(row.case.name),
        "group": to_cell(row.case.group),
        "class": to_cell(name),
        "count": cell(row.count),
        "area_mm2": cell(area, ".6f"),
        "per_mm2": cell(row.count / area if area else None, ".1f"),
        "percent": cell(100 * row.count / row.nuclei if row.nuclei else None, ".2f"),
        "all_nuclei": cell(row.nuclei),
        "total": cell(row.total),
        "total_per_mm2": cell(row.per_mm2, ".1f"),
    }
    for title, figure in {
        "corrected": row.corrected,
        "corrected_per_mm2": row.corrected_per_mm2,
    }.items():
        for ending, field in {"": "value", "_low": "low", "_high": "high"}.items():
            cells[title + ending] = cell(getattr(figure, field, None), ".1f")
    answers = cell(row.corrected.n if row.corrected else None)
    return cells | {"answers": answers, "images": str(len(row.images)), "note": row.note}
