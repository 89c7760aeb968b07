"""The tissue that a deep step trains on, with the labels and the teacher's output painted in."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.images import samples
from napari_ending.core.images.level import Pixels
from napari_ending.core.images.slide import Box
from napari_ending.core.inference.detector import Detector
from napari_ending.core.learning.deep.pixels import IGNORED
from napari_ending.core.learning.deep.places import HeldOut, Place, square_at
from napari_ending.core.learning.deep.teacher import Teacher
from napari_ending.core.learning.quick.label_features import LabelFeatures
from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.nuclei.labels import Label, points_of
from napari_ending.core.nuclei.matching import drawn_outline_at, holds_any
from napari_ending.core.nuclei.outlines import WHOLE_CELL_UM2
from napari_ending.core.nuclei.regions import in_any
from napari_ending.core.runtime.progress import Progress, track

_MARGIN_PX = 128
_COMPANY_UM = 80
"""Cells of a kind keep company. Within this distance of one, unmarked tissue may be another, and
holding it to the teacher's output would teach the network the labelled ones by heart."""


class Anchor(NamedTuple):
    """A label, or else a nucleus, round which crops are taken. It is in the patch's pixels."""

    channel: int
    x: float
    y: float
    drawn_area: float
    """Of its label's outline, or 0."""


class PaintedAreas(NamedTuple):
    """What is known of each painted area. The first row is unmarked tissue."""

    teacher: Tensor
    """(painted, channels)."""
    target: Tensor
    outlined: Tensor
    """Whether the decoder is to draw this as a nucleus."""
    erased: Tensor
    """Whether it is to find nothing here."""
    distilled: Tensor
    """Whether it is to do as the teacher does."""

    @property
    def unknown(self) -> Tensor:
        """Whether nothing at all is known."""
        return (self.target == IGNORED) & ~self.distilled


@dataclass(frozen=True)
class Patch:
    """A square of tissue, with what is known of each of its pixels."""

    labelled_image: LabelledImage
    bounds: tuple[float, ...]
    """Left, top, right and bottom at full resolution."""
    rgb: Pixels
    ids: Tensor
    """The row of `painted` at each pixel."""
    painted: PaintedAreas
    anchors: list[Anchor]
    has_labels: bool

    @property
    def is_sample_tissue(self) -> bool:
        return self.labelled_image.slide.path in (samples.NEST, samples.STROMA)


def read_patches(
    detector: Detector,
    teacher: Teacher,
    images: Sequence[LabelledImage],
    features: LabelFeatures,
    places: Sequence[Place],
    held_out: HeldOut,
    progress: Progress,
) -> list[Patch]:
    return [
        _Painter(detector, teacher, images[index], square).patch(features, index, held_out)
        for index, square in track(places, "Preparing the tissue", progress)
    ]


