"""Everything that base training trains and that a quick step leaves frozen."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn

from napari_ending.core.network import measurements
from napari_ending.core.network.backbone import Backbone, Features
from napari_ending.core.network.config import NetworkConfig
from napari_ending.core.network.evolving_fusion import EvolvingFusion
from napari_ending.core.network.mask_head import MaskHead
from napari_ending.core.network.masked_mean import Masks, masked_mean
from napari_ending.core.network.projection import Parts, Projection
from napari_ending.core.network.proposal_decoder import ProposalDecoder
from napari_ending.core.network.proposals import STRENGTH_WIDTH
from napari_ending.core.network.semantic_enhancement import SemanticEnhancement
from napari_ending.core.runtime.digests import digest_of

CLASSIFIER = "dense_head.3."
"""What the names of the last layer of the dense head begin with."""

_DENSE_WIDTH = 64


class Output(NamedTuple):
    """What one pass of the network gives."""

    features: Features
    decoded: Tensor
    """The proposal decoder's last features."""
    maps: Tensor
    """The channels of `ProposalMaps`, stacked."""


class Network(nn.Module):
    """The backbone, the proposal decoder, and the parts that make a prototype."""

    def __init__(self, config: NetworkConfig, classes: int, pretrained: bool = False) -> None:
        """`classes` sizes the dense head; `pretrained` downloads the encoder's weights."""
        super().__init__()
        self.config = config
        self.backbone = Backbone(config, pretrained)
        widths, strides = self.backbone.widths, self.backbone.strides
        self.decoder = ProposalDecoder(widths, strides[0], config.decoder_width, config.antialiased)

        self.fusion, self.enhancement = None, None
        self.p_out_width = fused_width = config.context_width
        if config.fusion != "none":
            self.fusion = EvolvingFusion(
                widths[:3], config.fusion_width, config.context_width, config.fusion == "evolving"
            )
            self.p_out_width = fused_width = fused_width + 3 * config.fusion_width
            if config.semantic_enhancement:
                self.enhancement = SemanticEnhancement(config.fusion_width)
                self.p_out_width += config.fusion_width
        self.dense_head = nn.Sequential(
            nn.Linear(fused_width, _DENSE_WIDTH, bias=False),
            nn.BatchNorm1d(_DENSE_WIDTH),
            nn.ReLU(),
            nn.Linear(_DENSE_WIDTH, config.unseen_clusters + 1 + classes),
        )
        self.projection = Projection(
            Parts(self.p_out_width, measurements.WIDTH, STRENGTH_WIDTH),
            config.prototype_width,
        )
        self.mask_head = MaskHead() if config.mask_head else None

    @property
    def width(self) -> int:
        """The length of a prototype."""
        return self.config.prototype_width

    @property
    def stride(self) -> int:
        """An input's sides must be multiples of this."""
        return max(self.backbone.strides)

    @cached_property
    def fingerprint(self) -> str:
        """Names a frozen network. Prototypes compare only under the same fingerprint."""
        tensors = (tensor.numpy() for _, tensor in sorted(self.state_dict().items()))
        return digest_of([self.config.identity, *tensors])

    def freeze(self) -> Network:
        """Round to the half precision of a model file, so that saving changes no result."""
        self.cpu().half().float().eval().requires_grad_(False)
        return self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def for_classes(self, classes: int) -> Network:
        """A copy that can be trained, with a fresh last layer in its dense head."""
        copy = Network(self.config, classes)
        copy.load_state_dict(self.state_dict() | copy.dense_head[-1].state_dict(prefix=CLASSIFIER))
        return copy.eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, rgb: Tensor) -> Output:
        """`rgb` is (batch, 3, rows, columns), in 0 to 255."""
        dtype = next(self.backbone.parameters()).dtype
        pixels = (rgb - 160.0).div_(58.0).to(dtype, memory_format=torch.channels_last)
        features = self.backbone(pixels)
        decoded = self.decoder(pixels, features)
        return Output(features, decoded, self.decoder.maps(decoded))

    def pool(self, features: Features, masks: Masks) -> Features:
        """The masked mean of every map: each field becomes (masks, channels)."""
        strides = [*self.backbone.strides, self.backbone.strides[-1]]
        return Features(*(masked_mean(f, s, masks) for f, s in zip(features, strides, strict=True)))

    def p_out(self, pooled: Features) -> Tensor:
        """p_out = concat(M(f4), M(k1), M(k2), M(k3), p_b)."""
        if self.fusion is None:
            return pooled.f4
        fused = self.fusion([pooled.f1, pooled.f2, pooled.f3], pooled.g)
        blended = [self.enhancement(fused)] if self.enhancement else []
        return torch.cat([pooled.f4, fused.flatten(1), *blended], 1)

    def dense_features(self, pixel_p_out: Tensor) -> Tensor:
        """The input of the dense head's last layer, from f_out: a pixel's p_out, less p_b."""
        f_out = pixel_p_out[:, : self.dense_head[0].in_features]  # type: ignore[misc]
        return self.dense_head[:-1](f_out)
