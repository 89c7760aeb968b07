"""Labels on an unusable image would teach, and score, a class on nuclei that look wrong."""

from collections.abc import Sequence

from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.images.quality.screening import may_be_unusable
from napari_ending.core.images.verdict import UnusableImage, Verdict
from napari_ending.core.inference.detector import Detector
from napari_ending.core.inference.prediction import tissue_so_far
from napari_ending.core.learning.quick.tissue import sample_tiles
from napari_ending.core.nuclei.labels import positions
from napari_ending.core.runtime.progress import Progress, part

_TILES_TRIED = 40
"""A slide that is all out of focus has no tile with nuclei, and should be refused soon."""


class UnusableLabels(UnusableImage):
    """An unusable image has labels, and nobody has insisted on it."""

    def __str__(self) -> str:
        cause = f"{self.name} has labels but is unusable: {self.verdict.reason}."
        return f"{cause} Nothing was learnt. {self._note}".strip()


def unusable_images(
    detector: Detector, images: Sequence[LabelledImage], progress: Progress
) -> dict[int, Verdict]:
    """Of those that have labels, by their index. An image that the user insists on is usable."""
    verdicts = {
        index: _verdict(detector, image, part(progress, index, len(images)))
        for index, image in enumerate(images)
        if image.labels and not image.cached_slide.insisted
    }
    return {index: verdict for index, verdict in verdicts.items() if verdict.is_unusable}


def require_usable(
    detector: Detector, images: Sequence[LabelledImage], progress: Progress, advice: str = ""
) -> None:
    """Raises `UnusableLabels`, which names every such image."""
    if unusable := unusable_images(detector, images, progress):
        first, *others = unusable
        also = ", ".join(images[index].slide.name for index in others)
        note = f"Also unusable: {also}. {advice}" if others else advice
        raise UnusableLabels(images[first].slide.name, unusable[first], note)


def _verdict(detector: Detector, image: LabelledImage, progress: Progress) -> Verdict:
    """By the tiles that hold labels, which are needed anyway. If they look bad, by more."""
    cached_slide, grid = image.cached_slide, detector.grid(image.slide)
    tiles = list(grid.tiles_at(positions(image.slide, image.labels)))
    surfaces = [found.surface for _, found in detector.examine(cached_slide, tiles, progress)]
    if not may_be_unusable(grid, surfaces):
        return Verdict()
    list(sample_tiles(detector, [cached_slide], progress, tries=_TILES_TRIED))
    return tissue_so_far(detector, cached_slide).verdict
