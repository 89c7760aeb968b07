"""A model: a frozen network, its heads, its classes, its memory and how it came to be."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from napari_ending.core.model.class_masks import ClassMask
from napari_ending.core.model.heads import Heads
from napari_ending.core.model.memory import Memory
from napari_ending.core.model.reference import Reference
from napari_ending.core.network.network import Network
from napari_ending.core.nuclei.channels import FIRST_CLASS
from napari_ending.core.nuclei.class_tree import ClassTree, tree_of
from napari_ending.core.nuclei.classes import RESERVED, NucleusClass, channel_by_key, class_key
from napari_ending.core.nuclei.places import Places
from napari_ending.core.runtime.digests import digest_of, identity_of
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
    """A network with the heads that classify its nuclei, and all that they were fitted to.

    It is never changed in place: learning returns a new model. A quick step shares the network.

    Example:
        >>> model = load_model()
        >>> model.class_names, model.id, model.lineage[-1].summary
    """

    network: Network
    heads: Heads
    classes: tuple[NucleusClass, ...]
    reference: Reference
    memory: Memory
    lineage: tuple[Step, ...]
    deep_trained: Places = field(default_factory=Places.none)
    """The labelled nuclei that deep steps trained the network on. They cannot be held out."""
    class_masks: tuple[ClassMask, ...] = ()

    def __repr__(self) -> str:
        return f"<Model {self.id}: {', '.join(self.class_names)}>"

    @property
    def class_names(self) -> list[str]:
        return [c.name for c in self.classes]

    @property
    def channels(self) -> tuple[NucleusClass, ...]:
        """What each of the heads' channels stands for."""
        return (*RESERVED, *self.classes)

    @property
    def base_classes(self) -> list[str]:
        """The names of the classes that came from base training."""
        return [self.channels[c].name for c in self.heads.first_channel.unique()[FIRST_CLASS:]]

    @property
    def sensitivity(self) -> dict[str, float]:
        """Of each class: 0 as it was fitted, and more if it is to be called more readily."""
        values = self.heads.sensitivity[FIRST_CLASS:].tolist()
        return dict(zip(self.class_names, values, strict=True))

    @property
    def tree(self) -> ClassTree:
        """The kinship among `channels`."""
        return tree_of(self.channels)

    @cached_property
    def id(self) -> str:
        """Shared only by models that give the same results. It outlives changes of format."""
        classes = [identity_of(c, ("name", "colour")) for c in self.classes]
        parts: list[Any] = [self.network.fingerprint, *classes, *self.heads.identity()]
        for record, head in self.class_masks:
            parts += [f"{record.channel} {record.least_radius_px}"]
            parts += [weights.numpy() for weights in head.parameters()]
        digest = digest_of(parts)
        return f"m{digest[:11]}"  # The letter stops a spreadsheet from reading it as a number.

    def describe(self) -> str:
        """Its id, its classes and the steps that made it, one to a line."""
        since = [step.summary for step in self.lineage if step.kind != "step 1"]
        steps = [f"{number}. {words}" for number, words in enumerate(["Base training", *since], 1)]
        return "\n".join([f"Model {self.id}: {', '.join(self.class_names)}", *steps])

    def channel_of(self, name: str) -> int:
        try:
            return channel_by_key(self.classes)[class_key(name)]
        except KeyError:
            known = ", ".join(self.class_names)
            raise EndingError(f'The model has no class "{name}". It has {known}.') from None

    def after(self, step: Step, **changes: Any) -> Model:
        step = step.model_copy(update={"parent": self.id})
        return replace(self, lineage=(*self.lineage, step), **changes)
