"""From heads' scores and logits to probabilities.

Arrays have a row for each nucleus but are stored by column, since torch is slow along rows of a few
numbers.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.model.head_inputs import Inputs
from napari_ending.core.nuclei.channels import BACKGROUND

LEAST_SCORE = 1e-3
"""Under corrections no base class is less likely than this, or a label could not outweigh it."""


def base_call(probabilities: Tensor) -> Tensor:
    """The background wins only with over half, so that a nucleus torn between classes stays."""
    votes = probabilities.clone()
    votes[:, BACKGROUND].gt_(0.5)
    return largest(votes)


def base_logits(base_scores: Tensor, floor: float) -> Tensor:
    """The base heads' log probabilities, with a floor. Taught classes have minus infinity."""
    # They are filled in afterwards, since the logarithm of zero is many times slower than others.
    return shares(base_scores).clamp_(min=floor).log_().masked_fill_(base_scores == 0, -torch.inf)


def correctable_logits(inputs: Inputs) -> Tensor:
    return base_logits(inputs.base_scores, LEAST_SCORE)


def in_turns(logits: Tensor, turns: Tensor) -> Tensor:
    """From sibling heads' logits, in order of turn, to log probabilities of [none, *heads]."""
    declined, claimed = logits.new_zeros(1, len(logits)), []
    _, sizes = turns.unique_consecutive(return_counts=True)
    for rivals in logits.T.split(sizes.tolist()):
        own = F.pad(rivals, (0, 0, 1, 0)).log_softmax(0).add(declined)
        declined = own[:1]
        claimed.append(own[1:])
    return torch.cat([declined, *claimed]).T


def largest(values: Tensor) -> Tensor:
    """The column of each row's first maximum."""
    return values.T.max(0).indices


def linear(inputs: Tensor, rows: Tensor) -> Tensor:
    """`inputs @ rows.T`."""
    return (rows @ inputs.T).T


def shares(scores: Tensor) -> Tensor:
    return scores / scores.sum(1, keepdim=True)


def softmax(logits: Tensor) -> Tensor:
    return logits.T.softmax(0).T
