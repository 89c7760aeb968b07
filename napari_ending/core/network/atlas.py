"""Many images of any sizes in one tensor, so that a batch of samples is read in a few operators."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_ending.core.images.level import Pixels
from napari_ending.core.runtime.devices import upload


class Atlas(NamedTuple):
    """Each pixel is one integer: an id, or a packed colour.

    Its methods take `image`, (n,), and `x` and `y`, (n, rows, columns), which are in pixels from
    the corner of that image. Beyond an image's edge, they give the value at the edge.
    """

    values: Tensor
    layout: Tensor
    """(images, 3): where each starts in `values`, its width and its height."""

    @classmethod
    def of(cls, planes: Sequence[NDArray[np.int32]]) -> Atlas:
        starts = np.cumsum([0, *(plane.size for plane in planes)])
        layout = [(start, *plane.shape[::-1]) for start, plane in zip(starts, planes, strict=False)]
        flat = [plane.ravel() for plane in planes]
        values = flat[0] if len(flat) == 1 else np.concatenate(flat)
        index_type = torch.int32 if starts[-1] < 2**31 else torch.int64
        return cls(torch.from_numpy(values), torch.tensor(layout, dtype=index_type))

    @classmethod
    def of_colours(cls, images: Sequence[Pixels]) -> Atlas:
        return cls.of([cv2.cvtColor(i, cv2.COLOR_RGB2RGBA).view(np.int32)[..., 0] for i in images])

    def to(self, device: torch.device) -> Atlas:
        return Atlas(upload(self.values, device), upload(self.layout, device))

    def holds(self, image: Tensor, x: Tensor, y: Tensor) -> Tensor:
        _, width, height = self._layout_of(image)
        return (x >= 0) & (x < width) & (y >= 0) & (y < height)

    def nearest(self, image: Tensor, x: Tensor, y: Tensor) -> Tensor:
        start, width, height = self._layout_of(image)
        column = x.clamp(min=0).int().minimum(width - 1)
        row = y.clamp(min=0).int().minimum(height - 1)
        return self._at(start + row * width + column)

    def colours(self, image: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """Bilinear, as (n, 3, rows, columns) in 0 to 255."""
        start, width, height = self._layout_of(image)
        x = (x - 0.5).clamp_(min=0).minimum(width - 1.001)
        y = (y - 0.5).clamp_(min=0).minimum(height - 1.001)
        first = (y.int() * width).add_(x.int()).add_(start)
        right, below = (width > 1).int(), width * (height > 1)
        corners = [self._at(first + step) for step in (0, right, below, below + right)]
        across, down = x.frac_(), y.frac_()
        planes = []
        for shift in (0, 8, 16):
            a, b, c, d = ((corner >> shift).bitwise_and_(255).float() for corner in corners)
            planes.append(a.lerp_(b, across).lerp_(c.lerp_(d, across), down))
        return torch.stack(planes, 1)

    def _layout_of(self, image: Tensor) -> tuple[Tensor, ...]:
        return self.layout[image].view(-1, 3, 1, 1).unbind(1)

    def _at(self, index: Tensor) -> Tensor:
        return self.values.index_select(0, index.flatten()).view(index.shape)
