"""oneDNN's convolution with its activation or shortcut fused in, for as long as it can be trusted.

It is the operator that torch.compile emits, which would need a C++ compiler to get at. torch keeps
it private, so any release may change it. It is therefore checked against the plain operators
before its first use, and they take over if it ever fails.
"""

import logging

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_ending.core.runtime.errors import first_line

logger = logging.getLogger(__name__)

_TOLERANCE = 0.03
"""As a share of the largest output. It leaves room for rounding in bfloat16."""

_trusted: dict[tuple, bool] = {}
"""For each form of convolution that has been met."""


def convolve(conv: nn.Conv2d, x: Tensor, activation: str, shortcut: Tensor | None) -> Tensor:
    """`activation(conv(x))`, or `shortcut` with `conv(x)` added to it in place, on any device."""
    if not (x.is_cpu and x.numel() and torch.backends.mkldnn.is_available()):
        return _plain(conv, x, activation, shortcut)
    form = x.dtype, conv.kernel_size, conv.dilation, conv.groups > 1, activation, shortcut is None
    try:
        if form not in _trusted:
            _check(conv, x, activation, shortcut is not None)
            _trusted[form] = True
        if _trusted[form]:
            return _fused(conv, x, activation, shortcut)
    except Exception as error:
        result = _plain(conv, x, activation, shortcut)  # Raises if the fault is not oneDNN's.
        if all(_trusted.values()):
            logger.warning(
                f"A fast routine of torch {torch.__version__} failed ({first_line(error)}), so a "
                "slower one is used. The results are as good."
            )
        _trusted[form] = False
        return result
    return _plain(conv, x, activation, shortcut)


def _check(conv: nn.Conv2d, x: Tensor, activation: str, with_shortcut: bool) -> None:
    """On a corner of the real input."""
    corner = x[:1, :, :16, :16].contiguous(memory_format=torch.channels_last)
    shortcut = conv(corner).flip(-1) if with_shortcut else None
    spare = None if shortcut is None else shortcut.clone()
    expected = _plain(conv, corner, activation, spare).float()
    gap = (_fused(conv, corner, activation, shortcut) - expected).abs().max()
    if not gap <= _TOLERANCE * expected.abs().max().clamp(min=1):
        raise ArithmeticError("it gave a wrong answer")


def _plain(conv: nn.Conv2d, x: Tensor, activation: str, shortcut: Tensor | None) -> Tensor:
    y = F.conv2d(x, conv.weight, conv.bias, conv.stride, conv.padding, conv.dilation, conv.groups)
    y = y if shortcut is None else shortcut.add_(y)
    return y if activation == "none" else getattr(F, activation)(y)


def _fused(conv: nn.Conv2d, x: Tensor, activation: str, shortcut: Tensor | None) -> Tensor:
    operators = torch.ops.mkldnn
    layer = conv.weight, conv.bias, conv.padding, conv.stride, conv.dilation, conv.groups
    if shortcut is None:
        return operators._convolution_pointwise(x, *layer, activation, [], "none")
    add_to = operators._convolution_pointwise_.binary
    return add_to(shortcut, x, *layer, "add", None, None, [], None)
