"""Building blocks shared by the backbone and the proposal decoder."""

from torch import Tensor, nn
from torch.nn import functional as F


class ConvBlock(nn.Sequential):
    """A convolution, batch normalisation and ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, dilation: int = 1) -> None:
        padding = dilation * (kernel // 2)
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, padding=padding, dilation=dilation, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
        )


def sliding_mean(features: Tensor, window: int) -> Tensor:
    """A bounded stand-in for global pooling, so that no result depends on the tile grid."""
    if features.requires_grad and not features.is_cpu:
        # With channels last, torch's gradient has been wrong on CUDA and has crashed Apple's GPUs.
        features = features.contiguous()
    return F.avg_pool2d(features, window, 1, window // 2, count_include_pad=False)
