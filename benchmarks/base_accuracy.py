"""The bundled model on the test splits, and on a data set that it was never trained on."""

from statistics import fmean

from benchmarks import scoring
from benchmarks.datasets import BASE, load
from benchmarks.stability import stability
from benchmarks.workspace import record
from napari_ending import load_model


def measure(model, images):
    results, figures = scoring.predictions(model, images), {}
    if images[0].instances is not None:
        figures["pq"] = scoring.panoptic_quality(images, results)
    if len(images[0].xy):
        counts = scoring.confusion(images, results, BASE)
        figures["detection_f1"] = scoring.detection_f1(counts)
        figures["class_f1"] = scoring.class_f1(counts)
        figures["mean_class_f1"] = fmean(figures["class_f1"].values())
        figures["calibration_error"] = scoring.calibration_error(images, results, BASE)
    return figures | {"stability": stability(model, images)}


if __name__ == "__main__":
    names = ["consep/test", "brca/test", "monuseg"]
    record("base_accuracy", {name: measure(load_model(), load(name)) for name in names})
