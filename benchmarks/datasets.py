"""The public data sets, and a simulated user who labels them from their ground truth."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from benchmarks.workspace import DATA, RUNS
from napari_ending.core.exchange.label_files import as_labels
from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.exchange.masks import annotations_in
from napari_ending.core.exchange.point_table import read_point_table
from napari_ending.core.images.identity import image_stamp
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.paths import find_images
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.learning.quick.label_features import describe_labels
from napari_ending.core.learning.quick.step import quick_step
from napari_ending.core.learning.suggestions.choices import questions
from napari_ending.core.learning.suggestions.pool import draw_pool
from napari_ending.core.nuclei.classes import UNCLASSIFIED
from napari_ending.core.nuclei.labels import Label, Source
from napari_ending.core.project.cache import PrototypeCache

MATCH_UM = 3.0
UNSCORED = "-"

_EPITHELIAL = dict.fromkeys(["healthy epithelial", "malignant epithelial"], "epithelial")
_SPINDLE = ["fibroblast", "muscle", "endothelial"]
BASE = _EPITHELIAL | dict.fromkeys(_SPINDLE, "stromal")
BASE |= {"lymphocyte": "inflammatory", "miscellaneous": UNSCORED}
CONSEP3 = _EPITHELIAL | dict.fromkeys(_SPINDLE, "spindle")
CONSEP3 |= dict.fromkeys(["miscellaneous", "inflammatory"], "other")


@dataclass
class TruthImage:
    cached_slide: CachedSlide
    xy: np.ndarray
    names: np.ndarray
    ids: np.ndarray
    instances: np.ndarray | None

    def classes(self, rename):
        return np.array([rename.get(name, name) for name in self.names], str)

    def outlines_of(self, names, rename):
        """A label with its true outline, for every nucleus of those classes."""
        classes, labels = self.classes(rename), []
        for name in names:
            mask = np.where(np.isin(self.instances, self.ids[classes == name]), self.instances, 0)
            labels += as_labels(annotations_in(mask, name))
        return labels


@cache
def load(name):
    folder, mpp = DATA / name, 0.5 if name.startswith("brca") else 0.25
    images = []
    for path in find_images([folder / "images"]):
        table, outlines = folder / f"labels/{path.stem}.csv", folder / f"instances/{path.stem}.png"
        slide = open_slide(path, mpp)
        marks = read_point_table(table, slide).marks if table.exists() else []
        images.append(
            TruthImage(
                CachedSlide(slide, _cache().of(image_stamp(path))),
                np.reshape([mark[:2] for mark in marks], (-1, 2)),
                np.array([mark.name for mark in marks], str),
                np.array([mark.id for mark in marks], int),
                np.asarray(Image.open(outlines)) if outlines.exists() else None,
            )
        )
    return images


@cache
def _cache():
    return PrototypeCache(RUNS / "cache")


class SimulatedUser:
    """Clicks the centres of true nuclei, drawn at random, whether or not the model found them."""

    def __init__(self, images, rename, seed):
        self.images, self._rename = images, rename
        self.labels = [[] for _ in images]
        self._order = [(i, row) for i, image in enumerate(images) for row in range(len(image.xy))]
        np.random.default_rng(seed).shuffle(self._order)

    def click(self, name, count, wrong=0):
        """`wrong` of the clicks land on nuclei of other classes."""
        classes = [image.classes(self._rename) for image in self.images]
        right = [(i, row) for i, row in self._order if classes[i][row] == name][: count - wrong]
        others = [(i, row) for i, row in self._order if classes[i][row] != name][:wrong]
        for i, row in right + others:
            self._order.remove((i, row))
            self.labels[i].append(Label(*self.images[i].xy[row], name))
        return self

    def teach(self, model):
        with detecting(model.network) as detector:
            return quick_step(model, self._gather(detector))

    def answer(self, model, start, count, choose=questions):
        """Answer one gallery. An unmarked nucleus keeps the class that `start` gave it."""
        cached_slides = [image.cached_slide for image in self.images]
        with detecting(model.network) as detector:
            pool = draw_pool(detector, cached_slides, self._gather(detector).labelled)
        for row in choose(model, pool.candidates.prototypes, pool.image, count):
            image, asked = self.images[pool.image[row]], pool.candidates[[row]]
            name = self._true_class(image, asked.xy[0])
            if name is None:
                name = start.channels[start.heads.classify(asked.prototypes).channel[0]].name
            elif name not in model.class_names:
                name = UNCLASSIFIED
            self.labels[pool.image[row]].append(Label(*asked.xy[0], name, Source.ANSWER))
        return self

    def _true_class(self, image, xy):
        classes = image.classes(self._rename)
        if image.instances is not None:
            under = classes[image.ids == image.instances[int(xy[1]), int(xy[0])]]
            if len(under):
                return under[0]
        distance, nearest = KDTree(image.xy).query(xy)
        return classes[nearest] if distance * image.cached_slide.slide.mpp <= MATCH_UM else None

    def _gather(self, detector):
        pairs = zip(self.images, self.labels, strict=True)
        return describe_labels(
            detector, [LabelledImage(image.cached_slide, labels) for image, labels in pairs]
        )