class _Painter:
    """Paints one patch from the bottom up: regions, the teacher's nuclei, then the labels."""

    def __init__(
        self, detector: Detector, teacher: Teacher, labelled_image: LabelledImage, square: Box
    ) -> None:
        self._detector, self._teacher, self._labelled_image, self._square = (
            detector,
            teacher,
            labelled_image,
            square,
        )
        self._grid = detector.grid(labelled_image.slide)
        self._window = self._grid.window(square, _MARGIN_PX)
        self._bounds = tuple(side * self._grid.shrink for side in self._window)
        self._ids = np.zeros(self._window.size[::-1], np.int32)
        self._complete = labelled_image.regions_complete_for(teacher.new_names)
        self._rows: list[PaintedAreas] = []

    def patch(self, label_features: LabelFeatures, index: int, held_out: HeldOut) -> Patch:
        labelled_image, teacher = self._labelled_image, self._teacher
        tiles = self._detector.detect(labelled_image.cached_slide, self._grid.tiles(self._bounds))
        found = Candidates.joined([part[self._is_near(part.xy)] for _, part in tiles])
        near = np.flatnonzero(
            (label_features.image == index) & self._is_near(label_features.labelled.xy)
        )
        labels, under = (
            [label_features.labels[row] for row in near.tolist()],
            label_features.labelled[near],
        )
        channel = torch.tensor([teacher.channel_of(label) for label in labels], dtype=torch.long)

        self._add(teacher.background(1), IGNORED, distilled=True)
        cells = [label.outline for label in labels if self._is_new_whole_cell(label)]
        company = shapely.union_all(cells).buffer(_COMPANY_UM / labelled_image.slide.mpp)
        if cells:
            (area,) = self._add(0 * teacher.background(1), IGNORED)
            self._paint_shape(company, area)
        for region in self._complete:
            (area,) = self._add(teacher.background(1), BACKGROUND, distilled=True)
            self._paint_shape(region.shape, area)
        clicked = holds_any(found, under.xy)
        redrawn = drawn_outline_at(labels)(found.xy) >= 0
        self._paint_teacher(found[~clicked & ~redrawn], company)
        erased = self._add(teacher.background(int(redrawn.sum())), BACKGROUND, erased=True)
        self._paint_stars(found[redrawn], erased)
        self._paint_labels(labels, channel, under, label_features.missed[near])

        drawn_areas = [label.outline.area if label.outline else 0 for label in labels]
        anchors = self._anchors(points_of(labels), channel.numpy(), drawn_areas)
        rgb = labelled_image.slide.read(self._window, self._grid.shrink).copy()
        for bounds in held_out.on(labelled_image.slide.key):  # It shows as glass.
            (left, top), (right, bottom) = (
                self._local(bounds.reshape(2, 2)).clip(min=0).round().astype(int)
            )
            rgb[top:bottom, left:right], self._ids[top:bottom, left:right] = 255, 0
        return Patch(
            labelled_image,
            self._bounds,
            rgb,
            torch.from_numpy(self._ids),
            PaintedAreas(*map(torch.cat, zip(*self._rows, strict=True))),
            anchors or self._anchors(found.xy, IGNORED, 0),
            has_labels=bool(anchors),
        )

    def _is_new_whole_cell(self, label: Label) -> bool:
        area_um2 = label.outline.area * self._labelled_image.slide.mpp**2 if label.outline else 0
        return area_um2 > WHOLE_CELL_UM2 and bool(
            self._teacher.is_new[self._teacher.channel_of(label)]
        )

    def _paint_teacher(self, found: Candidates, company: shapely.Geometry) -> None:
        settled = torch.from_numpy(in_any(self._complete, found.xy))
        in_company = torch.from_numpy(shapely.contains_xy(company, *found.xy.T)) & ~settled
        scores, target = self._teacher.on_unlabelled(found, settled, in_company)
        is_unknown = in_company & (target == IGNORED)
        self._paint_stars(
            found, self._add(scores * ~is_unknown[:, None], target, distilled=~is_unknown)
        )

    def _paint_labels(
        self, labels: list[Label], channel: Tensor, under: Candidates, missed: NDArray[np.bool_]
    ) -> None:
        """A click reshapes only what was missed or is no nucleus. It says nothing of an edge."""
        drawn = torch.tensor([label.outline is not None for label in labels], dtype=torch.bool)
        nucleus, by_hand = channel != BACKGROUND, self._teacher.is_outlined[channel]
        painted = self._add(
            self._teacher.on_labelled(under, channel, torch.from_numpy(missed)),
            channel,
            outlined=nucleus & (drawn | (torch.from_numpy(missed) & ~by_hand)),
            erased=~nucleus,
            distilled=nucleus & ~drawn & ~torch.from_numpy(missed) & ~by_hand,
        )
        self._paint_stars(under[~drawn.numpy()], painted[~drawn.numpy()])
        for label, area in zip(labels, painted.tolist(), strict=True):
            if label.outline is not None:
                self._paint_shape(label.outline, area)

    def _add(
        self,
        scores: Tensor,
        target: Tensor | int,
        outlined: Tensor | bool = False,
        erased: Tensor | bool = False,
        distilled: Tensor | bool = False,
    ) -> NDArray[np.integer]:
        first = sum(len(rows.teacher) for rows in self._rows)
        columns = (
            torch.as_tensor(c).expand(len(scores)) for c in (target, outlined, erased, distilled)
        )
        self._rows.append(PaintedAreas(scores, *columns))
        return first + np.arange(len(scores))

    def _paint_stars(self, found: Candidates, painted: NDArray[np.integer]) -> None:
        radii = found.radii.astype(np.float32) / self._grid.shrink
        outlines.paint(self._ids, self._local(found.xy), radii, painted)

    def _paint_shape(self, shape: shapely.Geometry, area: int) -> None:
        outlines.paint_shape(self._ids, shapely.transform(shape, self._local), area)

    def _anchors(self, xy: outlines.Floats, channel: ArrayLike, area: ArrayLike) -> list[Anchor]:
        """Those that lie in the patch's own square."""
        shrink = self._grid.shrink
        columns = np.broadcast_arrays(channel, *self._local(xy).T, np.divide(area, shrink**2))
        anchors = map(Anchor, *(column.tolist() for column in columns), strict=True)
        inside = (square_at(x, y) == self._square for x, y in (xy / shrink).tolist())
        return list(itertools.compress(anchors, inside))

    def _is_near(self, xy: outlines.Floats) -> NDArray[np.bool_]:
        local, reach = self._local(xy), outlines.MAX_RADIUS_PX
        return np.all((local > -reach) & (local < np.add(self._window.size, reach)), axis=1)

    def _local(self, xy: outlines.Floats) -> outlines.Floats:
        return xy / self._grid.shrink - self._window[:2]
