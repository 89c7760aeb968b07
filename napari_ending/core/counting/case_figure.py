"""The figure of cases by group: a dot for each case, and a line for each group's median."""

import io
import math
import warnings
from collections.abc import Mapping, Sequence
from itertools import groupby
from statistics import median
from textwrap import fill
from typing import Any

from napari_ending.core.counting.cases import CaseCount

PRINT_DPI = 300

_STYLE: Any = {
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # A name may hold dollar signs.
    "svg.fonttype": "none",
    "svg.hashsalt": "",
}
_INK, _GREY = "#1b4f8a", "#6b6b6b"
_MOST_NAMES = 40
_WIDEST_LINEAR = 20
"""An axis that reached further than this many medians would flatten most cases."""
_COLUMN_INCHES, _PAGE_INCHES = 3.4, 7.0
_LETTER_INCHES = 0.07


def draw_cases(
    counts: Mapping[str, Sequence[CaseCount]], form: str, dpi: float = PRINT_DPI
) -> bytes:
    """One panel for each class of `counts`, as "svg" or "png"."""
    import matplotlib  # Here, since it takes a third of a second to import.
    from matplotlib.figure import Figure

    cases = max(map(len, counts.values()))
    width = min(max(_COLUMN_INCHES, 1.2 + 0.24 * cases), _PAGE_INCHES)
    names = [_clipped(row.case.name) for rows in counts.values() for row in rows]
    names_inches = _LETTER_INCHES * max(map(len, names), default=0) if cases <= _MOST_NAMES else 0
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # SVG leaves fonts to its reader.
        figure = Figure((width, 0.9 + names_inches + 2.1 * len(counts)), layout="constrained")
        panels = figure.subplots(len(counts), squeeze=False)[:, 0]
        for axes, (name, rows) in zip(panels, counts.items(), strict=True):
            _draw_panel(axes, name, [row for row in rows if row.area_mm2], axes is panels[-1])
        keys: dict[str, Any] = {}
        for axes in panels:
            handles, labels = axes.get_legend_handles_labels()
            keys |= dict(zip(labels, handles, strict=True))
        columns = 3 if width > 1.5 * _COLUMN_INCHES else 1
        figure.legend(
            handles=list(keys.values()), loc="outside lower center", ncols=columns, frameon=False
        )
        file = io.BytesIO()
        figure.savefig(file, format=form, dpi=dpi, metadata={"Date": None} if form == "svg" else {})
    return file.getvalue()


def _draw_panel(axes: Any, name: str, rows: Sequence[CaseCount], with_names: bool) -> None:
    is_corrected = all(row.corrected for row in rows)
    places: list[int] = []
    names: list[str] = []
    for group, members in groupby(rows, lambda row: row.case.group):
        own = sorted(members, key=lambda row: row.per_mm2 or 0)
        first = places[-1] + 2 + len(rows) // 20 if places else 0
        x = range(first, first + len(own))
        _draw_group(axes, x, own, is_corrected)
        title = f"{fill(group, 24)}\nn = {len(own)}".strip()
        axes.text(
            (x[0] + x[-1]) / 2, 1.02, title, transform=axes.get_xaxis_transform(), ha="center"
        )
        places += x
        names += [row.case.name for row in own]
    axes.set_ylabel(f"{fill(name, 30)}\nper mm² of tissue")
    densities = [row.per_mm2 for row in rows if row.per_mm2]
    if densities and axes.get_ylim()[1] > _WIDEST_LINEAR * median(densities):
        # Logarithmic, but linear near zero, which some cases have.
        axes.set_yscale("symlog", linthresh=10 ** math.floor(math.log10(min(densities))))
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter("{x:,.10g}")
    if with_names and len(rows) <= _MOST_NAMES:
        axes.set_xticks(places, [_clipped(name) for name in names], rotation=90)
    else:
        axes.set_xticks([])
    axes.set_xlabel("Cases" if with_names and len(rows) > _MOST_NAMES else "")


def _draw_group(axes: Any, x: range, rows: Sequence[CaseCount], is_corrected: bool) -> None:
    """The median is of corrected figures only if every case of the panel has one."""
    raw = [row.per_mm2 or 0 for row in rows]
    axes.plot(x, raw, "o", ms=4, mfc="white", mec=_GREY, clip_on=False, label="Model's count")
    corrected = {at: c for at, row in zip(x, rows, strict=True) if (c := row.corrected_per_mm2)}
    values = [c.value for c in corrected.values()]
    if corrected:
        reach = [[c.value - c.low for c in corrected.values()]]
        reach += [[c.high - c.value for c in corrected.values()]]
        style = {"fmt": "o", "ms": 4, "color": _INK, "elinewidth": 1, "clip_on": False}
        axes.errorbar(list(corrected), values, reach, label="Corrected, 95% interval", **style)
    middle, colour, label = (
        (median(values), _INK, "Median, corrected")
        if is_corrected
        else (median(raw), _GREY, "Median of the model's counts")
    )
    axes.hlines(middle, x[0] - 0.5, x[-1] + 0.5, colour, linewidth=1, zorder=0, label=label)


def _clipped(name: str) -> str:
    """Long names often differ only at one end."""
    return name if len(name) <= 30 else f"{name[:14]}…{name[-14:]}"
