"""A user who labels a data set from its ground truth."""

import numpy as np

from benchmarks import scoring
from benchmarks.datasets import MATCH_UM, UNSCORED
from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.inference.detector import detecting
from napari_ending.core.learning.quick.label_features import describe_labels
from napari_ending.core.learning.quick.step import quick_step
from napari_ending.core.learning.suggestions.choices import questions
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.nuclei.classes import UNCLASSIFIED
from napari_ending.core.nuclei.labels import Label, Source


class SimulatedUser:
    """Clicks the centres of true nuclei, drawn at random, whether or not the model found them.

    With `hidden`, that share of the nuclei is never labelled, and can be scored on.
    """

    def __init__(self, images, rename, seed, hidden=0.0):
        self.images = images
        self.labels = [[] for _ in images]
        self._random = np.random.default_rng(seed)
        self._classes = [image.classes(rename) for image in images]
        self.is_hidden = [self._random.random(len(image.xy)) < hidden for image in images]
        self._is_open = [~is_hidden for is_hidden in self.is_hidden]

    def click(self, name, count, wrong=0, one_image=False):
        """`wrong` of the clicks land on nuclei of other classes."""
        members = [classes == name for classes in self._classes]
        if one_image:
            chosen = self._random.choice([i for i, own in enumerate(members) if own.sum() >= 100])
            members = [own & (index == chosen) for index, own in enumerate(members)]
        self._label_some(members, count - wrong, name)
        self._label_some([classes != name for classes in self._classes], wrong, name)
        return self

    def correct(self, results, count, about=None):
        """Put right some of the wrong calls in `results`: any, or only those about one class."""
        errors = []
        for image, classes, found in zip(self.images, self._classes, results, strict=True):
            calls = scoring.calls_of_true_nuclei(image, found)
            is_wrong = (calls != classes) & (calls != "") & (classes != UNSCORED)
            errors.append(is_wrong & ((calls == about) | (classes == about) | (about is None)))
        self._label_some(errors, count)
        return self

    def answer(self, model, count):
        """Answer one gallery. It holds only nuclei whose true class is known and may be told."""
        parts, places = [], []
        with detecting(model.network) as detector:
            for index, image in enumerate(self.images):
                found = Candidates.joined([part for _, part in detector.detect(image.cached_slide)])
                radius = MATCH_UM / image.cached_slide.slide.mpp
                truth, guess = scoring.pairs_within(image.xy, found.xy, radius)
                may_ask = self._is_open[index][truth]
                parts.append(found[guess[may_ask]])
                places += [(index, row) for row in truth[may_ask]]
        for asked in questions(model, Candidates.joined(parts), count):
            self._label(*places[asked], source=Source.ANSWER)
        return self

    def teach(self, model, only_labelled=False):
        """With `only_labelled`, the model is given no image that lacks a label."""
        images = [
            LabelledImage(image.cached_slide, labels)
            for image, labels in zip(self.images, self.labels, strict=True)
            if labels or not only_labelled
        ]
        with detecting(model.network) as detector:
            return quick_step(model, describe_labels(detector, images, warn=False))

    def _label_some(self, masks, count, name=None):
        places = [
            (index, row)
            for index, mask in enumerate(masks)
            for row in np.flatnonzero(mask & self._is_open[index])
        ]
        for chosen in self._random.permutation(len(places))[:count]:
            self._label(*places[chosen], name)

    def _label(self, index, row, name=None, source=Source.CLICK):
        name = name or str(self._classes[index][row])
        self._is_open[index][row] = False
        self.labels[index].append(
            Label(*self.images[index].xy[row], UNCLASSIFIED if name == UNSCORED else name, source)
        )
