"""Folded heads, which classify nuclei, say what the heads that were fitted say."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from napari_ending.core.images.opening import open_slide
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.tile_calls import classify_tile
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.nuclei.outlines import RAYS


@pytest.fixture(scope="module")
def found(model):
    bank = model.reference.bank[:1500]
    return Candidates(np.zeros((1500, 2)), np.ones((1500, RAYS)), bank.prototypes, bank.context)


@pytest.mark.parametrize("anchors", [0, 3, 1100])
def test_with_corrections_and_any_number_of_anchors(taught, found, anchors):
    heads, chance = taught.heads, torch.Generator().manual_seed(anchors)
    heads = replace(
        heads,
        correction=torch.randn(heads.correction.shape, generator=chance) / 10,
        anchors=heads.inputs(found[:anchors]).look.half(),
        pushes=torch.randn(anchors, heads.pushes.shape[1], generator=chance),
    )
    expected = heads.probabilities(heads.inputs(found))
    torch.testing.assert_close(heads.probabilities(found), expected, rtol=0, atol=1e-4)


def test_kept_lengths_serve_only_heads_with_the_same_whitening(taught, found):
    cached_slide, heads = CachedSlide(open_slide(np.zeros((8, 8, 3), "u1"), mpp=0.5)), taught.heads
    for change in ({}, {"taught": heads.taught * 2}, {"whitening": heads.whitening * 3}):
        model = replace(taught, heads=replace(heads, **change))
        calls = classify_tile(model, cached_slide, found)
        expected = model.heads.classify(model.heads.inputs(found))
        assert calls.confidence == pytest.approx(expected.confidence, abs=1e-4)
