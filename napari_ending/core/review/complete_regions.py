"""The nuclei of fully labelled regions: the only labelled tissue that can show a false call."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.inference.detector import Detector
from napari_ending.core.learning.quick.label_features import LabelFeatures
from napari_ending.core.nuclei.candidates import Located
from napari_ending.core.nuclei.matching import drawn_outline_at, holds_any
from napari_ending.core.nuclei.outlines import Floats
from napari_ending.core.nuclei.regions import in_any, tiles_for
from napari_ending.core.runtime.progress import Progress, silent


class Unlabelled(NamedTuple):
    """The candidates in fully labelled regions that have no label."""

    nuclei: Located
    image: NDArray[np.integer]
    """The index of the image that each is on."""


def unlabelled_in_regions(
    detector: Detector,
    images: Sequence[LabelledImage],
    features: LabelFeatures,
    progress: Progress = silent,
) -> Unlabelled:
    parts, indices = [Located.none(detector.network.width)], [0]
    for index, image in enumerate(images):
        if not image.fully_labelled:
            continue
        labelled = features.labelled[features.image == index]
        outline_at = drawn_outline_at(image.labels)
        tiles = tiles_for(detector.grid(image.slide), image.fully_labelled)
        for _, found in detector.detect(image.cached_slide, tiles, progress):
            has_label = holds_any(found, labelled.xy) | (outline_at(found.xy) >= 0)
            is_wanted = in_any(image.fully_labelled, found.xy) & ~has_label
            parts.append(Located.on(image.slide.key, found[is_wanted]))
            indices.append(index)
    return Unlabelled(Located.joined(parts), np.repeat(indices, list(map(len, parts))))


def is_complete_for(
    name: str, images: Sequence[LabelledImage], image: NDArray[np.integer], xy: Floats
) -> NDArray[np.bool_]:
    """Whether each position lies where every nucleus of that class has a label."""
    inside = np.zeros(len(xy), bool)
    for index, one in enumerate(images):
        if regions := one.regions_complete_for([name]):
            inside[image == index] = in_any(regions, xy[image == index])
    return inside
