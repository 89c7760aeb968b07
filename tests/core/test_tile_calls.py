"""Remembered calls are those that the heads would give."""

from dataclasses import replace

import numpy as np
import torch

from napari_ending.core.images.opening import open_slide
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.tile_calls import classify_tile
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.nuclei.outlines import RAYS


def test_calls_follow_the_model_and_the_candidates(model):
    cached_slide = CachedSlide(open_slide(np.zeros((64, 64, 3), np.uint8), mpp=0.5))
    bank = model.reference.bank[:200]
    found = Candidates(np.zeros((200, 2)), np.ones((200, RAYS)), bank.prototypes, bank.context)
    sensitivity = torch.linspace(0, 4, model.heads.channels)
    keener = replace(model, heads=replace(model.heads, sensitivity=sensitivity))
    for _ in range(2):
        for each in (model, keener):
            for some in (found, found[:100], found[100:], found[:0]):
                calls, expected = classify_tile(each, cached_slide, some), each.heads.classify(some)
                np.testing.assert_equal(calls, expected)
                calls.channel[:] = 255
