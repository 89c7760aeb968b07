"""The class-agnostic decoder whose maps `proposals.py` turns into candidate nuclei.

It replaces the paper's COCO Mask2Former, whose 100 masks cannot outline a tile's nuclei.
"""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from napari_ending.core.network.backbone import Features
from napari_ending.core.network.layers import ConvBlock
from napari_ending.core.runtime.devices import upload

MAP_STRIDE = 2
"""Pixels of the network's input to one cell of the maps."""

_DETAIL_WIDTH = 16
_OFFSET_GAIN = 4.0


class ProposalMaps(NamedTuple):
    """The proposal decoder's output, by meaning."""

    centre: Tensor
    """(batch, 1, rows, columns) logits of a bump on each nucleus's centre."""
    foreground: Tensor
    """(batch, 1, rows, columns) logits of lying inside a nucleus."""
    offset: Tensor
    """(batch, 2, rows, columns) x and y from a cell to its nucleus's centre, in input pixels."""

    @classmethod
    def split(cls, maps: Tensor) -> ProposalMaps:
        return cls(*maps.float().split([1, 1, 2], 1))


class ProposalDecoder(nn.Module):
    """A feature pyramid down to f1, then one step that looks at the pixels again."""

    def __init__(self, widths: list[int], first_stride: int, width: int, smooth: bool) -> None:
        super().__init__()
        self._upsampling = "bilinear" if smooth else "nearest"
        upscale = first_stride // MAP_STRIDE
        self.lateral = nn.ModuleList(nn.Conv2d(inputs, width, 1) for inputs in widths)
        self.merge = nn.ModuleList(
            [
                nn.Sequential(ConvBlock(width, width), ConvBlock(width, width * 3 // 4)),
                ConvBlock(width, width),
                ConvBlock(width, width, 1),
            ]
        )
        self.upsample = nn.ConvTranspose2d(width * 3 // 4, _DETAIL_WIDTH, upscale, upscale)
        self.detail = nn.Conv2d(3, _DETAIL_WIDTH, 2 * MAP_STRIDE, MAP_STRIDE, MAP_STRIDE // 2)
        self.refine = ConvBlock(_DETAIL_WIDTH, _DETAIL_WIDTH)
        self.output = nn.Conv2d(_DETAIL_WIDTH, 4, 1)

    def forward(self, pixels: Tensor, features: Features) -> Tensor:
        """The last features, from which `maps` reads."""
        merged = self.lateral[3](features.f4)
        for level in (2, 1, 0):
            lateral = self.lateral[level](features[level])
            above = F.interpolate(merged, lateral.shape[-2:], mode=self._upsampling)
            merged = self.merge[level](lateral.add_(above))
        return self.refine(self.detail(pixels).add_(self.upsample(merged)).relu_())

    def maps(self, decoded: Tensor) -> Tensor:
        """The channels of `ProposalMaps`, stacked."""
        maps = self.output(decoded)
        gain = upload([1, 1, _OFFSET_GAIN, _OFFSET_GAIN], maps.device)
        return maps * gain.to(maps.dtype).view(4, 1, 1)
