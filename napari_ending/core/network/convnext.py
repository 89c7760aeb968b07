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

    def __init__(self, antialiased: bool) -> None:
        def shrink(inputs: int, outputs: int, stride: int) -> nn.Conv2d:
            """When antialiased, the windows overlap."""
            return nn.Conv2d(inputs, outputs, stride + 2 * antialiased, stride, int(antialiased))

        super().__init__({"stem_0": shrink(3, WIDTHS[0], 4), "stem_1": _ChannelNorm(WIDTHS[0])})
        for index, (width, depth) in enumerate(zip(WIDTHS, _DEPTHS, strict=True)):
            halve = [_ChannelNorm(width // 2), shrink(width // 2, width, 2)] if index else []
            blocks = nn.Sequential(*(Block(width) for _ in range(depth)))
            parts = OrderedDict[str, nn.Module](downsample=nn.Sequential(*halve), blocks=blocks)
            self[f"stages_{index}"] = nn.Sequential(parts)
        if antialiased:
            self.register_load_state_dict_pre_hook(_widen_kernels)

    def forward(self, x: Tensor) -> list[Tensor]:
        outputs = []
        for layer in self.values():
            x = layer(x)
            outputs.append(x)
        return outputs[-len(WIDTHS) :]


def _widen_kernels(encoder: nn.Module, weights: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Loaded from an encoder without overlap, a kernel acts as it did, after a slight blur."""
    taps = torch.tensor([0.125, 0.75, 0.125])
    for name, own in encoder.state_dict(prefix=prefix).items():
        if own.ndim == 4 and weights[name].shape[-1] == own.shape[-1] - 2:
            kernels = weights[name].flatten(0, 1)[:, None].float()
            widened = nn.functional.conv2d(kernels, taps.outer(taps)[None, None], padding=2)
            weights[name] = widened.view(own.shape)
