"""How often misaligned labels are refused, and how often right ones are.

python -m benchmarks.alignment
"""

from collections import defaultdict

import numpy as np

from benchmarks import datasets
from napari_ending.core.exchange.alignment import check_alignment
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.runtime.errors import EndingError

_FOLDERS = {"consep/train": 27, "brca/val": 10, "monusac/fold_a": 20}
_COUNTS = (5, 10, 20, 100)
_CLICK_ERROR_UM = 0.7


def mistakes(slide):
    width, height = slide.size
    return [
        lambda x, y: (y, x),
        lambda x, y: (x, height - y),
        lambda x, y: (width - x, height - y),
        lambda x, y: (height - y, x),
        lambda x, y: (x * slide.mpp, y * slide.mpp),
        lambda x, y: (x / 2, y / 2),
    ]


def is_refused(slide, points):
    try:
        check_alignment({slide: [Label(x, y, "a") for x, y in points]}, "")
    except EndingError as error:
        return "but fit them" in str(error)
    return False


def main():
    random, outcomes = np.random.default_rng(0), defaultdict(list)
    images = [image for name, n in _FOLDERS.items() for image in datasets.load(name)[:n]]
    for image in images:
        slide = image.cached_slide.slide
        for count in _COUNTS:
            names = [
                name for name in np.unique(image.names) if (image.names == name).sum() >= count
            ]
            if not names:
                continue
            xy = random.permutation(image.xy[image.names == random.choice(names)])[:count]
            xy = (xy + random.normal(0, _CLICK_ERROR_UM / slide.mpp, xy.shape)).clip(0, slide.size)
            mistake = random.choice(mistakes(slide))
            outcomes["misaligned", count].append(is_refused(slide, [mistake(*p) for p in xy]))
            outcomes["right", count].append(is_refused(slide, xy))
            anywhere = random.random((count, 2)) * slide.size
            outcomes["on no nucleus", count].append(is_refused(slide, anywhere))
    for (kind, count), refused in sorted(outcomes.items()):
        print(f"{kind}, {count} labels: {sum(refused)} of {len(refused)} refused")


if __name__ == "__main__":
    main()
