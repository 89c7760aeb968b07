"""A copy of a frozen network for inference, which computes the same in fewer passes over memory.

Normalisation and layer scale are folded into the convolutions. On a CPU with oneDNN, each
convolution also applies its activation, or adds its shortcut, as it writes.
"""

import copy
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_ending.core.network.convnext import Block
from napari_ending.core.network.layers import ConvBlock
from napari_ending.core.network.network import Network


def folded(network: Network, device: torch.device, dtype: torch.dtype = torch.float32) -> Network:
    """`dtype` is for the feature maps. The proposal maps stay float32, or their peaks would tie."""
    result = copy.deepcopy(network)
    _fold(result)
    for part in (result.backbone, *result.decoder.children()):
        if part is not result.decoder.output:
            part.to(dtype)
    return result.to(device).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


@lru_cache(maxsize=3)
def folded_for_cpu(network: Network, bfloat16: bool) -> Network:
    return folded(network, torch.device("cpu"), torch.bfloat16 if bfloat16 else torch.float32)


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
        conv, x = self.conv, x.to(self.conv.weight.dtype)
        if not (x.is_cpu and torch.backends.mkldnn.is_available()):
            y = conv(x) if shortcut is None else conv(x).add_(shortcut)
            return y if self._activation == "none" else getattr(F, self._activation)(y)
        # The operator that torch.compile emits, which would need a C++ compiler to get at.
        fused = torch.ops.mkldnn._convolution_pointwise
        layer = conv.weight, conv.bias, conv.padding, conv.stride, conv.dilation, conv.groups
        if shortcut is None:
            return fused(x, *layer, self._activation, [], "none")
        return fused.binary(x, shortcut, *layer, "add", None, None, [], None)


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
        return self.project(self.expand(self.norm(self.mix(x))), x)
