"""One method through one protocol. Every step's model is kept, so a run resumes."""

import math
from dataclasses import replace
from statistics import fmean

from benchmarks import scoring
from benchmarks.protocols import losses
from benchmarks.protocols.plain_training import train_on
from benchmarks.workspace import kept
from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.inference.detector import detecting
from napari_ending.core.learning.deep.harm import Declined
from napari_ending.core.learning.deep.method import Method
from napari_ending.core.learning.deep.step import deep_step
from napari_ending.core.learning.outlines.step import teach_outlines
from napari_ending.core.learning.quick.label_features import describe_labels
from napari_ending.core.learning.quick.step import quick_step

_FINE_TUNING_UPDATES = 250

JOINT, FINE_TUNING, ENDING_M = "joint training", "fine-tuning", "ENDING-M"
INSEG, UNCHECKED = "InSeg", "unchecked"
READINGS = {
    "distillation as coded": lambda: {"distillation": losses.as_coded},
    "second seed": lambda: {"seed": 1},
    "distillation as coded, second seed": lambda: {"distillation": losses.as_coded, "seed": 1},
    "fusion of the supplement": lambda: {"fusion": lambda old, new: min(new / old, 1) ** 0.5},
}
DISTILLATIONS = {
    "standard distillation": lambda: {"distillation": losses.standard},
    "unbiased distillation": lambda: {"distillation": losses.unbiased},
    "similarity transfer": lambda: {"distillation": losses.SimilarityTransfer()},
}
OMISSIONS = {
    "no future-class awareness": lambda: {"unknown_threshold": math.inf},
    "no distillation": lambda: {"distillation": lambda pixels: 0},
    "no local POD": lambda: {"pod_weight": 0},
    "no weight fusion": lambda: {"fusion": lambda old, new: 1},
}
_SETTINGS = {INSEG: dict, UNCHECKED: dict} | READINGS | DISTILLATIONS | OMISSIONS


def run(split, protocol, method, disjoint=False):
    """Old, New and Mean Dice after the last step, and every class's Dice after each step."""
    steps, prefix = split.steps(protocol), split.name + "-disjoint" * disjoint
    first = split.classes if method == JOINT else steps[0]
    images = split.seen_by(first, disjoint)
    name = f"{prefix}-first-{len(first)}"
    models = [train_on(name, split, images, first, split.pretrained(), first, split.updates[0])]
    for number, step in enumerate([] if method == JOINT else steps[1:], 2):
        name = f"{prefix}-{protocol}-{method.replace(' ', '-')}-{number}"
        images = split.seen_by(step, disjoint)
        models.append(_later_step(name, split, images, step, models[-1], method))

    curve = [_dice(split, model) for model in models]
    old, every = [curve[-1][c] for c in steps[0]], [curve[-1][c] for c in split.classes]
    return {
        "old": fmean(old),
        "new": fmean(every[len(old) :]),
        "mean": fmean(every),
        "curve": curve,
        "steps": [model.lineage[-1].summary for model in models[1:]],
    }


def _later_step(name, split, images, step, model, method):
    if method == FINE_TUNING:
        classes = (*model.class_names, *step)
        return train_on(name, split, images, step, model, classes, _FINE_TUNING_UPDATES)

    def learn(checkpoint):
        labelled_images = [
            LabelledImage(i.cached_slide, i.outlines_of(step, split.rename)).completed(step)
            for i in images
        ]
        with detecting(model.network) as detector:
            if method != ENDING_M:
                settings = Method(updates=split.updates[1], **_SETTINGS[method]())
                # The other rows are there to show what a part of the method does, harm included.
                if method != INSEG:
                    settings = replace(settings, most_harm=math.inf)
                try:
                    return deep_step(detector, model, labelled_images, method=settings)
                except Declined as refusal:
                    print(f"{name}: {refusal}", flush=True)
            taught = quick_step(model, describe_labels(detector, labelled_images))
            return teach_outlines(detector, taught, labelled_images)

    return kept(name, learn)


def _dice(split, model):
    dice = scoring.class_dice(split.test, scoring.predictions(model, split.test), split.rename)
    return {name: 100 * dice[name] for name in model.class_names}
