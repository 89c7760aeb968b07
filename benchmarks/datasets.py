"""The public data sets, with their ground truth."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image

from benchmarks.workspace import DATA, HERE, RUNS
from napari_ending import load_model
from napari_ending.core.exchange.class_masks import annotations_in
from napari_ending.core.exchange.label_files import as_labels
from napari_ending.core.exchange.point_table import read_point_table
from napari_ending.core.images.identity import image_stamp
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.paths import find_images
from napari_ending.core.inference.cached_slide import CachedSlide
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


@cache
def no_spindle():
    """The model of `recipes/no-spindle.toml`. It is kept, since no two trainings are alike."""
    return load_model(HERE / "models" / "no-spindle.ending")
