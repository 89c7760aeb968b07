"""A copy of a frozen network for inference, which computes the same in fewer passes over memory.

Normalisation and layer scale are folded into the convolutions. On a CPU with oneDNN, each
convolution also applies its activation, or adds its shortcut, as it writes.
"""

import copy
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from napari_ending.core.network.convnext import Block
from napari_ending.core.network.layers import ConvBlock
from napari_ending.core.network.mask_head import Mixer
from napari_ending.core.network.network import Network
from napari_ending.core.network.onednn import convolve
from napari_ending.core.runtime.blank_weights import BlankWeights
from napari_ending.core.runtime.devices import CPU

_BAND_VALUES = 1_000_000
"""A block widens a feature map fourfold. On a CPU it does so to this much at a time, which stays in
the cache, and which the allocator does not have to fetch afresh from the system."""


def folded(network: Network, device: torch.device, dtype: torch.dtype = torch.float32) -> Network:
    """`dtype` is for the feature maps. The proposal maps stay float32, or their peaks would tie."""
    result = copy.deepcopy(network)
    _fold(result)
    if result.mask_head and device.type == "cpu":  # A GPU would plan anew for each count of nuclei.
        mixers: Any = result.mask_head.mixers
        result.mask_head.mixers = nn.ModuleList(map(_Mixer, mixers))
    for part in (result.backbone, result.mask_head, *result.decoder.children()):
        if part is not None and part is not result.decoder.output:
            part.to(dtype)
    return result.to(memory_format=torch.channels_last).to(device)  # type: ignore[call-overload]


@lru_cache(maxsize=3)
def folded_for_cpu(network: Network, dtype: torch.dtype) -> Network:
    return folded(network, CPU, dtype)


def _fold(module: nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, ConvBlock):
            setattr(module, name, _Conv(nn.utils.fuse_conv_bn_eval(child[0], child[1]), "relu"))  # type: ignore[arg-type, type-var]
        elif isinstance(child, Block):
            setattr(module, name, _Block(child))
        elif type(child) is nn.Conv2d and child.padding_mode == "zeros":
            setattr(module, name, _Conv(child))
        else:
            _fold(child)


class _Conv(nn.Module):
    """A convolution fused with its activation or its shortcut."""

    def __init__(self, conv: nn.Conv2d, activation: str = "none") -> None:
        super().__init__()
        self.conv, self._activation = conv, activation

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        return convolve(self.conv, x.to(self.conv.weight.dtype), self._activation, shortcut)


class _Block(nn.Module):
    """A ConvNeXt block with its layer scale folded in."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        mlp, scale = block.mlp, block.gamma
        mlp.fc2.weight.mul_(scale.view(-1, 1, 1, 1))
        mlp.fc2.bias.mul_(scale)
        self.mix, self.norm = _Conv(block.conv_dw), block.norm
        self.expand, self.project = _Conv(mlp.fc1, "gelu"), _Conv(mlp.fc2)

    def forward(self, x: Tensor) -> Tensor:
        """It overwrites `x`."""
        mixed, rows = self.mix(x), x.shape[2]
        if x.is_cpu and len(x) == 1:
            rows = -(-rows // (x.numel() // _BAND_VALUES + 1))
        for top in range(0, x.shape[2], rows):
            band = np.s_[:, :, top : top + rows]
            self.project(self.expand(self.norm(mixed[band])), x[band])
        return x


class _Mixer(nn.Conv2d):
    """The mask head's mixer as a convolution along the rays, so that none is copied three times."""

    def __init__(self, mixer: Mixer) -> None:
        width = mixer.out_features
        with BlankWeights():
            super().__init__(width, width, (1, 3), dilation=(1, mixer.step))
        weight = mixer.weight.view(width, 1, 3, width).permute(0, 3, 1, 2)
        self.weight, self.bias = nn.Parameter(weight, requires_grad=False), mixer.bias

    def forward(self, hidden: Tensor) -> Tensor:
        step = self.dilation[1]
        ring = torch.cat([hidden[:, -step:], hidden, hidden[:, :step]], 1)
        return convolve(self, ring[:, None].permute(0, 3, 1, 2), "relu", None)[:, :, 0].mT
