"""Other ways to classify nuclei from clicks: a forest, and the input of napari-convpaint."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch

from benchmarks import scoring
from napari_ending.core.images.slide import Box
from napari_ending.core.network.measurements import measure
from napari_ending.core.network.proposals import Proposals
from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.classes import RESERVED, channel_by_key, class_key, with_classes
from napari_ending.core.nuclei.labels import points_of
from napari_ending.core.nuclei.matching import nucleus_at

MPP = 0.5
DAB_PX = 3


class Forest:
    """An imitation of QuPath's object classifier: a random forest on shape and stain.

    It is given the nuclei that `outliner` finds.
    """

    def __init__(self, outliner):
        self._outliner, self._measured = outliner, {}

    def fit(self, user):
        from sklearn.ensemble import RandomForestClassifier

        features, names = [], []
        for image, labels in zip(user.images, user.labels, strict=True):
            found, measurements = self._measure(image)
            features.append(measurements[nucleus_at(points_of(labels), found, tolerance_px=np.inf)])
            names += [label.name for label in labels]
        self._classes = with_classes([], sorted(set(names)))
        channels = [channel_by_key(self._classes)[class_key(name)] for name in names]
        self._forest = RandomForestClassifier(50, random_state=0).fit(
            np.concatenate(features), channels
        )
        return self

    def predictions(self, images):
        channels = (*RESERVED, *self._classes)
        return [
            replace(found, channels=channels, channel=self._forest.predict(measurements))
            for found, measurements in map(self._measure, images)
        ]

    def _measure(self, image):
        slide = image.cached_slide.slide
        if slide not in self._measured:
            (found,) = scoring.predictions(self._outliner, [image])
            xy, radii = (torch.tensor(a * found.mpp / MPP).float() for a in (found.xy, found.radii))
            rgb = torch.from_numpy(pixels(slide))[None].float()
            proposals = Proposals(xy, radii, xy, xy, image=torch.zeros(len(xy), dtype=torch.long))
            self._measured[slide] = found, measure(rgb, proposals).numpy()
        return self._measured[slide]


@cache
def pixels(slide):
    shrink = MPP / slide.mpp
    return slide.read(Box(0, 0, *slide.size_at(shrink)), shrink).transpose(2, 0, 1).copy()


def dabs(slide, xy, values):
    """Of one size, or large nuclei would outweigh small ones in the pixel classifier."""
    canvas = np.zeros(pixels(slide).shape[1:], np.int32)
    outlines.paint(canvas, xy * slide.mpp / MPP, np.full((len(xy), outlines.RAYS), DAB_PX), values)
    return canvas
