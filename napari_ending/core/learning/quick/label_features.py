"""From labelled images to what a quick step reads: the network's view of labels and tissue."""

import logging
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.images.tiling import Tile
from napari_ending.core.inference.agreed import agreed_nuclei, report_conflicts
from napari_ending.core.inference.detector import Detector
from napari_ending.core.learning.quick.tissue import sample_nuclei, sample_tiles
from napari_ending.core.model.memory import REGION_SAMPLE, TISSUE_SAMPLE
from napari_ending.core.nuclei.candidates import Candidates, Located
from napari_ending.core.nuclei.classes import NOT_A_NUCLEUS
from napari_ending.core.nuclei.labels import Label, points_of
from napari_ending.core.nuclei.matching import drawn_outline_at
from napari_ending.core.nuclei.outlines import vertices
from napari_ending.core.nuclei.places import same_nucleus
from napari_ending.core.nuclei.regions import Region, tiles_for
from napari_ending.core.runtime.digests import number_of
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress, part, silent

logger = logging.getLogger(__name__)

_TILES_OF_A_REGION = 24
"""A larger fully labelled region is sampled."""
_MANY_MISSES = 5


class RegionNuclei(NamedTuple):
    """A sample of the nuclei in a fully labelled region."""

    image: int
    region: Region
    nuclei: Located


@dataclass(frozen=True)
class LabelFeatures:
    """The labels of some images, with the nuclei that the network finds under and around them."""

    labels: Sequence[Label]
    """One for each nucleus."""
    labelled: Located
    """The nucleus under each label."""
    missed: NDArray[np.bool_]
    """Whether the network proposes no nucleus there."""
    image: NDArray[np.integer]
    """The index of the image that each label is on."""
    image_keys: Sequence[int]
    """The `Slide.key` of every image, with or without labels."""
    tissue: Located
    regions: Sequence[RegionNuclei]
    disputed: Located
    """The nuclei whose labels disagree. They are in none of the above."""

    @property
    def class_for_a_deep_step(self) -> str | None:
        """A class with a quarter of its labels where the network finds nothing."""
        totals = Counter(label.name for label in self.labels)
        misses = Counter(label.name for label in compress(self.labels, self.missed))
        for name, count in misses.most_common():
            if name != NOT_A_NUCLEUS and count >= max(_MANY_MISSES, totals[name] / 4):
                return name
        return None

    def checked(self) -> LabelFeatures:
        if not self.labels and len(self.disputed):
            raise EndingError("Every label is in conflict with another, so none can be learnt.")
        if not self.labels:
            raise EndingError("There are no labelled nuclei to learn from.")
        return self


def describe_labels(
    detector: Detector,
    images: Sequence[LabelledImage],
    progress: Progress = silent,
    *,
    with_tissue: bool = True,
    warn: bool = True,
) -> LabelFeatures:
    """Without `with_tissue` only the labels are described, which is enough to score a model."""
    nothing = Located.none(detector.network.width)
    agreed = [
        agreed_nuclei(
            detector, image.cached_slide, image.labels, part(progress, index, len(images))
        )
        for index, image in enumerate(images)
    ]
    labelled, disputed = [nothing], [nothing]
    for image, own in zip(images, agreed, strict=True):
        labelled.append(Located.on(image.slide.key, own.under))
        disputed += [Located.on(image.slide.key, conflict.under) for conflict in own.conflicts]
        if warn:
            _warn_if_mostly_missed(image, own.missed)
            report_conflicts(image.slide.name, own.conflicts)
    features = LabelFeatures(
        labels=[label for own in agreed for label in own.labels],
        labelled=Located.joined(labelled),
        missed=np.array([missed for own in agreed for missed in own.missed.tolist()], bool),
        image=np.repeat(np.arange(len(images)), [len(own.labels) for own in agreed]),
        image_keys=[image.slide.key for image in images],
        tissue=nothing,
        regions=[],
        disputed=Located.joined(disputed),
    )
    if not with_tissue:
        return features

    def undisputed(nuclei: Located) -> Located:
        return nuclei[same_nucleus(nuclei, features.disputed) < 0]

    tissue = undisputed(_tissue(detector, images, progress))
    pairs = [(image, region) for image in images for region in image.fully_labelled]
    sampled = [_in_region(detector, *pair, progress) for pair in pairs]
    regions = [one._replace(nuclei=undisputed(one.nuclei)) for one in sampled]
    return replace(features, tissue=tissue, regions=regions)


