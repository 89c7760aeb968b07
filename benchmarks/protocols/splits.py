"""The data of each protocol: its classes in order, and what a step may see of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.datasets import CONSEP3, load
from benchmarks.workspace import trained
from napari_ending import load_model


@dataclass(frozen=True)
class Split:
    name: str
    folders: tuple[str, str]
    """To train on, and to score on. If they are the same, every fourth image is held out."""
    classes: tuple[str, ...]
    rename: dict[str, str]
    pretrained: Callable
    """Gives a model that has seen nothing of this data set."""
    updates: tuple[int, int] = (800, 400)
    """Of step 1, and of each later step."""

    @property
    def train(self):
        return self._images(0)

    @property
    def test(self):
        return self._images(1)

    def steps(self, protocol):
        """Protocol 2-1 is two classes in step 1, and one in each later step."""
        first, later = map(int, protocol.split("-"))
        rest = range(first, len(self.classes), later)
        return [self.classes[:first], *(self.classes[i : i + later] for i in rest)]

    def seen_by(self, step, disjoint=False):
        """The images with a nucleus of the step's classes and, if disjoint, of no later class."""
        future = self.classes[self.classes.index(step[-1]) + 1 :] if disjoint else ()
        return [
            image
            for image in self.train
            if np.isin(image.classes(self.rename), step).any()
            and not np.isin(image.classes(self.rename), future).any()
        ]

    def _images(self, side):
        images = load(self.folders[side])
        if self.folders[0] != self.folders[1]:
            return images
        return [image for index, image in enumerate(images) if (index % 4 == 1) == side]


def _no_consep():
    return trained("no-consep")


_CONSEP = ("other", "epithelial", "spindle"), CONSEP3, _no_consep
CONSEP = Split("consep", ("consep/train", "consep/test"), *_CONSEP, updates=(1600, 1000))
HELD_OUT = Split("consep-held-out", ("consep/train", "consep/train"), *_CONSEP)
MONUSAC = Split(
    "monusac",
    ("monusac/fold_a", "monusac/fold_b"),
    ("epithelial", "lymphocyte", "macrophage", "neutrophil"),
    {},
    load_model,
)
