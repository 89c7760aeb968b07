"""Which nuclei to put in front of a person. Each function returns rows of its `pool`."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans2
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.learning.quick.regression import fit_sigmoid
from napari_ending.core.model.head_inputs import with_bias
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.candidates import Seen
from napari_ending.core.nuclei.channels import BACKGROUND, FIRST_CLASS, UNKNOWN, UNSEEN

Rows = NDArray[np.integer]

_SHORTLIST = 30
"""Doubtful nuclei that are considered, for each question."""
_ANSWER_SHARPNESS = 5.0
"""How quickly the use of an answer fades, as other nuclei look less like its own."""
_TAUGHT_SHARE = 0.9
_MIN_GROUP = 8


def questions(model: Model, pool: Seen, count: int, focus: int | None = None) -> Rows:
    """The nuclei whose labels would teach most: doubtful, and like many other doubtful ones.

    Most lie on the border of the class whose channel is `focus`, by default the newest.
    """
    if focus is None and len(model.heads.taught_channel):
        focus = int(model.heads.taught_channel.max())
    inputs = model.heads.inputs(pool)
    p = model.heads.probabilities(inputs)
    chosen: list[int] = []
    if focus is not None:
        in_focus = p[:, model.tree.kind_of[:, focus]].sum(1)
        chosen = _most_telling(inputs.look, in_focus * (1 - in_focus), round(count * _TAUGHT_SHARE))
    best, second = p.topk(2).values.T
    doubt = best * second * (1 - p[:, BACKGROUND])
    doubt[chosen] = 0
    return np.array(chosen + _most_telling(inputs.look, doubt, count - len(chosen)), int)


def _most_telling(look: Tensor, doubt: Tensor, count: int) -> list[int]:
    """One at a time, the doubtful nucleus that would settle most of the doubt that remains."""
    rows = doubt.argsort(descending=True)[: min(_SHORTLIST * count, int((doubt > 0).sum()))]
    reach = (_ANSWER_SHARPNESS * (look[rows] @ look[rows].T - 1)).exp()
    settled, chosen = torch.zeros(len(rows)), list[int]()
    for _ in range(min(count, len(rows))):
        gain = doubt[rows] * ((reach - settled).clamp(min=0) @ doubt[rows])
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
        settled = settled.maximum(reach[chosen[-1]])
    return rows[chosen].tolist()


def most_alike(examples: Seen, pool: Seen, count: int) -> Rows:
    """Ranked by what sets `examples` apart from this tissue, so that one example is enough."""
    own, inputs = with_bias(examples.prototypes), with_bias(pool.prototypes)
    tissue = inputs[:: len(inputs) // 3000 + 1]
    truth = F.pad(torch.ones(len(own)), (0, len(tissue)))
    weight = torch.where(truth > 0, 1 / len(own), 1 / max(len(tissue), 1))
    head, _ = fit_sigmoid(torch.cat([own, tissue]), truth, weight, ridge=0.02)
    return (inputs @ head).argsort(descending=True)[:count].numpy()


def unknown_groups(model: Model, pool: Seen) -> list[Rows]:
    """Groups of similar nuclei that fit no known class, largest first and typical members first.

    A nucleus fits none if the unseen head claims it, or if it is further from every remembered
    nucleus than nearly all of those are from one another.
    """
    vectors = torch.from_numpy(pool.prototypes).float()
    reference, memory = model.reference, model.memory
    true_channel = np.append(model.heads.first_channel, UNKNOWN)[reference.base_class]
    classified = reference[true_channel >= FIRST_CLASS], memory[memory.channel >= FIRST_CLASS]
    known = torch.cat([torch.from_numpy(part.prototypes) for part in classified]).float()
    known = known[:: len(known) // 3000 + 1]
    channel = torch.from_numpy(model.heads.classify(pool).channel)
    strange = channel == UNSEEN
    if len(known) > 1:
        usual = (known @ known.T).topk(2).values[:, 1].quantile(0.01)
        nearest = torch.cat([(rows @ known.T).amax(1) for rows in vectors.split(4096)])
        strange |= (nearest < usual) & (channel != BACKGROUND)
    rows = strange.nonzero()[:, 0]
    clusters = min(model.network.config.unseen_clusters, len(rows) // (2 * _MIN_GROUP))
    if not clusters:
        return []
    fit, group = _cluster(vectors[rows], clusters)
    groups = [rows[group == g][fit[group == g].argsort(descending=True)] for g in range(clusters)]
    return sorted((g.numpy() for g in groups if len(g) >= _MIN_GROUP), key=len, reverse=True)


def _cluster(vectors: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each vector's cosine to its centre, and which centre that is."""
    centres, _ = kmeans2(vectors.numpy(), count, minit="++", seed=0)
    fit, group = (vectors @ F.normalize(torch.from_numpy(centres).float()).T).max(1)
    return fit, group
