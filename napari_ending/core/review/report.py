"""The self-contained report of a review. It names no image and no path."""

import base64
import io
import json
from pathlib import Path

from PIL import Image

from napari_ending.core.review.assessment import Assessment
from napari_ending.core.review.crops import CROP_UM, Spot, crop
from napari_ending.core.review.forgetting import measure_forgetting
from napari_ending.core.review.templates import render
from napari_ending.core.review.transitions import Transitions
from napari_ending.core.runtime.files import replacing

_GALLERIES = 10
_CROPS = 8


def write_report(
    folder: Path, transitions: Transitions, assessment: Assessment, check: str = ""
) -> Path:
    """Write `report.html` and `report.json`. `check` describes a random-sample check, if any."""
    comparison, scores = transitions.comparison, assessment.scores
    cells = [(b, a) for b, a in zip(*transitions.counts.nonzero(), strict=True) if b != a]
    galleries = [
        {
            "before": comparison.name(before),
            "after": comparison.name(after),
            "count": transitions.counts[before, after],
            "kind": comparison.kind(before, after),
            "crops": [_jpeg(spot) for spot in transitions.examples(before, after)[:_CROPS]],
        }
        for before, after in sorted(cells, key=lambda c: -transitions.counts[c])[:_GALLERIES]
    ]
    forgetting = measure_forgetting(comparison)
    sizes = sorted(set(transitions.pixel_sizes.values()))
    page = render(
        "report.html",
        comparison=comparison,
        transitions=transitions,
        tissue=f"{len(transitions.pixel_sizes):,} image(s), at "
        f"{', '.join(f'{mpp:.4g}' for mpp in sizes)} µm/px. {transitions.coverage}",
        forgetting=forgetting,
        scores=scores,
        trend=assessment.trend,
        check=check,
        galleries=galleries,
        crop_um=CROP_UM,
    )
    figures = {
        "before": comparison.before.id,
        "after": comparison.after.id,
        "mpp": sizes,
        "tiles": {"counted": transitions.tiles_counted, "in_all": transitions.tiles_in_all},
        "transitions": transitions.by_name(),
        "changes": {kind.name.lower(): count for kind, count in transitions.totals().items()},
        "forgetting": forgetting.model_dump(),
        "scores": scores.model_dump(),
        "mean_f1": {side: scores.means(side) for side in ("before", "after")},
    }
    with replacing(folder / "report.html") as html, replacing(folder / "report.json") as data:
        html.write_text(page, encoding="utf-8")
        data.write_text(json.dumps(figures, indent=1), encoding="utf-8")
    return folder / "report.html"


def _jpeg(spot: Spot) -> str:
    buffer = io.BytesIO()
    Image.fromarray(crop(spot)).save(buffer, "JPEG", quality=90)
    return base64.b64encode(buffer.getvalue()).decode()
