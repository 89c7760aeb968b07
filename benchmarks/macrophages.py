"""Whole cells as a user teaches them: the bundled model, macrophage outlines and no options.

Run it again to resume.
"""

import time
from functools import partial

import numpy as np

from benchmarks import scoring
from benchmarks.datasets import BASE, load
from benchmarks.teaching import FOLDS, class_f1
from benchmarks.workspace import record, recorded
from napari_ending import load_model
from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.inference.detector import detecting
from napari_ending.core.learning.deep.step import deep_step
from napari_ending.core.learning.outlines.step import teach_outlines
from napari_ending.core.learning.quick.label_features import describe_labels
from napari_ending.core.learning.quick.step import quick_step
from napari_ending.core.nuclei.outlines import paint_shape

NAME = "macrophage"


def quick(detector, model, images):
    return teach_outlines(detector, quick_step(model, describe_labels(detector, images)), images)


def dice(model, images, taught):
    """Over all pixels but those of the cells that were `taught`, which lists each image's."""
    hits = sizes = 0
    for image, found, labels in zip(
        images, scoring.predictions(model, images), taught, strict=True
    ):
        is_taught = np.zeros(image.instances.shape, np.int32)
        for label in labels:
            paint_shape(is_taught, label.outline, 1)
        truth = np.isin(image.instances, image.ids[image.names == NAME])[is_taught == 0]
        guess = np.append(False, found.classes == NAME)[scoring.painted(image, found)][
            is_taught == 0
        ]
        hits += (truth & guess).sum()
        sizes += truth.sum() + guess.sum()
    return 2 * hits / sizes


def run(step, teach, test):
    """If the two folds are the same, every third cell is held out."""
    start, images = load_model(), load(teach)
    labels = [image.outlines_of([NAME], {}) for image in images]
    if teach == test:
        labels = [[label for i, label in enumerate(own) if i % 3 != 1] for own in labels]
    labelled = [LabelledImage(i.cached_slide, own) for i, own in zip(images, labels, strict=True)]
    began = time.process_time()
    with detecting(start.network, "cpu") as detector:
        model = step(detector, start, labelled)
    seconds, falls = time.process_time() - began, {}
    for data in (test, "brca/test"):
        before, after = (class_f1(one, data, BASE) for one in (start, model))
        falls[data] = {c: before[c] - after[c] for c in start.class_names if c in before}
    return {
        "dice": dice(model, load(test), labels if teach == test else [[]] * len(load(test))),
        "fall_in_f1": falls,
        "core_seconds": seconds,
        "step": model.lineage[-1].summary,
    }


if __name__ == "__main__":
    pairs = [*FOLDS, *((teach, teach) for teach, _ in FOLDS)]
    for name, measure in {
        f"{kind}: {teach} to {test}": partial(run, step, teach, test)
        for kind, step in {"quick": quick, "deep": deep_step}.items()
        for teach, test in pairs
    }.items():
        if name not in recorded("macrophages"):
            figures = measure()
            record("macrophages", recorded("macrophages") | {name: figures}, show=name)
