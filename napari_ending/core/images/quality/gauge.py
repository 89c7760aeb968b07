"""The gauge: a tiny network that looks at dark spots, and says if they are H&E at the right scale.

Rules cannot tell. A tumour's nuclei at half scale are as small as lymphocytes, and muscle has the
colours of other tissue with red and blue swapped. `recipes/gauge.py` trains it.
"""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from napari_ending.core.images.level import Pixels
from napari_ending.core.runtime.blank_weights import BlankWeights

MPP = 0.5
"""The pixel size that it reads, as do the other tests of quality."""
ZOOMS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
"""Its first answers: H&E, in which things look this many times their right size."""
ANSWERS = len(ZOOMS) + 3
BLURRED, SWAPPED, OTHER_STAIN = range(len(ZOOMS), ANSWERS)
WEIGHTS = Path(__file__).parents[3] / "models" / "gauge.safetensors"

CROP_PX = 40
_WORTH_CONFIRMING = 0.3
_LEAST_CONTRAST = 5
_GREY = np.array([[0.7, 0.1, 0.2]])
"""Mostly red, which haematoxylin absorbs and eosin hardly does."""


class Gauge(nn.Module):
    """From (n, CROP_PX, CROP_PX, RGB) crops to a logit for each answer."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, after, side in ((3, 16, 4), (16, 24, 3), (24, 32, 3)):
            layers += [nn.Conv2d(before, after, side, 2), nn.BatchNorm2d(after), nn.ReLU()]
        self.texture = nn.Sequential(*layers, nn.Flatten(), nn.Linear(512, 64))
        self.colour = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 64))
        self.answer = nn.Sequential(nn.ReLU(), nn.Linear(64, 48), nn.ReLU(), nn.Linear(48, ANSWERS))

    def forward(self, crops: Tensor) -> Tensor:
        planes = crops.permute(0, 3, 1, 2).contiguous().float()
        mean = planes.mean((2, 3))
        planes = planes - mean[..., None, None]
        contrast = planes.square().mean((1, 2, 3)).sqrt()[:, None] + 2
        planes = (planes / contrast[..., None, None]).contiguous(memory_format=torch.channels_last)
        colour = (torch.cat([mean, contrast], 1) + 8).log()
        relative = 4 * (colour - colour[:, :3].mean(1, keepdim=True))
        return self.answer(self.texture(planes) + self.colour(relative))


def dark_spots(coarse: Pixels) -> NDArray[np.intp]:
    """(n, 2) rows and columns in a picture at 2 µm/px: the clearer half, most of them nuclei."""
    grey = cv2.transform(coarse, _GREY).astype(np.float32)
    depth = cv2.blur(grey, (9, 9)) - cv2.GaussianBlur(grey, (5, 5), 1)
    is_peak = (depth == cv2.dilate(depth, np.ones((5, 5), np.uint8))) & (depth > _LEAST_CONTRAST)
    peaks = np.flatnonzero(is_peak)
    clearer = np.sort(peaks[np.argsort(depth.flat[peaks], kind="stable")[len(peaks) // 2 :]])
    return np.stack(np.unravel_index(clearer, depth.shape), 1)


def crops_at(rgb: Pixels, centres: NDArray[np.intp], most: int) -> Pixels:
    """Crops round evenly chosen `centres`, which are rows and columns of `rgb`."""
    if min(rgb.shape[:2]) < CROP_PX or not len(centres):
        return np.empty((0, CROP_PX, CROP_PX, 3), np.uint8)
    chosen = centres[np.linspace(0, len(centres) - 1, min(most, len(centres))).astype(int)]
    corners = (chosen - CROP_PX // 2).clip(0, np.subtract(rgb.shape[:2], CROP_PX))
    return np.stack([rgb[y : y + CROP_PX, x : x + CROP_PX] for y, x in corners.tolist()])


@torch.inference_mode()
def votes_of(crops: Pixels) -> NDArray[np.float32]:
    """For each answer, the sum of its probabilities. So tiles' votes add up to their image's."""
    if not len(crops):
        return np.zeros(ANSWERS, np.float32)
    chances = _trained()(torch.from_numpy(crops)).softmax(1)
    _withdraw_unconfirmed_halves(chances, crops)
    return chances.sum(0).numpy()


def _withdraw_unconfirmed_halves(chances: Tensor, crops: Pixels) -> None:
    """A crisp scan can pass for half size. Doubled, it looks too large; a true half does not."""
    half, right = ZOOMS.index(1 / 2), ZOOMS.index(1)
    rows = (chances[:, half] > _WORTH_CONFIRMING).nonzero()[:, 0].tolist()
    if not rows:
        return
    middle, size = slice(CROP_PX // 4, -CROP_PX // 4), (CROP_PX, CROP_PX)
    doubled = [
        cv2.resize(c, size, interpolation=cv2.INTER_CUBIC) for c in crops[rows, middle, middle]
    ]
    again = _trained()(torch.from_numpy(np.stack(doubled))).softmax(1)
    withdrawn = chances[rows, half] * again[:, right + 1 : len(ZOOMS)].sum(1)
    chances[rows, half] -= withdrawn
    chances[rows, right] += withdrawn


@cache
def _trained() -> Gauge:
    with BlankWeights():
        gauge = Gauge()
    gauge.load_state_dict(safetensors.torch.load_file(WEIGHTS))
    return gauge.eval()
