"""The true class of each candidate that a network proposes in a training image."""

import numpy as np
import torch
from skimage.measure import regionprops_table
from torch import Tensor

from napari_ending.core.learning.training.example import Example
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.nuclei.matching import Outlined, pair_clicks


def channels_of(proposed: Outlined, example: Example, mpp: float) -> Tensor:
    """A candidate on no marked nucleus is background. It is in the example's pixels, of `mpp`."""
    marked = regionprops_table(example.ids.numpy().clip(min=0), properties=["label", "centroid"])
    centres = np.stack([marked["centroid-1"], marked["centroid-0"]], 1) + 0.5
    truth, found = pair_clicks(centres, proposed, mpp)
    channel = torch.full((len(proposed.xy),), BACKGROUND)
    channel[found] = example.channels[marked["label"][truth]]
    return channel
