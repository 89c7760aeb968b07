"""Other ways to classify nuclei from clicks. Both are given this project's outlines.

Neither starts with any class, so their clicks are shared evenly among all three.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import torch

from benchmarks import scoring
from napari_ending.core.images.slide import Box
from napari_ending.core.network.measurements import measure
from napari_ending.core.network.proposals import Proposals
from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.classes import RESERVED, with_classes
from napari_ending.core.nuclei.matching import nucleus_at

MPP = 0.5
DAB_PX = 3


class Peer:
    def __init__(self, outliner, teach, test):
        self._test = test
        self._found = scoring.predictions(outliner, test)
        self._teach_found = scoring.predictions(outliner, teach)

    def predictions(self, user):
        names = sorted({label.name for labels in user.labels for label in labels})
        channels = (*RESERVED, *with_classes([], names))
        self._fit(user, names)
        return [
            replace(found, channels=channels, channel=len(RESERVED) + self._classify(image, found))
            for image, found in zip(self._test, self._found, strict=True)
        ]

    def _clicked(self, user, names):
        """For each image with clicks: the image, the outlines clicked, and their classes."""
        for image, found, labels in zip(user.images, self._teach_found, user.labels, strict=True):
            if labels:
                xy = np.array([label[:2] for label in labels])
                hit = nucleus_at(xy, found, tolerance_px=np.inf)
                yield image, found[hit], [names.index(label.name) for label in labels]


class Forest(Peer):
    """An imitation of QuPath's object classifier: a random forest on shape and stain."""

    def _fit(self, user, names):
        from sklearn.ensemble import RandomForestClassifier

        clicked = list(self._clicked(user, names))
        features = np.concatenate([_measurements(image, found) for image, found, _ in clicked])
        classes = np.concatenate([classes for *_, classes in clicked])
        self._forest = RandomForestClassifier(50, random_state=0).fit(features, classes)

    def _classify(self, image, found):
        return self._forest.predict(_measurements(image, found)) if len(found) else found.channel


class Convpaint(Peer):
    """napari-convpaint. A click paints a nucleus's middle, and its middle votes on its class."""

    def __init__(self, *arguments, features):
        from napari_convpaint import ConvpaintModel

        super().__init__(*arguments)
        self._new_model = lambda: ConvpaintModel(fe_name=features, channel_mode="rgb")

    def _fit(self, user, names):
        clicked = list(self._clicked(user, names))
        self._model, self._classes = self._new_model(), len(names)
        self._model.train(
            [pixels(image.cached_slide.slide) for image, *_ in clicked],
            [
                dabs(image.cached_slide.slide, found.xy, np.add(classes, 1))
                for image, found, classes in clicked
            ],
        )

    def _classify(self, image, found):
        classes = self._model.segment(pixels(image.cached_slide.slide))
        votes = np.zeros((len(found) + 1, self._classes + 1))
        np.add.at(
            votes, (dabs(image.cached_slide.slide, found.xy, np.arange(len(found)) + 1), classes), 1
        )
        return votes[1:, 1:].argmax(1)


@cache
def pixels(slide):
    shrink = MPP / slide.mpp
    return slide.read(Box(0, 0, *slide.size_at(shrink)), shrink).transpose(2, 0, 1).copy()


def _scaled(found):
    return (np.float32(values * found.mpp / MPP) for values in (found.xy, found.radii))


def dabs(slide, xy, values):
    """Of one size, or large nuclei would outweigh small ones in the pixel classifier."""
    canvas = np.zeros(pixels(slide).shape[1:], np.int32)
    outlines.paint(canvas, xy * slide.mpp / MPP, np.full((len(xy), outlines.RAYS), DAB_PX), values)
    return canvas


def _measurements(image, found):
    xy, radii = map(torch.from_numpy, _scaled(found))
    rgb = torch.from_numpy(pixels(image.cached_slide.slide))[None].float()
    return measure(rgb, Proposals(xy, radii, xy, xy)).numpy()
