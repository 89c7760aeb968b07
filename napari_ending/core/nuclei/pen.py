"""What a stroke of the pen does to an image's labels: outline, split, merge or delete."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import shapely

from napari_ending.core.nuclei import reshaping
from napari_ending.core.nuclei.classes import NOT_A_NUCLEUS
from napari_ending.core.nuclei.labels import Label, Relabelling, points_of
from napari_ending.core.nuclei.matching import Outlined, drawn_outline_at, holds_any
from napari_ending.core.nuclei.outlines import Floats, vertices
from napari_ending.core.runtime.errors import EndingError


class _Touched(NamedTuple):
    """An outline that a stroke meets, with the labels on it."""

    shape: shapely.Geometry
    labels: list[Label]
    is_drawn: bool
    """Whether the outline is a person's rather than the model's."""


@dataclass(frozen=True)
class Stroke:
    """A drag of the pen, with the labels and the model's nuclei that lie near it."""

    points: Floats
    labels: Sequence[Label]
    found: Outlined
    chosen_class: str | None
    mpp: float

    def outline(self) -> Relabelling:
        """A new outline replaces those that it mostly covers, and the clicks in it."""
        shape = reshaping.enclosed(self.points, self.mpp)
        covered = [one for one in self._touched(shape) if _mostly_same(one.shape, shape)]
        return Relabelling([self._label(shape, [])], _labels_on(covered) + self._clicks_in(shape))

    def split(self) -> Relabelling:
        new, old = [], []
        for one in self._touched(reshaping.line(self.points)):
            pieces = reshaping.split(one.shape, self.points, self.mpp)
            if len(pieces) > 1:
                new += [self._label(piece, one.labels) for piece in pieces]
                old += one.labels
        if not new:
            raise EndingError("To split a nucleus, drag right across it.")
        return Relabelling(new, old)

    def merge(self) -> Relabelling:
        touched = self._touched(reshaping.line(self.points))
        if len(touched) < 2:
            raise EndingError("To merge nuclei, drag from one into the other.")
        shape = reshaping.merged([one.shape for one in touched], self.mpp)
        return Relabelling([self._label(shape, _labels_on(touched))], _labels_on(touched))

    def delete(self) -> Relabelling:
        """A person's outline goes. The model's is labelled as not a nucleus."""
        touched = self._touched(reshaping.line(self.points))
        if not touched:
            raise EndingError("There is no outline there to delete.")
        rejected = [reshaping.centre_of(one.shape) for one in touched if not one.is_drawn]
        return Relabelling([Label(x, y, NOT_A_NUCLEUS) for x, y in rejected], _labels_on(touched))

    def _label(self, shape: shapely.Geometry, earlier: list[Label]) -> Label:
        """It keeps the class that a person gave. A model's guess never becomes a label."""
        names = {label.name for label in earlier} - {NOT_A_NUCLEUS}
        name = names.pop() if len(names) == 1 else self.chosen_class
        if name is None or name == NOT_A_NUCLEUS:
            raise EndingError("Choose the class of the outline first.")
        return Label(*reshaping.centre_of(shape), name, outline=shape)

    def _touched(self, figure: shapely.Geometry) -> list[_Touched]:
        """People's outlines, and those of the model's that they have not replaced."""
        drawn = [label for label in self.labels if label.outline]
        is_replaced = holds_any(self.found, points_of(drawn))
        is_replaced |= drawn_outline_at(drawn)(self.found.xy) >= 0
        remaining = shapely.polygons(vertices(self.found.xy, self.found.radii)[~is_replaced])
        every = [_Touched(label.outline, [label], is_drawn=True) for label in drawn]
        every += [_Touched(shape, self._clicks_in(shape), is_drawn=False) for shape in remaining]
        return [one for one in every if figure.intersects(one.shape)]

    def _clicks_in(self, shape: shapely.Geometry) -> list[Label]:
        inside = shapely.intersects_xy(shape, points_of(self.labels))
        return [label for label in compress(self.labels, inside) if not label.outline]


def _labels_on(touched: Sequence[_Touched]) -> list[Label]:
    return [label for one in touched for label in one.labels]


def _mostly_same(a: shapely.Geometry, b: shapely.Geometry) -> bool:
    return a.intersection(b).area > min(a.area, b.area) / 2
