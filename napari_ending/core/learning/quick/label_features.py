"""From labelled slides to what a quick step reads: prototypes of labels and of their tissue."""

import itertools
import logging
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.images.tiling import Tile
from napari_ending.core.inference.clicks import nuclei_under
from napari_ending.core.inference.detector import Detector
from napari_ending.core.model.memory import TISSUE_SAMPLE, Memory, nucleus_keys
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.nuclei.classes import NOT_A_NUCLEUS
from napari_ending.core.nuclei.labels import Label, Source, points_of, positions
from napari_ending.core.nuclei.matching import drawn_outline_at
from napari_ending.core.nuclei.outlines import are_alike, areas
from napari_ending.core.nuclei.regions import in_any
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress, part, silent

logger = logging.getLogger(__name__)

_OTHER_TILES = 24
"""Tiles without labels that are sampled too, so that a head meets more than it was clicked on."""
_OTHER_TILES_TRIED = 400


@dataclass(frozen=True)
class LabelFeatures:
    labels: Sequence[Label]
    labelled: Candidates
    """The nucleus under each label."""
    missed: NDArray[np.bool_]
    """Whether the network proposes no nucleus there."""
    image: NDArray[np.integer]
    """The image that each label came from."""
    tissue: Memory
    settled: dict[int, str | None]
    """By key, the nuclei in outlines or fully labelled regions, with their class if labelled."""

    @property
    def keys(self) -> NDArray[np.uint64]:
        return nucleus_keys(self.labelled.prototypes)

    @property
    def places(self) -> NDArray[np.int64]:
        """A hash of each label's position, which is the same under every network."""
        xy = points_of(self.labels)
        return nucleus_keys(xy.astype(np.float32).view(np.float16)).view(np.int64)

    @property
    def class_for_a_deep_step(self) -> str | None:
        """A class whose labels often lie where the network finds nothing, or another size."""
        drawn = shapely.area([label.outline for label in self.labels])
        misfit = ~are_alike(areas(self.labelled.radii), drawn)
        names = np.array([label.name for label in self.labels], str)
        counts = Counter(names[(self.missed | misfit) & (names != NOT_A_NUCLEUS)].tolist())
        often = (n for n, count in counts.most_common() if count >= max(5, (names == n).sum() / 4))
        return next(often, None)

    def checked(self) -> "LabelFeatures":
        if not self.labels:
            raise EndingError("There are no labelled nuclei to learn from.")
        return self


def describe_labels(
    detector: Detector,
    labelled_images: Sequence[LabelledImage],
    progress: Progress = silent,
    explore: bool = True,
    warn: bool = True,
) -> LabelFeatures:
    """Without `explore`, the network runs only where there are labels."""
    nothing = Candidates.none(detector.network.width)
    labelled, near = [nothing], Memory.of(nothing.prototypes, Source.TISSUE)
    missed: list[bool] = []
    elsewhere: list[tuple[LabelledImage, Tile]] = []
    settled: dict[int, str | None] = {}

    def detect(labelled_image: LabelledImage, tiles: list[Tile]) -> Iterator[Candidates]:
        for _, found in detector.detect(labelled_image.cached_slide, tiles):
            settled.update(_settled(labelled_image, found))
            yield found

    for index, labelled_image in enumerate(labelled_images):
        cached_slide, labels, _ = labelled_image
        grid, xy = detector.grid(cached_slide.slide), positions(cached_slide.slide, labels)
        marked = grid.tiles_at(xy)
        if labels:
            under, lost = nuclei_under(
                detector, cached_slide, xy, part(progress, index, len(labelled_images) + 1)
            )
            labelled.append(under)
            missed += lost.tolist()
            if warn and lost.sum() > max(4, len(lost) / 2):
                logger.warning(
                    f"{lost.sum()} of {len(lost)} labels on {cached_slide.slide.name} lie where no "
                    "nucleus was found. Check that they belong to it, and check its pixel size. "
                    "If both are right, a deep step can learn to find them."
                )
            near = _sample(near, detect(labelled_image, list(marked)))
        elsewhere += [
            (labelled_image, tile)
            for tile in grid.tiles()
            if tile not in marked and (explore or detector.is_cached(cached_slide, tile))
        ]
    others = _some_tissue(
        detect, elsewhere, part(progress, len(labelled_images), len(labelled_images) + 1)
    )
    # At most half, since clicks are a fair sample only of the tissue that they were made on.
    far = _sample(near[:0], others).sample(max(TISSUE_SAMPLE // 2, TISSUE_SAMPLE - len(near)))
    return LabelFeatures(
        labels=[label for labelled_image in labelled_images for label in labelled_image.labels],
        labelled=Candidates.joined(labelled),
        missed=np.array(missed, bool),
        image=np.repeat(
            np.arange(len(labelled_images)),
            [len(labelled_image.labels) for labelled_image in labelled_images],
        ),
        tissue=Memory.joined([near.sample(TISSUE_SAMPLE - len(far)), far]),
        settled=settled,
    )


def _settled(labelled_image: LabelledImage, found: Candidates) -> dict[int, str | None]:
    if not labelled_image.fully_labelled and not any(
        label.outline for label in labelled_image.labels
    ):
        return {}
    names = [*(label.name for label in labelled_image.labels), None]
    keys, holders = (
        nucleus_keys(found.prototypes),
        drawn_outline_at(labelled_image.labels)(found.xy),
    )
    known = in_any(labelled_image.fully_labelled, found.xy) | (holders >= 0)
    return {key: names[i] for key, i in zip(keys[known].tolist(), holders[known], strict=True)}


def _sample(so_far: Memory, tiles: Iterable[Candidates]) -> Memory:
    for found in tiles:
        so_far = Memory.joined([so_far, Memory.of(found.prototypes, Source.TISSUE)])
        if len(so_far) > 4 * TISSUE_SAMPLE:
            so_far = so_far.sample(TISSUE_SAMPLE)
    return so_far


def _some_tissue(
    detect: Callable[[LabelledImage, list[Tile]], Iterator[Candidates]],
    places: list[tuple[LabelledImage, Tile]],
    progress: Progress,
) -> Iterator[Candidates]:
    places = random.Random(0).sample(places, min(len(places), _OTHER_TILES_TRIED))
    scans = (found for labelled_image, tile in places for found in detect(labelled_image, [tile]))
    for done, found in enumerate(itertools.islice(filter(len, scans), _OTHER_TILES)):
        progress("Sampling the tissue", done / min(len(places), _OTHER_TILES))
        yield found
