"""InSeg's parts against their definitions, on small numbers."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from napari_ending.core.learning.deep.distillation import (
    compatibility_distillation,
    forward_targets,
)
from napari_ending.core.learning.deep.future_awareness import FutureAwareness
from napari_ending.core.learning.deep.local_pod import local_pod
from napari_ending.core.learning.deep.pixels import IGNORED, SampledPixels
from napari_ending.core.learning.deep.weight_fusion import fuse, fusion_share
from napari_ending.core.learning.training.decoder_losses import decoder_distillation
from napari_ending.core.network.proposal_decoder import ProposalMaps
from napari_ending.core.nuclei.channels import BACKGROUND, UNSEEN

OLD, NEW = 2, 3
TEACHER = torch.tensor([[0.1, 0.6, 0.3, 0.0]])


def pixel(target, student):
    logits = torch.tensor([student]).clamp(min=1e-9).log().requires_grad_()
    return SampledPixels(
        logits, None, TEACHER, None, torch.tensor([target]), torch.arange(4) == NEW
    )


def test_a_new_class_inherits_the_teachers_background_and_unknown():
    assert forward_targets(pixel(NEW, [0.25] * 4))[0].tolist() == pytest.approx([0, 0, 0.3, 0.7])


@pytest.mark.parametrize(
    ("target", "best"),
    [(NEW, [0, 0, 0.3, 0.7]), *((t, TEACHER[0].tolist()) for t in (OLD, BACKGROUND, IGNORED))],
)
def test_distillation_is_least_at_its_target(target, best):
    def slope(student):
        pixels = pixel(target, student)
        return torch.autograd.grad(compatibility_distillation(pixels), pixels.logits)[0].norm()

    assert slope(best) < 1e-6 < 0.1 < slope([0.25] * 4)


def test_unknown_pixels_are_not_distilled():
    assert compatibility_distillation(pixel(UNSEEN, [0.25] * 4)) == 0


def test_background_is_unknown_by_its_mean_likeness_to_every_class():
    features = torch.tensor([[1, 0.4], [0.4, 1], [1, 1], [1, -0.2], [1, 1]])
    target = torch.tensor([OLD, NEW, BACKGROUND, BACKGROUND, IGNORED])
    awareness = FutureAwareness(0.8)
    assert awareness.relabel(features, target, 4).tolist() == [
        OLD,
        NEW,
        UNSEEN,
        BACKGROUND,
        IGNORED,
    ]
    assert awareness.share_relabelled == 0.5


def test_without_a_known_class_nothing_is_unknown():
    target = torch.full((3,), BACKGROUND)
    assert FutureAwareness(0.8).relabel(torch.ones(3, 2), target, 4).equal(target)


@given(st.integers(0, 1000), st.sampled_from([4, 8, 12]))
def test_local_pod_equals_the_definition_cell_by_cell(seed, side):
    student, teacher = torch.randn(
        2, 3, 2, side, side, generator=torch.Generator().manual_seed(seed)
    )

    def phi(h):
        cells = [c for s in (1, 2, 4) for band in h.chunk(s, 2) for c in band.chunk(s, 3)]
        return torch.cat([c.square().mean(axis).flatten(1) for c in cells for axis in (2, 3)], 1)

    expected = (phi(student) - phi(teacher)).norm(dim=1).mean()
    assert float(local_pod([student], [teacher])) == pytest.approx(float(expected), rel=1e-4)


def test_fusion_mixes_all_but_the_new_rows():
    trained, previous = nn.Linear(1, 2), nn.Linear(1, 2)
    for layer, value in ((trained, 4), (previous, 0)):
        nn.init.constant_(layer.weight, value)
        nn.init.constant_(layer.bias, value)
    fuse(trained, previous, 0.25, {"bias": torch.tensor([False, True])})
    assert (trained.weight.tolist(), trained.bias.tolist()) == ([[1], [1]], [1, 4])
    assert fusion_share(old=2, new=1) == 0.5


def test_a_decoder_that_agrees_with_its_teacher_is_left_alone():
    stacked = torch.randn(1, 4, 6, 6, requires_grad=True)
    maps, teacher = ProposalMaps.split(stacked), ProposalMaps.split(stacked.detach())
    loss = decoder_distillation(maps, teacher, torch.ones(1, 1, 6, 6))
    assert torch.autograd.grad(loss, stacked)[0].abs().max() < 1e-6
