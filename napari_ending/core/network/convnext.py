"""The default encoder, with timm's names for its weights.

Importing timm takes longer than importing torch, and would double the wait for a first result.
Every other encoder comes from timm itself.
"""

from collections import OrderedDict

import torch
from torch import Tensor, nn

NAME = "convnext_atto.d2_in1k"
WIDTHS, STRIDES = (40, 80, 160), (4, 8, 16)
_DEPTHS = (2, 2, 6)


class _ChannelNorm(nn.LayerNorm):
    """Layer normalisation over the channels of a feature map."""

    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-6)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Block(nn.Module):
    """One residual block of ConvNeXt."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.full((width,), 1e-6))
        self.conv_dw = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.norm = _ChannelNorm(width)
        expand, project = nn.Conv2d(width, 4 * width, 1), nn.Conv2d(4 * width, width, 1)
        self.mlp = nn.Sequential(OrderedDict(fc1=expand, act=nn.GELU(), fc2=project))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.mlp(self.norm(self.conv_dw(x))) * self.gamma.view(-1, 1, 1)


class ConvNeXt(nn.ModuleDict):
    """The first three stages of ConvNeXt-Atto."""

    def __init__(self) -> None:
        super().__init__(
            {"stem_0": nn.Conv2d(3, WIDTHS[0], 4, 4), "stem_1": _ChannelNorm(WIDTHS[0])}
        )
        for index, (width, depth) in enumerate(zip(WIDTHS, _DEPTHS, strict=True)):
            halve = [_ChannelNorm(width // 2), nn.Conv2d(width // 2, width, 2, 2)] if index else []
            blocks = nn.Sequential(*(Block(width) for _ in range(depth)))
            parts = OrderedDict[str, nn.Module](downsample=nn.Sequential(*halve), blocks=blocks)
            self[f"stages_{index}"] = nn.Sequential(parts)

    def forward(self, x: Tensor) -> list[Tensor]:
        outputs = []
        for layer in self.values():
            x = layer(x)
            outputs.append(x)
        return outputs[-len(WIDTHS) :]
