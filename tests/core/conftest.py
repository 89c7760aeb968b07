import numpy as np
import pytest

from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.images.opening import open_slide
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.learning.quick.label_features import describe_labels
from napari_ending.core.learning.quick.step import quick_step
from napari_ending.core.nuclei.labels import Label


class Tissue:
    """The nest's candidates, the bundled model's class for each, and a way to label them."""

    def __init__(self, model, pixels):
        self.cached_slide = CachedSlide(open_slide(pixels, 0.5))
        with detecting(model.network, "cpu") as self._detector:
            ((_, self.found),) = self._detector.detect(self.cached_slide)
        self.names = self.calls(model)

    def some(self, name, count, seed=0):
        return np.random.default_rng(seed).permutation(np.flatnonzero(self.names == name))[:count]

    def features(self, rows_by_name, regions=()):
        labels = [
            Label(*self.found.xy[row], name, id=row + 1)
            for name, rows in rows_by_name.items()
            for row in rows
        ]
        return describe_labels(self._detector, [LabelledImage(self.cached_slide, labels, regions)])

    def teach(self, model, rows_by_name, regions=(), **options):
        return quick_step(model, self.features(rows_by_name, regions), **options)

    def calls(self, model):
        return np.array([c.name for c in model.channels])[model.heads.classify(self.found).channel]


@pytest.fixture(scope="session")
def tissue(model, nest):
    return Tissue(model, nest)


@pytest.fixture(scope="module")
def slide(patch):
    return open_slide(patch, 0.5)
