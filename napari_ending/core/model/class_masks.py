"""Mask heads that people's outlines have taught, each for one class and its subtypes.

They act after classification, so they change outlines and areas, and never a call or a count.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from napari_ending.core.network.mask_head import MaskHead
from napari_ending.core.nuclei.outlines import MAX_RADIUS_PX


class MaskRecord(BaseModel):
    """All of a class's mask head but its weights."""

    model_config = ConfigDict(frozen=True)

    channel: int = Field(ge=0)
    least_radius_px: float = Field(ge=0, le=MAX_RADIUS_PX)
    """For whole cells, the outline that it starts from is first widened to this."""
    digest: str
    """Of the outlines that taught it."""
    label_ids: tuple[int, ...]
    images: tuple[int, ...]


class ClassMask(NamedTuple):
    """One class's mask head."""

    record: MaskRecord
    head: MaskHead

    def start(self, radii: Tensor) -> Tensor:
        return radii.clamp(min=self.record.least_radius_px)


def without_labels(masks: Sequence[ClassMask], ids: Collection[int]) -> tuple[ClassMask, ...]:
    """Less any that one of these labels taught."""
    return tuple(mask for mask in masks if set(mask.record.label_ids).isdisjoint(ids))
