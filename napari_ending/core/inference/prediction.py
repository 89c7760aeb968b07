"""From a slide to its classified nuclei, one tile at a time."""

from collections.abc import Iterator, Sequence

import numpy as np

from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.clicks import nuclei_under
from napari_ending.core.inference.detector import Detector
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.nuclei.classes import RESERVED, channel_by_key, class_key, with_classes
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.nuclei.labels import Label, outlining, positions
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

    def nuclei(found: Candidates, channel: np.ndarray, confidence: np.ndarray | None) -> Nuclei:
        labelled = np.full(len(found), confidence is None)
        certainty = np.ones(len(found), np.float32) if confidence is None else confidence
        result = Nuclei(
            found.xy, found.radii, channel, certainty, labelled, (*RESERVED, *classes), slide.mpp
        )
        inside = in_any(regions, found.xy) if regions else True
        return result[(channel != BACKGROUND) & inside]

    # Reversed, so that of two labels on one nucleus the later is kept.
    labels = labels[::-1]
    under, _ = nuclei_under(detector, cached_slide, positions(slide, labels))
    spoken_for = under.xy @ (1, 1j)
    for row, label in enumerate(labels):
        if label.outline:
            under.xy[row], under.radii[row] = label[:2], rays_of(label.outline, label[:2])
    _, first = np.unique(under.xy @ (1, 1j), return_index=True)
    channels = channel_by_key(classes)
    named = np.array([channels[class_key(label.name)] for label in labels], np.uint8)
    yield nuclei(under[first], named[first], None)

    redrawn = outlining(labels)
    for _, found in detector.detect(
        cached_slide, tiles_for(detector.grid(slide), regions), progress
    ):
        if labels:
            found = found[~np.isin(found.xy @ (1, 1j), spoken_for) & (redrawn(found.xy) < 0)]
        yield nuclei(found, *model.heads.classify(found.prototypes))
