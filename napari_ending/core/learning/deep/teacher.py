"""The previous model's word on each nucleus, on the channels of the model being trained.

Its per-pixel output is its proposal scores painted over its proposals (ENDING's equation 9), so
classes that came from quick steps are distilled too.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.learning.deep.pixels import IGNORED
from napari_ending.core.learning.quick.label_features import LabelFeatures
from napari_ending.core.learning.quick.step import quick_step
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.channels import BACKGROUND, FIRST_CLASS, UNSEEN
from napari_ending.core.nuclei.classes import channel_by_key, class_key
from napari_ending.core.nuclei.labels import Label

_PSEUDO_LABEL = 0.7
_SUSPECT = 0.5


class Teacher:
    """Scores and pseudo-labels from the model that a deep step starts with."""

    def __init__(self, model: Model, label_features: LabelFeatures) -> None:
        self._heads = model.heads
        guess = quick_step(model, label_features)
        self._guess, self._channels = guess.heads, channel_by_key(guess.classes)
        every = torch.arange(guess.heads.channels)
        labelled = torch.tensor([self.channel_of(label) for label in label_features.labels])
        drawn = torch.tensor([label.outline is not None for label in label_features.labels])
        self.is_labelled = torch.isin(every, labelled)
        self.is_new = self.is_labelled & ~torch.isin(every, model.heads.first_channel)
        """C_t: the labelled classes that base training did not have."""
        self.new_names = [c.name for c, new in zip(guess.channels, self.is_new, strict=True) if new]
        self.is_outlined = torch.isin(every, labelled[drawn])

    def channel_of(self, label: Label) -> int:
        return self._channels[class_key(label.name)]

    def background(self, count: int) -> Tensor:
        return F.one_hot(torch.full((count,), BACKGROUND), len(self.is_new)).float()

    def on_unlabelled(
        self, prototypes: NDArray[np.float16], fully_labelled: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Scores and pseudo-labels. A nucleus that may well be of a new class gets neither."""
        scores = self._scores(prototypes)
        score, channel = scores.max(1)
        sure = (score > _PSEUDO_LABEL) & (channel >= FIRST_CLASS)
        target = torch.where(sure, channel, torch.where(fully_labelled, BACKGROUND, IGNORED))
        as_new = self._guess.probabilities(prototypes)[:, self.is_new].sum(1)
        suspect = (as_new > _SUSPECT) & ~fully_labelled
        return scores * ~suspect[:, None], target.masked_fill(suspect, IGNORED)

    def on_labelled(
        self, prototypes: NDArray[np.float16], channel: Tensor, missed: Tensor
    ) -> Tensor:
        """A label of an old class is a correction, which the teacher must not pull against."""
        scores = torch.where(missed[:, None], self.background(1), self._scores(prototypes))
        return torch.where(self.is_new[channel, None], scores, F.one_hot(channel, len(self.is_new)))

    def _scores(self, prototypes: NDArray[np.float16]) -> Tensor:
        scores = self._heads.probabilities(prototypes)
        scores = F.pad(scores, (0, len(self.is_new) - scores.shape[1]))
        scores[:, UNSEEN] += scores[:, self.is_new].sum(1)
        return scores * ~self.is_new
