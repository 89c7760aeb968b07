"""What a stored model holds, in the present format: a JSON header and named tensors.

Files and projects both store this. A field reaches the disk only if it is named here.
"""

from typing import Annotated, Any

import numpy as np
import shapely
import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn

from napari_ending.core.model.class_masks import ClassMask, MaskRecord
from napari_ending.core.model.heads import MOST_SENSITIVITY, Heads
from napari_ending.core.model.memory import CompleteRegion, Memory
from napari_ending.core.model.model import Model, Step
from napari_ending.core.model.reference import Reference
from napari_ending.core.network.config import NetworkConfig
from napari_ending.core.network.mask_head import MaskHead
from napari_ending.core.network.network import CLASSIFIER, Network
from napari_ending.core.nuclei.channels import FIRST_CLASS
from napari_ending.core.nuclei.classes import NucleusClass
from napari_ending.core.nuclei.places import Places

FORMAT_VERSION = 2

Tensors = dict[str, Tensor]

_HEADS = (
    *("first", "first_channel", "centre", "whitening", "correction"),
    *("taught", "taught_channel", "taught_parent", "taught_turn", "anchors", "pushes"),
)
_MEMORY = ("image", "xy", "radii", "prototypes", "context", "source", "channel", "label_id")
_REFERENCE = ("prototypes", "context", "base_class", "held_out")
_DEEP_TRAINED = ("image", "xy")


class StoredRegion(BaseModel):
    """A `CompleteRegion`, with its shape as hexadecimal WKB."""

    id: int
    image: int
    channel: int
    wkb: str
    lost_labels: bool = False


class Header(BaseModel):
    """All of a model that is not a tensor."""

    format_version: int = FORMAT_VERSION
    network: NetworkConfig
    classes: tuple[NucleusClass, ...]
    lineage: tuple[Step, ...]
    regions: tuple[StoredRegion, ...] = ()
    class_masks: tuple[MaskRecord, ...] = ()
    sensitivity: tuple[Annotated[float, Field(ge=-MOST_SENSITIVITY, le=MOST_SENSITIVITY)], ...] = ()
    """Of each class. Empty stands for none at all."""

    @classmethod
    def of(cls, model: Model) -> Header:
        regions = tuple(
            StoredRegion(
                id=r.id,
                image=r.image,
                channel=r.channel,
                wkb=r.shape.wkb_hex,
                lost_labels=r.lost_labels,
            )
            for r in model.memory.regions
        )
        return cls(
            network=model.network.config,
            classes=model.classes,
            lineage=model.lineage,
            regions=regions,
            class_masks=tuple(mask.record for mask in model.class_masks),
            sensitivity=tuple(model.sensitivity.values()),
        )


def network_tensors(network: Network) -> Tensors:
    return _weights("network", network)


def reference_tensors(reference: Reference) -> Tensors:
    return _stored("reference", reference, _REFERENCE)


def learnt_tensors(model: Model) -> Tensors:
    """Those that a quick step may change."""
    masks = nn.ModuleList(mask.head for mask in model.class_masks)
    return {
        **_weights("class_masks", masks),
        **_stored("heads", model.heads, _HEADS),
        **_stored("memory", model.memory, _MEMORY),
        **_stored("deep_trained", model.deep_trained, _DEEP_TRAINED),
    }


def assemble_network(config: NetworkConfig, tensors: Tensors) -> Network:
    state = _section("network", tensors)
    classes = len(state[f"{CLASSIFIER}bias"]) - config.unseen_clusters - 1
    with torch.random.fork_rng(devices=[]):  # Loading must not disturb a caller's random numbers.
        network = Network(config, classes)
    network.load_state_dict(state)
    return network.freeze()


def assemble_model(header: Header, network: Network, tensors: Tensors) -> Model:
    def arrays(section: str, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: tensors[f"{section}.{name}"].numpy() for name in names}

    of_classes = header.sensitivity or (0.0,) * len(header.classes)
    sensitivity = torch.tensor((0.0,) * FIRST_CLASS + of_classes)
    heads = Heads(**{name: tensors[f"heads.{name}"] for name in _HEADS}, sensitivity=sensitivity)
    if not heads.channels == len(sensitivity) == FIRST_CLASS + len(header.classes):
        raise ValueError("its heads do not match its classes")
    if any(record.channel >= heads.channels for record in header.class_masks):
        raise ValueError("it has a mask head for a class that it lacks")
    regions = tuple(
        CompleteRegion(r.id, r.image, r.channel, shapely.from_wkb(r.wkb), r.lost_labels)
        for r in header.regions
    )
    return Model(
        network=network,
        heads=heads,
        classes=header.classes,
        reference=Reference(**arrays("reference", _REFERENCE)),
        memory=Memory(**arrays("memory", _MEMORY), regions=regions),
        lineage=header.lineage,
        deep_trained=Places(**arrays("deep_trained", _DEEP_TRAINED)),
        class_masks=_class_masks(header, tensors),
    )


def _class_masks(header: Header, tensors: Tensors) -> tuple[ClassMask, ...]:
    masks = []
    for index, record in enumerate(header.class_masks):
        with torch.random.fork_rng(devices=[]):
            head = MaskHead().requires_grad_(False)
        head.load_state_dict(_section(f"class_masks.{index}", tensors))
        masks.append(ClassMask(record, head))
    return tuple(masks)


def _weights(section: str, module: nn.Module) -> Tensors:
    return {
        f"{section}.{name}": (t.half() if t.is_floating_point() else t).contiguous()
        for name, t in module.state_dict().items()
    }


def _section(section: str, tensors: Tensors) -> Tensors:
    prefix = f"{section}."
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}


def _stored(section: str, part: object, names: tuple[str, ...]) -> Tensors:
    arrays = {name: np.asarray(getattr(part, name)).copy() for name in names}
    return {f"{section}.{name}": torch.from_numpy(array) for name, array in arrays.items()}
