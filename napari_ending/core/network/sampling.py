"""Reading a batch of images at points that each name their own image."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F


def sample(
    planes: Tensor, image: Tensor, x: Tensor, y: Tensor, beyond: Literal["border", "reflection"]
) -> Tensor:
    """Bilinear values of `planes`, (channels, batch, rows, columns), as (channels, points, n).

    `x` and `y`, (points, n), run from -1 to 1 across the image that `image`, (n,), names.
    `grid_sample` wants as many points in each image, so the batch is read as one tall image.
    """
    _, batch, rows, _ = planes.shape
    if batch > 1:  # Each image's top and bottom edges are no longer those of the whole.
        if beyond == "reflection":
            y = 1 - ((y + 1).remainder(4) - 2).abs()
        y = (y.clamp(1 / rows - 1, 1 - 1 / rows) + (2 * image + 1)) / batch - 1
    tall, grid = planes.flatten(1, 2), torch.stack([x, y], -1)
    return F.grid_sample(tall[None], grid[None], "bilinear", beyond, align_corners=False)[0]
