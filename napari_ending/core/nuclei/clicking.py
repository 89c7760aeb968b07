"""What a click, or an answer in the gallery, does to an image's labels.

`labels` and `found` need hold only the labels and the model's nuclei that are near the click.
"""

from collections.abc import Sequence

import numpy as np

from napari_ending.core.nuclei.labels import Label, Relabelling, Source, by_people, points_of
from napari_ending.core.nuclei.matching import (
    MISSED_RADIUS_UM,
    Outlined,
    Outlines,
    drawn_outline_at,
    nucleus_at,
    nucleus_clicked,
)
from napari_ending.core.nuclei.outlines import RAYS, Floats


def click(
    xy: Floats, name: str | None, labels: Sequence[Label], found: Outlined, mpp: float
) -> Relabelling:
    """Give the nucleus at `xy` the class `name` or, with None, take its label away."""
    (drawn,) = drawn_outline_at(labels)(xy[None])
    if drawn >= 0:
        return relabel([labels[drawn]], xy, name, Source.CLICK)
    (meant,) = nucleus_clicked(xy[None], found, mpp)
    if meant >= 0:
        centre, radii = found.xy[meant], found.radii[meant]
    else:
        centre, radii = xy, np.full(RAYS, MISSED_RADIUS_UM / mpp)
    return relabel(labels_of(centre, radii, labels, found, mpp), centre, name, Source.CLICK)


def labels_of(
    centre: Floats, radii: Floats, labels: Sequence[Label], found: Outlined, mpp: float
) -> list[Label]:
    """The labels that mean this nucleus rather than one of its neighbours."""
    nuclei = Outlines(np.vstack([found.xy, centre]), np.vstack([found.radii, radii]))
    (itself,) = nucleus_at(centre[None], nuclei)
    meant = nucleus_clicked(points_of(labels), nuclei, mpp)
    # `found` may hold the nucleus too, so two rows can stand for it.
    is_own = (meant >= 0) & (nucleus_at(nuclei.xy[meant], nuclei) == itself)
    return [label for label, own in zip(labels, is_own, strict=True) if own]


def relabel(old: list[Label], centre: Floats, name: str | None, source: Source) -> Relabelling:
    """Replace a nucleus's labels with one of class `name`, keeping any drawn outline."""
    if name is None:
        return Relabelling([], old)
    x, y = centre.tolist()
    drawn = [label._replace(name=name, source=source, file="") for label in old if label.outline]
    new = drawn or [Label(x, y, name, source)]
    says_the_same = [label.name for label in old] == [label.name for label in new]
    if says_the_same and old == by_people(old):
        return Relabelling([], [])
    return Relabelling(new, old)
