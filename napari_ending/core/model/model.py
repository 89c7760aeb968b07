"""A model: a frozen network, its heads, its classes, its memory and how it came to be."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from napari_ending.core.model.heads import Heads
from napari_ending.core.model.memory import Memory
from napari_ending.core.network.network import Network
from napari_ending.core.nuclei.classes import RESERVED, NucleusClass, channel_by_key, class_key
from napari_ending.core.runtime.digests import digest_of
from napari_ending.core.runtime.errors import EndingError


class Step(BaseModel):
    """One entry of a lineage. It names classes and counts, never images."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["step 1", "quick step", "deep step", "edit"]
    summary: str
    parent: str | None = None
    """The id of the model that the step began with."""
    renamed: dict[str, str] = {}
    """The classes that went by another name afterwards."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Never changed in place: learning returns a new model. A quick step shares the network."""

    network: Network
    heads: Heads
    classes: tuple[NucleusClass, ...]
    memory: Memory
    lineage: tuple[Step, ...]
    deep_trained: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """Hashes of the labels that deep steps trained the network on. They cannot be held out."""

    def __repr__(self) -> str:
        return f"<Model {self.id}: {', '.join(self.class_names)}>"

    @property
    def class_names(self) -> list[str]:
        return [c.name for c in self.classes]

    @property
    def channels(self) -> tuple[NucleusClass, ...]:
        """What each of the heads' channels stands for."""
        return (*RESERVED, *self.classes)

    @cached_property
    def id(self) -> str:
        """Shared only by models that give the same results."""
        parts = [self.network.fingerprint, *(c.model_dump_json() for c in self.classes)]
        digest = digest_of([*parts, *(t.numpy() for t in vars(self.heads).values())])
        return f"m{digest[:11]}"  # The letter stops a spreadsheet from reading it as a number.

    def channel_of(self, name: str) -> int:
        try:
            return channel_by_key(self.classes)[class_key(name)]
        except KeyError:
            known = ", ".join(self.class_names)
            raise EndingError(f'The model has no class "{name}". It has {known}.') from None

    def after(self, step: Step, **changes: Any) -> "Model":
        step = step.model_copy(update={"parent": self.id})
        return replace(self, lineage=(*self.lineage, step), **changes)
