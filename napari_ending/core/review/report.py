"""The self-contained report. It names no path, and no image but as a case."""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from napari_ending.core.counting.case_figure import draw_cases
from napari_ending.core.counting.cases import TITLES, CaseCount
from napari_ending.core.counting.checks.result import CheckResult
from napari_ending.core.review.assessment import Assessment
from napari_ending.core.review.crops import CROP_UM, Spot, crop
from napari_ending.core.review.forgetting import measure_forgetting
from napari_ending.core.review.methods import describe_images, describe_methods
from napari_ending.core.review.templates import render
from napari_ending.core.review.transitions import Transitions
from napari_ending.core.runtime.own_files import write_at_or_beside

_GALLERIES = 10
_CROPS = 8


class CohortFindings(NamedTuple):
    """A project's checks, and its counts by case."""

    checks: Mapping[str, CheckResult]
    """By the name of the version that each measured, and its class."""
    counts: Mapping[str, Sequence[CaseCount]]
    """By class."""
    pixel_sizes: Sequence[float]
    """Of each image that was counted."""
    current_checks: Sequence[CheckResult]
    """Those that the counts and the model in use rest on."""


def write_report(
    folder: Path,
    transitions: Transitions,
    assessment: Assessment,
    cohort: CohortFindings | None = None,
    *,
    pictures: bool = True,
) -> Path:
    """Write `report.html` and `report.json`. Without `pictures`, neither holds any tissue."""
    comparison, scores = transitions.comparison, assessment.scores
    cohort = cohort or CohortFindings({}, {}, [], [])
    forgetting = measure_forgetting(comparison)
    sizes = sorted(set(transitions.pixel_sizes.values()))
    of_images = cohort.pixel_sizes or list(transitions.pixel_sizes.values())
    methods = describe_methods(comparison.after, len(of_images), of_images, cohort.current_checks)
    page = render(
        "report.html",
        comparison=comparison,
        has_before=comparison.before.id != comparison.after.id,
        transitions=transitions,
        tissue=f"{describe_images(len(transitions.pixel_sizes), sizes)}. {transitions.coverage}",
        forgetting=forgetting,
        scores=scores,
        trend=assessment.trend,
        methods=methods,
        cohort=cohort,
        titles=TITLES,
        figures={name: _base64(draw_cases({name: c}, "svg")) for name, c in cohort.counts.items()},
        galleries=_galleries(transitions) if pictures else None,
        crop_um=CROP_UM,
    )
    figures = {
        "before": comparison.before.id,
        "after": comparison.after.id,
        "mpp": sizes,
        "tiles": {"counted": transitions.tiles_counted, "in_all": transitions.tiles_in_all},
        "unusable_images": len(transitions.unusable),
        "transitions": transitions.by_name(),
        "changes": {kind.name.lower(): count for kind, count in transitions.totals().items()},
        "forgetting": forgetting.model_dump(),
        "scores": scores.model_dump(),
        "mean_f1": {side: scores.means(side) for side in ("before", "after")},
        "checks": {title: check.model_dump() for title, check in cohort.checks.items()},
        "methods": methods,
    }
    data = json.dumps(figures, indent=1)
    write_at_or_beside(folder / "report.json", lambda path: path.write_text(data, "utf-8"))
    return write_at_or_beside(folder / "report.html", lambda path: path.write_text(page, "utf-8"))


def _galleries(transitions: Transitions) -> list[dict[str, Any]]:
    comparison = transitions.comparison
    cells = [(before, after) for before, after in transitions.cells() if before != after]
    return [
        {
            "before": comparison.name(before),
            "after": comparison.name(after),
            "count": transitions.counts[before, after],
            "kind": comparison.kind(before, after),
            "crops": [_jpeg(spot) for spot in transitions.examples(before, after)[:_CROPS]],
        }
        for before, after in cells[:_GALLERIES]
    ]


def _jpeg(spot: Spot) -> str:
    buffer = io.BytesIO()
    Image.fromarray(crop(spot)).save(buffer, "JPEG", quality=90)
    return _base64(buffer.getvalue())


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
