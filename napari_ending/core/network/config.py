"""The choices that fix a network's shape. They are stored in every model file."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from napari_ending.core.images.pixel_size import PLAUSIBLE_MPP
from napari_ending.core.runtime.digests import identity_of

_Width = Annotated[int, Field(ge=4, le=1024)]
_Level = Annotated[int, Field(ge=-64, le=64)]
_Rate = Annotated[int, Field(ge=1, le=64)]


_FIRST_FIELDS = (
    *("encoder", "levels", "output_stride", "mpp", "aspp_rates", "aspp_width", "context_width"),
    *("context_window", "decoder_width", "fusion", "fusion_width", "semantic_enhancement"),
    *("prototype_width", "unseen_clusters"),
)
"""Those that every fingerprint holds. A later field's default must mean what its absence did."""


class NetworkConfig(BaseModel):
    """A small network by default; `recipes/resnet101.toml` has the paper's."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    # No slash or colon: timm reads those as a place to download a configuration from.
    encoder: str = Field("convnext_atto.d2_in1k", pattern=r"^[\w.-]+$", max_length=100)
    """A timm model that supports `features_only` and takes inputs of any size."""
    levels: tuple[_Level, ...] = Field((0, 1, 2), min_length=3, max_length=8)
    """timm's feature indices. The first three are f1 to f3; the last one feeds the ASPP."""
    output_stride: int | None = Field(None, ge=0, le=64)
    """Passed to timm, which then dilates the encoder's last stages."""
    antialiased: bool = False
    """Whether the default encoder downsamples with overlap, and the decoder upsamples smoothly."""
    mpp: float = Field(0.5, ge=PLAUSIBLE_MPP[0], le=PLAUSIBLE_MPP[1])
    """The scale that images are resampled to, in µm per pixel."""

    aspp_rates: tuple[_Rate, ...] = Field((1, 2), max_length=8)
    aspp_width: _Width = 48
    context_width: _Width = 96
    """Channels of f4, the ASPP's output."""
    context_window: int = Field(5, ge=1, le=255)
    """Side, in cells of f4, of the sliding mean that replaces the paper's whole-image means."""
    decoder_width: _Width = 64

    fusion: Literal["none", "pyramid", "evolving"] = "evolving"
    fusion_width: _Width = 48
    semantic_enhancement: bool = True
    prototype_width: _Width = 128
    mask_head: bool = False
    """Base training adds one whenever it has drawn outlines."""
    unseen_clusters: int = Field(5, ge=1, le=64)

    @field_validator("context_window")
    @classmethod
    def _has_a_centre(cls, side: int) -> int:
        if side % 2 == 0:
            raise ValueError("must be odd")
        return side

    @property
    def identity(self) -> str:
        return identity_of(self, _FIRST_FIELDS)