def without_conflicts(
    detector: Detector, images: Sequence[LabelledImage], *, warn: bool = True
) -> list[LabelledImage]:
    """The images with the labels that count, for work that reads labels and not their features.

    A nucleus in conflict is cut out of fully labelled regions, where no label would be a "no".
    """
    result = []
    for image in images:
        labels, _, _, conflicts = agreed_nuclei(detector, image.cached_slide, image.labels)
        regions = image.fully_labelled
        if conflicts:
            under = Candidates.joined([conflict.under for conflict in conflicts])
            holes = shapely.union_all(shapely.polygons(vertices(under.xy, under.radii)))
            regions = [replace(region, shape=region.shape.difference(holes)) for region in regions]
        if warn:
            report_conflicts(image.slide.name, conflicts)
        result.append(image._replace(labels=labels, fully_labelled=regions))
    return result


def _warn_if_mostly_missed(image: LabelledImage, missed: NDArray[np.bool_]) -> None:
    if missed.sum() >= _MANY_MISSES and missed.mean() > 0.5:
        logger.warning(
            f"{missed.sum()} of {len(missed)} labels on {image.slide.name} lie where no "
            "nucleus was found. Check that they belong to it, and check its pixel size. "
            "If both are right, a deep step can learn to find them."
        )


def _tissue(detector: Detector, images: Sequence[LabelledImage], progress: Progress) -> Located:
    """At least half is from the tiles with labels, since clicks are a sample only of those."""
    labelled = [image for image in images if image.labels]
    marked = {
        image.slide: list(detector.grid(image.slide).tiles_at(points_of(image.labels)))
        for image in labelled
    }
    near = (one for image in labelled for one in _nuclei(detector, image, marked[image.slide]))
    sampled = sample_tiles(detector, [image.cached_slide for image in images], progress)
    far = (
        Located.on(images[index].slide.key, found)
        for index, tile, found in sampled
        if tile not in marked.get(images[index].slide, ())
    )
    width = detector.network.width
    nearby = sample_nuclei(near, TISSUE_SAMPLE, width)
    distant = sample_nuclei(far, max(TISSUE_SAMPLE // 2, TISSUE_SAMPLE - len(nearby)), width)
    return Located.joined([nearby[: TISSUE_SAMPLE - len(distant)], distant])


def _in_region(
    detector: Detector, image: LabelledImage, region: Region, progress: Progress
) -> RegionNuclei:
    tiles = tiles_for(detector.grid(image.slide), [region])
    tiles = random.Random(0).sample(tiles, min(len(tiles), _TILES_OF_A_REGION))
    parts = (one[region.holds(one.xy)] for one in _nuclei(detector, image, tiles, progress))
    if not region.id:  # From a file. The same region in a later step then replaces this one.
        about = [str(image.slide.key), region.shape.wkb_hex, *sorted(region.classes)]
        region = replace(region, id=number_of(about))
    return RegionNuclei(
        image.slide.key, region, sample_nuclei(parts, REGION_SAMPLE, detector.network.width)
    )


def _nuclei(
    detector: Detector, image: LabelledImage, tiles: Sequence[Tile], progress: Progress = silent
) -> Iterator[Located]:
    """Each tile's, less those in a drawn outline, which are parts of a labelled nucleus or cell."""
    outline_at = drawn_outline_at([label for label in image.labels if label.outline])
    for _, found in detector.detect(image.cached_slide, tiles, progress):
        yield Located.on(image.slide.key, found[outline_at(found.xy) < 0])
