"""A timm encoder with atrous spatial pyramid pooling (ASPP) on its top level."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from napari_ending.core.network import convnext
from napari_ending.core.network.config import NetworkConfig
from napari_ending.core.network.layers import ConvBlock, sliding_mean


class Features(NamedTuple):
    """Feature maps, each (batch, channels, rows, columns), under the ENDING paper's names."""

    f1: Tensor
    f2: Tensor
    f3: Tensor
    f4: Tensor
    g: Tensor
    """The mean of f4 around each cell, which the meta-net reads."""


class ASPP(nn.Module):
    """DeepLabV3's context module, with a sliding mean in place of its global branch."""

    def __init__(self, inputs: int, config: NetworkConfig) -> None:
        super().__init__()
        width = config.aspp_width
        self.window = config.context_window
        self.branches = nn.ModuleList(
            [ConvBlock(inputs, width, 1)]
            + [ConvBlock(inputs, width, 3, rate) for rate in config.aspp_rates]
        )
        self.pooled = ConvBlock(inputs, width, 1)
        self.project = ConvBlock(width * (len(self.branches) + 1), config.context_width, 1)

    def forward(self, top: Tensor) -> Tensor:
        pooled = sliding_mean(self.pooled(top), self.window)
        return self.project(torch.cat([*(branch(top) for branch in self.branches), pooled], 1))


def _encoder(
    config: NetworkConfig, pretrained: bool
) -> tuple[nn.Module, Sequence[int], Sequence[int]]:
    """With the width and the stride of each level."""

    def from_timm() -> Any:
        import timm

        options: Any = {"output_stride": config.output_stride} if config.output_stride else {}
        return timm.create_model(
            config.encoder, pretrained, features_only=True, out_indices=config.levels, **options
        )

    if (config.encoder, config.levels, config.output_stride) != (convnext.NAME, (0, 1, 2), None):
        encoder = from_timm()
        if getattr(encoder, "output_fmt", None) == "NHWC":
            encoder.register_forward_hook(_channels_first)
        widths, strides = encoder.feature_info.channels(), encoder.feature_info.reduction()
        _check_levels(encoder, widths, strides)
        return encoder, widths, strides
    encoder = convnext.ConvNeXt(config.antialiased)
    if pretrained:
        encoder.load_state_dict(from_timm().state_dict())
    return encoder, convnext.WIDTHS, convnext.STRIDES


def _channels_first(encoder: nn.Module, inputs: Any, levels: list[Tensor]) -> list[Tensor]:
    return [level.permute(0, 3, 1, 2) for level in levels]


@torch.no_grad()
def _check_levels(encoder: nn.Module, widths: Sequence[int], strides: Sequence[int]) -> None:
    """Some encoders take only one size of input, and some trim the edges of their maps."""
    side = 2 * max(*strides, 32)
    shapes = [level.shape[1:] for level in encoder.eval()(torch.zeros(1, 3, side, side))]
    encoder.train()
    expected = [(width, side // n, side // n) for width, n in zip(widths, strides, strict=True)]
    if shapes != expected or strides[0] < 2:
        raise ValueError(
            "its levels do not have the shapes needed. They must go from fine to coarse, and "
            "each must be the input's size divided exactly by a stride of 2 or more."
        )


class Backbone(nn.Module):
    """From pixels to the feature maps f1 to f4."""

    def __init__(self, config: NetworkConfig, pretrained: bool) -> None:
        super().__init__()
        self.encoder, channels, strides = _encoder(config, pretrained)
        self.aspp = ASPP(channels[-1], config)
        self.widths: list[int] = [*channels[:3], config.context_width]
        self.strides: list[int] = [*strides[:3], strides[-1]]

    def forward(self, pixels: Tensor) -> Features:
        levels = self.encoder(pixels)
        f4 = self.aspp(levels[-1])
        return Features(levels[0], levels[1], levels[2], f4, sliding_mean(f4, self.aspp.window))
