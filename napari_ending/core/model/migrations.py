"""From each released model format to the present one. No other module knows the older forms.

Format 1 had no context, no reference nuclei, and no places: it knew a remembered nucleus by its
prototype, and a label that a deep step trained on by a hash of its x and y. Such entries are given
the image `_UNPLACED`, until `place_old_labels` meets their nuclei again.
"""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_ending.core.model.memory import Memory
from napari_ending.core.model.model import Model
from napari_ending.core.model.schema import Header, Tensors
from napari_ending.core.network.network import Network
from napari_ending.core.nuclei.candidates import Located
from napari_ending.core.nuclei.class_tree import NO_PARENT
from napari_ending.core.nuclei.outlines import RAYS, Floats
from napari_ending.core.nuclei.places import Places

FIRST_REFERENCE = Path(__file__).parents[2] / "models" / "first-reference.safetensors"
"""The reference nuclei of the first bundled network, which its files of format 1 lack."""

_FIRST_NETWORK = "98e6be8b281bc2f59cae1fd3c95c3558"
_UNPLACED = 0
_BASE_SAMPLE = 0
"""Format 1's `source` for the nuclei that it kept from base training."""
_SAME_PROTOTYPE = 0.99
"""A cosine. Between bfloat16 and float32, 99% of nuclei stay above it, and 0.03% of nuclei have
another this close in the same tile."""


def migrated(header: Header, network: Network, tensors: Tensors) -> Tensors:
    """A stored model's tensors, as the present format has them. It predicts as it did."""
    if header.format_version == 1:
        tensors = tensors | _heads(tensors) | _reference(network, tensors)
        tensors |= _memory(tensors)
    return tensors


def place_old_labels(model: Model, nuclei: Located, clicks: Floats) -> Model:
    """`model`, with a place and a context for each label from format 1 that is among `nuclei`.

    The first of those are labelled, and `clicks` holds their labels' own positions.
    """
    memory, deep_trained = model.memory, model.deep_trained
    rows = np.flatnonzero((memory.image == _UNPLACED) & memory.is_label)
    if len(rows) and len(nuclei):
        present = torch.from_numpy(nuclei.prototypes).float()
        old = torch.from_numpy(memory.prototypes[rows]).float()
        best = [(chunk @ present.T).max(1) for chunk in old.split(256)]
        cosine, twin = (torch.cat(column).numpy() for column in zip(*best, strict=True))
        rows, twin = rows[cosine > _SAME_PROTOTYPE], twin[cosine > _SAME_PROTOTYPE]
        placed = Memory.of(
            nuclei[twin], memory.source[rows], memory.channel[rows], memory.label_id[rows]
        )
        memory = Memory.joined([memory[np.delete(np.arange(len(memory)), rows)], placed])
    if (is_hash := deep_trained.image == _UNPLACED).any():
        hashes = deep_trained.xy[is_hash].astype(np.uint32).view(np.uint64)[:, 0]
        met = nuclei[np.flatnonzero(np.isin(_position_hashes(clicks), hashes))]
        deep_trained = Places.joined([deep_trained, Places(met.image, met.xy)])
    return replace(model, memory=memory, deep_trained=deep_trained)


def _heads(tensors: Tensors) -> Tensors:
    """Its heads read prototypes alone and all shared one turn, with no subtype or local term."""
    taught, channels = len(tensors["heads.taught"]), len(tensors["heads.correction"])
    return {
        **dict.fromkeys(["heads.centre", "heads.whitening", "heads.anchors"], torch.empty(0)),
        "heads.pushes": torch.empty(0, channels + taught),
        "heads.taught_parent": torch.full((taught,), NO_PARENT),
        "heads.taught_turn": torch.full((taught,), 0),
    }


def _memory(tensors: Tensors) -> Tensors:
    kept = tensors["memory.source"] != _BASE_SAMPLE
    names = ("memory.prototypes", "memory.source", "memory.channel", "memory.label_id")
    count = int(kept.sum())
    hashes = tensors.get("studied", torch.empty(0, dtype=torch.int64)).numpy()
    return {
        **{name: tensors[name][kept] for name in names},
        "memory.context": _borrowed_context(tensors["memory.prototypes"][kept], tensors),
        "memory.radii": torch.ones(count, RAYS, dtype=torch.float16),
        "memory.image": torch.full((count,), _UNPLACED),
        # Distinct, since samples of the memory are drawn by position.
        "memory.xy": 100 * torch.arange(count, dtype=torch.float64)[:, None].repeat(1, 2),
        "deep_trained.image": torch.full((len(hashes),), _UNPLACED),
        # The two halves of each hash.
        "deep_trained.xy": torch.from_numpy(hashes.view(np.uint32).reshape(-1, 2).astype(float)),
    }


def _reference(network: Network, tensors: Tensors) -> Tensors:
    """Any network but the first bundled one has only its sample from base training to offer."""
    if network.fingerprint == _FIRST_NETWORK:
        return _first_reference()
    sample = tensors["memory.source"] == _BASE_SAMPLE
    prototypes, channel = tensors["memory.prototypes"][sample], tensors["memory.channel"][sample]
    is_its_head = channel[:, None] == tensors["heads.first_channel"]
    return {
        "reference.prototypes": prototypes,
        "reference.context": torch.zeros_like(prototypes, dtype=torch.int8),
        "reference.base_class": is_its_head.int().argmax(1),
        "reference.held_out": torch.arange(len(prototypes)) % 4 == 0,
    }


@cache
def _first_reference() -> Tensors:
    return safetensors.torch.load(FIRST_REFERENCE.read_bytes())


def _borrowed_context(prototypes: Tensor, tensors: Tensors) -> Tensor:
    """That of the nucleus in the bank which looks most alike."""
    in_bank = ~tensors["reference.held_out"]
    bank = tensors["reference.prototypes"][in_bank].float()
    nearest = [(chunk.float() @ bank.T).argmax(1) for chunk in prototypes.split(1024)]
    return tensors["reference.context"][in_bank][torch.cat(nearest)]


def _position_hashes(xy: Floats) -> NDArray[np.uint64]:
    bits = np.ascontiguousarray(xy, np.float32).view(np.uint16)
    multipliers = np.random.PCG64(0).random_raw(bits.shape[1]) | np.uint64(1)
    return bits @ multipliers
