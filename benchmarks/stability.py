"""The share of nuclei that keep their place and class when the same tissue is shown another way."""

import numpy as np
from PIL import Image

from benchmarks.datasets import MATCH_UM
from benchmarks.scoring import pairs_within
from napari_ending import predict

_SHIFTS_UM = [(1.5, 2.5), (3.5, 0.5)]
"""Odd numbers of the network's pixels. A multiple of its stride would change next to nothing."""
_BLUE_GAIN = (0.8, 0.9, 1.05)
_EDGE_UM = 8


def _views(rgb, mpp):
    """Each changed picture, with the way back from its coordinates."""
    for shift in (np.array(_SHIFTS_UM) / mpp).astype(int):
        yield "shifted", rgb[shift[1] :, shift[0] :], lambda xy, shift=shift: xy + shift
    yield "turned", np.rot90(rgb), lambda xy: np.stack([rgb.shape[1] - xy[:, 1], xy[:, 0]], 1)
    yield "blue cast", (rgb * _BLUE_GAIN).clip(0, 255).astype(np.uint8), lambda xy: xy


def stability(model, images):
    """Pairs of one class, over the mean of the two counts. Nuclei at the edge are left out."""
    kept, total = {}, {}
    for image in images:
        slide = image.cached_slide.slide
        rgb, mpp = np.asarray(Image.open(slide.path)), slide.mpp
        plain = predict(model, rgb, mpp=mpp, include_unusable=True)
        for name, pixels, back in _views(rgb, mpp):
            found = predict(model, np.ascontiguousarray(pixels), mpp=mpp, include_unusable=True)
            xy = back(found.xy)
            a, b = pairs_within(plain.xy, xy, MATCH_UM / mpp)
            is_same = plain.classes[a] == found.classes[b]
            for points, rows in ((plain.xy, a), (xy, b)):
                is_inner = np.minimum(points, slide.size - points).min(1) * mpp > _EDGE_UM
                kept[name] = kept.get(name, 0) + is_inner[rows[is_same]].sum()
                total[name] = total.get(name, 0) + is_inner.sum()
    return {name: kept[name] / total[name] for name in kept}
