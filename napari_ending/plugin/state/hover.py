"""What there is to say about the nucleus under the mouse."""

from pathlib import Path

import numpy as np

from napari_ending.core.nuclei import clicking
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.nuclei.labels import Label, Source
from napari_ending.core.nuclei.matching import Outlines, nucleus_clicked
from napari_ending.plugin.state.app import App

_WHOSE = {
    Source.CLICK: "Your label",
    Source.ANSWER: "Your answer",
    Source.IMPORT: "Imported label",
    Source.PREDICTION: "Imported prediction",
}


def describe_nucleus(app: App, x: float, y: float) -> str:
    """The model's call, and any label, a line each. Nothing during a blind check."""
    if app.gallery.is_blind or not (ready := app.image_list.ready):
        return ""
    (entry, cached_slide), comparing = ready, app.comparing
    xy, mpp, before = np.array([x, y]), cached_slide.slide.mpp, comparing.shows_before
    found, lines = app.visible.nuclei_near((x, y, x, y)), []
    (row,) = nucleus_clicked(xy[None], Outlines(found.centres(before), found.rays(before)), mpp)
    if row >= 0:
        channel, confidence = (column[row] for column in found.calls(before))
        version = comparing.before if before else comparing.after
        call = f"Model {version.name}: {comparing.comparison.channels[channel].name}"
        lines.append(call if channel == BACKGROUND else f"{call}, {confidence:.0%}")
    # Those that a right-click here would remove.
    near = app.labelling.labels_near(entry.id, (x, y, x, y), mpp)
    labels = clicking.click(xy, None, near, found, mpp).old if near else []
    return "\n".join([*lines, *map(_describe_label, labels)])


def _describe_label(label: Label) -> str:
    origin = f" ({Path(label.file).name})" if label.file else ""
    return f"{_WHOSE[label.source]}: {label.name}{origin}"
