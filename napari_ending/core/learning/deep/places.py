"""Which squares of tissue a deep step trains on, and which it holds out to check itself."""

import itertools
import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.images.slide import Box
from napari_ending.core.inference.detector import Detector
from napari_ending.core.learning.quick.tissue import sample_tiles
from napari_ending.core.nuclei.labels import points_of
from napari_ending.core.nuclei.outlines import MAX_RADIUS_PX, Floats
from napari_ending.core.runtime.progress import Progress

_MAX_LABELLED = 256

_SQUARE_PX = 256
_MAX_UNLABELLED = 96
_OTHER_TILES = 24
_MOST_HELD_OUT = 24
_FEWEST_HELD_OUT = 4
_ONE_UNLABELLED_IN = 3
_ONE_LABELLED_IN = 12


class Place(NamedTuple):
    """A square of one image, in the network's pixels."""

    image: int
    square: Box


class HeldOut:
    """The squares that the step never sees."""

    def __init__(
        self, detector: Detector, images: Sequence[LabelledImage], places: list[Place]
    ) -> None:
        self._bounds = defaultdict[int, list[NDArray[np.floating]]](list)
        for index, square in places:
            slide = images[index].slide
            self._bounds[slide.key].append(np.multiply(square, detector.grid(slide).shrink))

    def on(self, key: int) -> list[NDArray[np.floating]]:
        """Left, top, right and bottom at full resolution, for the image of that `Slide.key`."""
        return self._bounds.get(key, [])

    def holds(self, keys: NDArray[np.int64] | int, xy: Floats) -> NDArray[np.bool_]:
        inside = np.zeros(len(xy), bool)
        for key, squares in self._bounds.items():
            for bounds in squares:
                inside |= (keys == key) & ((xy >= bounds[:2]) & (xy < bounds[2:])).all(1)
        return inside


def square_at(x: float, y: float) -> Box:
    left, top = (int(value // _SQUARE_PX) * _SQUARE_PX for value in (x, y))
    return Box(left, top, left + _SQUARE_PX, top + _SQUARE_PX)


def choose_places(
    detector: Detector, images: Sequence[LabelledImage], own: int, progress: Progress
) -> tuple[list[Place], HeldOut]:
    """The first `own` images are the user's. Some of those, and some of the rest, are held out."""
    labelled, near_labels = defaultdict[Place, set[str]](set), set[Place]()
    corners = list(itertools.product((-MAX_RADIUS_PX, MAX_RADIUS_PX), repeat=2))
    for index, image in enumerate(images):
        shrink = detector.grid(image.slide).shrink
        for label in image.labels:
            x, y = label.x / shrink, label.y / shrink
            labelled[Place(index, square_at(x, y))].add(label.name)
            near_labels |= {Place(index, square_at(x + dx, y + dy)) for dx, dy in corners}
    others = [p for p in _places_with_nuclei(detector, images, own, progress) if p not in labelled]
    random.Random(0).shuffle(others)
    by_class = _in_turns_by_class(labelled)

    free = [place for place in others if place not in near_labels]
    held_out = [p for p in free if p.image < own][::_ONE_UNLABELLED_IN][:_MOST_HELD_OUT]
    if len(held_out) < _FEWEST_HELD_OUT:  # Labels are everywhere, so some can be spared.
        held_out += by_class[::-1][: min(len(by_class) // _ONE_LABELLED_IN, _MOST_HELD_OUT)]
    held_out += [p for p in free if p.image >= own][::_ONE_UNLABELLED_IN]
    chosen = [p for p in by_class if p not in held_out][:_MAX_LABELLED]
    # The sample tissue comes first, since it stands for every other laboratory.
    others.sort(key=lambda place: place.image < own)
    chosen += [p for p in others if p not in held_out][:_MAX_UNLABELLED]
    return chosen, HeldOut(detector, images, held_out)


def _in_turns_by_class(labelled: dict[Place, set[str]]) -> list[Place]:
    """The classes take turns, so that a rare one loses nothing when the end is cut off."""
    taken, turn = defaultdict[str, int](int), {}
    for place in random.Random(0).sample(sorted(labelled), len(labelled)):
        turn[place] = min(taken[name] for name in labelled[place])
        for name in labelled[place]:
            taken[name] += 1
    return sorted(turn, key=turn.__getitem__)


def _places_with_nuclei(
    detector: Detector, images: Sequence[LabelledImage], own: int, progress: Progress
) -> list[Place]:
    """On the user's tiles with labels, a sample of their others, and all the sample tissue."""
    slides = [image.cached_slide for image in images]
    grids = [detector.grid(image.slide) for image in images]
    sampled = sample_tiles(detector, slides[:own], progress, _OTHER_TILES)
    wanted = {(index, tile) for index, tile, _ in sampled}
    for index in range(own):
        wanted |= {(index, tile) for tile in grids[index].tiles_at(points_of(images[index].labels))}
    tiles = random.Random(0).sample(sorted(wanted), min(len(wanted), _MAX_UNLABELLED))
    tiles += [(index, tile) for index in range(own, len(images)) for tile in grids[index].tiles()]
    places = set()
    for index, tile in tiles:
        ((_, found),) = detector.detect(slides[index], [tile])
        places |= {Place(index, square_at(*xy)) for xy in (found.xy / grids[index].shrink).tolist()}
    return sorted(places)
