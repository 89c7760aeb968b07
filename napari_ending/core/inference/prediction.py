"""From a slide to its classified nuclei, one tile at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.class_outlines import class_outlines
from napari_ending.core.inference.clicks import nuclei_under
from napari_ending.core.inference.detector import Detector
from napari_ending.core.model.heads import Calls
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.nuclei.classes import RESERVED, channel_by_key, class_key, with_classes
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.nuclei.matching import drawn_outline_at, holds_any, nucleus_at
from napari_ending.core.nuclei.outlines import rays_of
from napari_ending.core.nuclei.regions import Region, in_any, tiles_for
from napari_ending.core.runtime.progress import Progress, silent


def stream_nuclei(
    detector: Detector,
    model: Model,
    cached_slide: CachedSlide,
    *,
    regions: Sequence[Region] = (),
    labels: Sequence[Label] = (),
    progress: Progress = silent,
) -> Iterator[Nuclei]:
    """The labelled nuclei, then each tile's others. With `regions`, only those inside one."""
    slide = cached_slide.slide
    classes = with_classes(model.classes, (label.name for label in labels))

    def as_nuclei(found: Candidates, calls: Calls, labelled: bool) -> Nuclei:
        by_people = np.full(len(found), labelled)
        nuclei = Nuclei(found.xy, found.radii, *calls, by_people, (*RESERVED, *classes), slide.mpp)
        wanted = calls.channel != BACKGROUND
        return nuclei[wanted & in_any(regions, found.xy) if regions else wanted]

    def outlined[Table: (Candidates, Nuclei)](nuclei: Table, channel: NDArray[np.uint8]) -> Table:
        return replace(nuclei, radii=class_outlines(model, slide, nuclei, channel))

    # Reversed, so that of two labels on one nucleus the later is kept.
    labels = labels[::-1]
    under, _ = nuclei_under(detector, cached_slide, labels)
    channels = channel_by_key(classes)
    named = np.array([channels[class_key(label.name)] for label in labels], np.uint8)
    drawn = _with_drawn_outlines(under, labels)
    _, first = np.unique(nucleus_at(drawn.xy, drawn), return_index=True)
    shown = _with_drawn_outlines(outlined(under, named), labels)
    yield as_nuclei(
        shown[first], Calls(named[first], np.ones(len(first), np.float32)), labelled=True
    )

    outline_at = drawn_outline_at(labels)
    tiles = tiles_for(detector.grid(slide), regions)
    for _, found in detector.detect(cached_slide, tiles, progress):
        if labels:
            was_clicked = holds_any(found, under.xy)
            was_redrawn = outline_at(found.xy) >= 0
            found = found[~was_clicked & ~was_redrawn]
        nuclei = as_nuclei(found, model.heads.classify(found), labelled=False)
        yield outlined(nuclei, nuclei.channel)


def _with_drawn_outlines(under: Candidates, labels: Sequence[Label]) -> Candidates:
    """The nucleus under each label, with the label's own outline where it has one."""
    xy, radii = under.xy.copy(), under.radii.copy()
    for row, label in enumerate(labels):
        if label.outline:
            xy[row] = label.x, label.y
            radii[row] = rays_of(label.outline, (label.x, label.y))
    return replace(under, xy=xy, radii=radii)
