"""Accuracy against a data set's ground truth. Every figure but PQ pools all the images."""

from collections import Counter
from statistics import fmean

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from benchmarks.datasets import MATCH_UM, UNSCORED
from napari_ending.core.inference.detector import detecting
from napari_ending.core.inference.prediction import stream_nuclei
from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.class_tree import is_kind_of
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.nuclei.labels import points_of
from napari_ending.core.nuclei.matching import nucleus_clicked


def predictions(model, images):
    with detecting(model.network) as detector:
        return [Nuclei.joined(list(stream_nuclei(detector, model, i.cached_slide))) for i in images]


def pairs_within(a, b, radius):
    """Rows of two arrays of points, as many as can be paired one to one within `radius`."""
    near = KDTree(a).sparse_distance_matrix(KDTree(b), radius, output_type="ndarray")
    cost = np.full((len(a), len(b)), 1e6)
    cost[near["i"], near["j"]] = near["v"]
    in_a, in_b = linear_sum_assignment(cost)
    within = cost[in_a, in_b] <= radius
    return in_a[within], in_b[within]


def true_classes(image, found, rename):
    """For each prediction, the class of the true nucleus paired with it, or the empty string."""
    truth, guess = pairs_within(image.xy, found.xy, MATCH_UM / image.cached_slide.slide.mpp)
    paired = np.full(len(found), "", object)
    paired[guess] = image.classes(rename)[truth]
    return paired


def calls_of_true_nuclei(image, found):
    """For each true nucleus, the class of the prediction paired with it, or the empty string."""
    truth, guess = pairs_within(image.xy, found.xy, MATCH_UM / image.cached_slide.slide.mpp)
    calls = np.full(len(image.xy), "", object)
    calls[truth] = found.classes[guess]
    return calls


def f1_on_hidden(user, results, rename, name):
    """One class's F1 on the nuclei that `user` may never label.

    A call on no true nucleus belongs to neither part, so it counts for the hidden part's share.
    """
    share = np.concatenate(user.is_hidden).mean()
    hits = sizes = 0
    for image, is_hidden, found in zip(user.images, user.is_hidden, results, strict=True):
        calls, classes = calls_of_true_nuclei(image, found), image.classes(rename)
        on_nothing = (found.classes == name).sum() - (calls == name).sum()
        is_scored = is_hidden & (classes != UNSCORED)
        is_called, is_true = (calls == name)[is_scored], (classes == name)[is_scored]
        hits += (is_called & is_true).sum()
        sizes += is_called.sum() + is_true.sum() + share * on_nothing
    return 2 * hits / sizes


def agreement_with(user, results):
    """The share of the user's labels whose nuclei are given that class."""
    agreed = []
    for labels, found in zip(user.labels, results, strict=True):
        under = nucleus_clicked(points_of(labels), found, found.mpp)
        calls = np.append(found.classes, "")[under]
        agreed += [is_kind_of(call, label.name) for call, label in zip(calls, labels, strict=True)]
    return fmean(agreed)


def confusion(images, results, rename):
    """Counts by (true, predicted) class. The empty string stands for no partner."""
    counts = Counter()
    for image, found in zip(images, results, strict=True):
        paired = true_classes(image, found, rename)
        counts.update(zip(paired.tolist(), found.classes.tolist(), strict=True))
        missed = Counter(image.classes(rename).tolist()) - Counter(paired.tolist())
        counts.update({(name, ""): count for name, count in missed.items()})
    return counts


def detection_f1(counts):
    paired = sum(n for pair, n in counts.items() if all(pair))
    return 2 * paired / (paired + counts.total())


def class_f1(counts):
    scored = {pair: n for pair, n in counts.items() if pair[0] != UNSCORED}
    names = sorted({true for true, _ in scored} - {""})
    sizes = {name: sum(n * pair.count(name) for pair, n in scored.items()) for name in names}
    return {name: 2 * counts[name, name] / sizes[name] for name in names}


def class_dice(images, results, rename):
    hits, sizes = Counter(), Counter()
    names = sorted({name for image in images for name in image.classes(rename).tolist()})
    for image, found in zip(images, results, strict=True):
        drawn, classes = painted(image, found), image.classes(rename)
        for name in names:
            truth = np.isin(np.arange(2**16), image.ids[classes == name])[image.instances]
            guess = np.append(False, found.classes == name)[drawn]
            hits[name] += int((truth & guess).sum())
            sizes[name] += int(truth.sum() + guess.sum())
    return {name: 2 * hits[name] / sizes[name] for name in names}


def panoptic_quality(images, results):
    qualities = []
    for image, found in zip(images, results, strict=True):
        pairs = image.instances.astype(np.int64) * (len(found) + 1) + painted(image, found)
        cells = (int(image.instances.max()) + 1, len(found) + 1)
        overlap = np.bincount(pairs.ravel(), minlength=np.prod(cells)).reshape(cells)
        true_areas, found_areas = overlap.sum(1)[1:], overlap.sum(0)[1:]
        iou = overlap[1:, 1:] / np.maximum(true_areas[:, None] + found_areas - overlap[1:, 1:], 1)
        objects = np.count_nonzero(true_areas) + np.count_nonzero(found_areas)
        qualities.append(2 * iou[iou > 0.5].sum() / objects)
    return fmean(qualities)


def calibration_error(images, results, rename, only=None):
    """The gap between confidence and the share that is right, averaged over ten bins."""
    truth = np.concatenate(
        [true_classes(i, f, rename) for i, f in zip(images, results, strict=True)]
    )
    found = Nuclei.joined(results)
    use = (truth != UNSCORED) & (found.classes == only if only else True)
    gaps = (truth == found.classes)[use] - found.confidence[use]
    bins = (found.confidence[use] * 10).astype(int).clip(max=9)
    return float(np.abs(np.bincount(bins, gaps)).sum() / max(use.sum(), 1))


def painted(image, found):
    canvas = np.zeros(image.instances.shape, np.int32)
    outlines.paint(canvas, found.xy, found.radii.astype(np.float32), np.arange(len(found)) + 1)
    return canvas
