"""What a deep step costs the old classes, on tissue and reference nuclei that it never saw.

The standard is a quick step on the same labels, since what those take from an old class is meant.
Held-out tissue has few labels, so that model's probabilities stand in for the truth, and give each
class an expected F1. A call that it doubted is cheap to change, and a sure one is dear.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.inference.detector import Detector
from napari_ending.core.learning.deep.places import HeldOut
from napari_ending.core.learning.deep.teacher import Teacher
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.nuclei.channels import BACKGROUND, FIRST_CLASS
from napari_ending.core.nuclei.matching import label_of_each, pair_up
from napari_ending.core.nuclei.regions import in_any
from napari_ending.core.runtime.errors import EndingError

_FEWEST = 40
"""A class with fewer nuclei in some tissue cannot be measured there."""
_NOVEL_IS_REAL = 0.25
"""Too low for such a call ever to raise an F1 of over a half."""


class Harm(NamedTuple):
    """The fall in one class's F1."""

    loss: float
    name: str
    where: str


class Declined(EndingError):
    """A deep step that would harm an old class, however far it was pulled back."""

    @classmethod
    def because_of(cls, harm: Harm) -> Declined:
        return cls(
            f'The deep step was declined: it would cost "{harm.name}" {harm.loss:.2f} of its F1 on '
            f"{harm.where}. Nothing has changed. Label some nuclei of that class and try again, "
            "or take a quick step."
        )


class _Calls(NamedTuple):
    """One row for each nucleus that either model finds."""

    truth: NDArray[np.floating]
    """(nuclei, channels) probabilities."""
    before: NDArray[np.integer]
    after: NDArray[np.integer]


def measure_harm(
    teacher: Teacher,
    deep: Model,
    detectors: tuple[Detector, Detector],
    tissues: Mapping[str, Sequence[LabelledImage]],
    held_out: HeldOut,
) -> list[Harm]:
    """For each old class in each of `tissues`, and on the reference nuclei, the worst first."""
    calls = {"the reference nuclei": _on_reference(teacher.guess, deep)}
    for where, images in tissues.items():
        parts = [
            _on_image(teacher, deep, detectors, image, held_out)
            for image in images
            if held_out.on(image.slide.key)
        ]
        if parts:
            calls[where] = _Calls(*map(np.concatenate, zip(*parts, strict=True)))
    harms = []
    for where, (truth, before, after) in calls.items():
        for channel in teacher.protected:
            kin = deep.tree.kind_of[:, channel]
            is_true = truth @ kin
            if is_true.sum() >= _FEWEST:
                loss = _f1(kin[before], is_true) - _f1(kin[after], is_true)
                harms.append(Harm(loss, deep.channels[channel].name, where))
    return sorted(harms, reverse=True)


def _f1(is_called: NDArray[np.bool_], is_true: NDArray[np.floating]) -> float:
    return float(2 * is_true[is_called].sum() / (is_called.sum() + is_true.sum()))


def _on_reference(quick: Model, deep: Model) -> _Calls:
    old, new = (model.reference[model.reference.held_out] for model in (quick, deep))
    truth = np.eye(quick.heads.channels)[quick.heads.first_channel.numpy()[old.base_class]]
    return _Calls(truth, quick.heads.classify(old).channel, deep.heads.classify(new).channel)


def _on_image(
    teacher: Teacher,
    deep: Model,
    detectors: tuple[Detector, Detector],
    image: LabelledImage,
    held_out: HeldOut,
) -> _Calls:
    def candidates(detector: Detector) -> Candidates:
        grid, key = detector.grid(image.slide), image.slide.key
        tiles = sorted({tile for bounds in held_out.on(key) for tile in grid.tiles(tuple(bounds))})
        return Candidates.joined([part for _, part in detector.detect(image.cached_slide, tiles)])

    old, new = map(candidates, detectors)
    in_old, in_new = pair_up(old, new)
    called = deep.heads.classify(new).channel
    after = np.full(len(old), BACKGROUND)
    after[in_old] = called[in_new]
    # What only the new network finds is doubted, unless labels taught it to find more of those.
    novel = np.setdiff1d(np.flatnonzero(called >= FIRST_CLASS), in_new)
    novel = novel[~teacher.is_labelled.numpy()[called[novel]]]
    doubted = _NOVEL_IS_REAL * np.eye(deep.heads.channels)[called[novel]]
    calls = _Calls(
        np.concatenate([_truth(teacher, image, old), doubted]),
        np.append(teacher.guess.heads.classify(old).channel, [BACKGROUND] * len(novel)).astype(int),
        np.append(after, called[novel]),
    )
    is_held_out = held_out.holds(image.slide.key, np.concatenate([old.xy, new.xy[novel]]))
    return _Calls._make(column[is_held_out] for column in calls)


def _truth(teacher: Teacher, image: LabelledImage, found: Candidates) -> NDArray[np.floating]:
    """The quick step's probabilities, put right by any labels and fully labelled regions."""
    truth = teacher.guess.heads.probabilities(found).numpy()
    is_complete = in_any(image.regions_complete_for(teacher.new_names), found.xy)
    truth[np.ix_(is_complete, teacher.is_new.numpy())] = 0
    truth /= truth.sum(1, keepdims=True).clip(min=1e-9)
    label = label_of_each(image.labels, found)
    for row in np.flatnonzero(label >= 0):
        truth[row] = np.arange(truth.shape[1]) == teacher.channel_of(image.labels[label[row]])
    return truth
