"""The distillation losses that InSeg is compared with, and its own as its code has it.

r and p are the teacher's and the student's probabilities. O is the background and the old classes.
"""

import torch
from torch.nn import functional as F

from napari_ending.core.learning.deep.distillation import forward_targets
from napari_ending.core.nuclei.channels import BACKGROUND, FIRST_CLASS, UNSEEN

_LEAST_PROBABILITY = 1e-4


def as_coded(pixels):
    """L = -mean p log softmax(b), where b holds the teacher's logits, moved or padded with 0."""
    known = ~pixels.is_new
    logits = pixels.teacher.clamp(min=_LEAST_PROBABILITY).log()
    logits = (logits - logits[:, known].mean(1, keepdim=True)) * known
    backward = logits.index_fill(1, logits.new_tensor([UNSEEN]).long(), 0)
    forward = forward_targets(pixels._replace(teacher=logits))
    b = torch.where(pixels.of_new_class[:, None], forward, backward)
    counted = (pixels.target != UNSEEN) & pixels.teacher.any(1)
    return -(pixels.logits.softmax(1) * b.log_softmax(1) * counted[:, None]).mean()


def standard(pixels):
    """L = -100 mean r log p', where p' is the softmax over O alone."""
    teacher, logits, old = _without_unknown(pixels)
    return -100 * (teacher[:, old] * logits[:, old].log_softmax(1)).mean()


def unbiased(pixels):
    """MiB's: the new classes' probabilities count towards the background's. Its weight is 10."""
    teacher, logits, old = _without_unknown(pixels)
    log_p = logits.log_softmax(1)
    background = torch.cat([log_p[:, :1], log_p[:, ~old]], 1).logsumexp(1, keepdim=True)
    return -10 * (teacher[:, old] * torch.cat([background, log_p[:, old][:, 1:]], 1)).mean()


class SimilarityTransfer:
    """REMINDER's: on new-class pixels, each old class is distilled as much as it is alike."""

    TEMPERATURE, WEIGHT = 3, 0.5

    def __init__(self):
        self._sums = 0

    def __call__(self, pixels):
        teacher, logits, old = _without_unknown(pixels)
        self._sums = self._sums + teacher[:, old].T @ pixels.teacher_features
        rows = pixels.of_new_class
        if not rows.any():
            return logits.new_zeros(())
        target = pixels.target[rows]
        means = (target[:, None] == target).float() @ pixels.features[rows].detach()
        alike = (F.normalize(means) @ F.normalize(self._sums).T).softmax(1)
        soft = (
            teacher[rows][:, old].clamp(min=_LEAST_PROBABILITY).log() / self.TEMPERATURE
        ).softmax(1)
        log_p = (logits[rows][:, old] / self.TEMPERATURE).log_softmax(1)
        return -self.WEIGHT * self.TEMPERATURE**2 * (alike * soft * log_p).sum(1).mean()


def _without_unknown(pixels):
    """Unknown joins the background on both sides. The third result marks the channels of O."""
    teacher = torch.cat(
        [pixels.teacher[:, :FIRST_CLASS].sum(1, keepdim=True), pixels.teacher[:, FIRST_CLASS:]], 1
    )
    background = pixels.logits[:, :FIRST_CLASS].logsumexp(1, keepdim=True)
    logits = torch.cat([background, pixels.logits[:, FIRST_CLASS:]], 1)
    return teacher, logits, ~pixels.is_new[BACKGROUND:]
