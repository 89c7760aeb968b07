"""The local term, where one tissue has been labelled twice."""

import pytest
import torch
from torch.nn import functional as F

from napari_ending.core.learning.quick.sticking import stick
from napari_ending.core.model.local_term import local_term

COUNT, TWINS, CLASSES = 600, 20, 4


@pytest.mark.parametrize("twins_agree", [True, False])
def test_labels_stick_unless_their_twins_contradict_them(twins_agree):
    random = torch.Generator().manual_seed(0)
    look = F.normalize(torch.randn(COUNT, 50, generator=random))
    logits = torch.randn(COUNT, CLASSES, generator=random)
    truth = torch.randint(CLASSES, (COUNT,), generator=random)
    look[-TWINS:], logits[-TWINS:] = look[:TWINS], logits[:TWINS]
    truth[-TWINS:] = truth[:TWINS] if twins_agree else (truth[:TWINS] + 1) % CLASSES

    anchors, pushes = stick(look, logits, F.one_hot(truth).bool(), 2.0)
    called = (logits + local_term(look, anchors, pushes)).argmax(1)
    possible = slice(None) if twins_agree else slice(TWINS, -TWINS)
    assert called[possible].equal(truth[possible])
