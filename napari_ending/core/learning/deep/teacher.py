"""The previous model's word on each nucleus, on the channels of the model being trained.

Its per-pixel output is its proposal scores painted over its proposals (ENDING's equation 9), so
classes that came from quick steps are distilled too.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.learning.deep.pixels import IGNORED
from napari_ending.core.learning.quick.label_features import LabelFeatures
from napari_ending.core.learning.quick.step import quick_step
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.candidates import Seen
from napari_ending.core.nuclei.channels import BACKGROUND, FIRST_CLASS, UNSEEN
from napari_ending.core.nuclei.class_tree import ClassTree
from napari_ending.core.nuclei.classes import channel_by_key, class_key
from napari_ending.core.nuclei.labels import Label

_PSEUDO_LABEL = 0.7
_SUSPECT = 0.5
_SUSPECT_IN_COMPANY = 0.02
"""For a nucleus near a labelled whole cell."""


class Teacher:
    """Scores and pseudo-labels from the model that a deep step starts with."""

    def __init__(self, model: Model, label_features: LabelFeatures) -> None:
        self._heads = model.heads
        guess = quick_step(model, label_features)
        self.guess = guess
        """What a quick step makes of the same labels."""
        self._channels = channel_by_key(guess.classes)
        every = torch.arange(guess.heads.channels)
        labelled = torch.tensor([self.channel_of(label) for label in label_features.labels])
        drawn = torch.tensor([label.outline is not None for label in label_features.labels])
        self.is_labelled = torch.isin(every, labelled)
        self.is_new = self.is_labelled & ~torch.isin(every, model.heads.first_channel)
        """C_t: the labelled classes that base training did not have."""
        self.new_names = [c.name for c, new in zip(guess.channels, self.is_new, strict=True) if new]
        self._known_as = torch.tensor([self._old_ancestor(guess.tree, c) for c in every.tolist()])
        self.is_outlined = torch.isin(every, labelled[drawn])
        is_meant_to_change = self.is_new & torch.isin(
            every, labelled[drawn | torch.from_numpy(label_features.missed)]
        )
        known = range(FIRST_CLASS, model.heads.channels)
        self.protected = [channel for channel in known if not is_meant_to_change[channel]]
        """The old classes, which the step must not harm."""

    def channel_of(self, label: Label) -> int:
        return self._channels[class_key(label.name)]

    def background(self, count: int) -> Tensor:
        return F.one_hot(torch.full((count,), BACKGROUND), len(self.is_new)).float()

    def on_unlabelled(
        self, nuclei: Seen, fully_labelled: Tensor, in_company: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Scores and pseudo-labels. A nucleus that may well be of a new class gets neither."""
        scores = self._scores(nuclei)
        score, channel = scores.max(1)
        sure = (score > _PSEUDO_LABEL) & (channel >= FIRST_CLASS)
        target = torch.where(sure, channel, torch.where(fully_labelled, BACKGROUND, IGNORED))
        as_new = self.guess.heads.probabilities(nuclei)[:, self.is_new].sum(1)
        suspect = (
            as_new > torch.where(in_company, _SUSPECT_IN_COMPANY, _SUSPECT)
        ) & ~fully_labelled
        return scores * ~suspect[:, None], target.masked_fill(suspect, IGNORED)

    def on_labelled(self, nuclei: Seen, channel: Tensor, missed: Tensor) -> Tensor:
        """A label of an old class is a correction, which the teacher must not pull against."""
        scores = torch.where(missed[:, None], self.background(1), self._scores(nuclei))
        return torch.where(self.is_new[channel, None], scores, F.one_hot(channel, len(self.is_new)))

    def _scores(self, nuclei: Seen) -> Tensor:
        scores = self._heads.probabilities(nuclei)
        scores = F.pad(scores, (0, len(self.is_new) - scores.shape[1]))
        return torch.zeros_like(scores).index_add_(1, self._known_as, scores)

    def _old_ancestor(self, tree: ClassTree, channel: int) -> int:
        """What the teacher calls a class: itself if it is old, else its parent, else unseen."""
        return next((c for c in reversed(tree.lineage(channel)) if not self.is_new[c]), UNSEEN)
