"""Checks on a model file from elsewhere. A checksum shows only that it is as it was written."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from napari_ending.core.model.memory import Memory
from napari_ending.core.model.model import Model
from napari_ending.core.model.schema import Tensors
from napari_ending.core.nuclei.channels import UNKNOWN
from napari_ending.core.nuclei.classes import MAX_CLASSES, class_key
from napari_ending.core.nuclei.places import Places
from napari_ending.core.runtime.columns import Columns

_SPARE_PARAMETERS = 30_000_000
_BUILT_PER_STORED = 10
"""timm builds a whole encoder, with its classifier, before it drops the stages that are unused."""


@contextmanager
def network_no_larger_than(tensors: Tensors) -> Iterator[None]:
    """Stops a header from having gigabytes of layers built, for which the file has no weights."""
    stored = sum(t.numel() for name, t in tensors.items() if name.startswith("network."))
    left, thread = _SPARE_PARAMETERS + _BUILT_PER_STORED * stored, threading.get_ident()

    def count(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        nonlocal left
        if threading.get_ident() == thread:  # The hook is the whole process's.
            left -= parameter.numel()
            if left < 0:
                raise ValueError("its header describes a far larger network than it holds")

    with register_module_parameter_registration_hook(count):
        yield


def check_sound(model: Model) -> None:
    """Raises what prediction or learning would otherwise raise later, or pass over."""
    channels, width = len(model.channels), model.network.width
    if len(model.classes) > MAX_CLASSES:
        raise ValueError(f"it has over {MAX_CLASSES} classes")
    if len({class_key(c.name) for c in model.channels}) < channels:
        raise ValueError("two of its classes have one name")
    _check_table("memory", model.memory, Memory.empty(width))
    _check_table("record of deep steps", model.deep_trained, Places.none())
    _check_table("reference", model.reference, Memory.empty(width))
    _check_range("memory", model.memory.channel, channels)
    _check_range("regions", np.array([region.channel for region in model.memory.regions]), channels)
    _check_range("reference", model.reference.base_class, len(model.heads.first_channel))
    model.heads.classify(model.reference[:1])


def check_numbers(tensors: Tensors) -> None:
    for name, tensor in tensors.items():
        if tensor.is_floating_point() and tensor.isnan().any():
            raise ValueError(f"{name} holds values that are not numbers")


def _check_table(name: str, table: Columns, empty: Columns) -> None:
    """Each column has one row for each item, of the type and width that it has in `empty`."""
    for column, array in vars(table).items():
        if not isinstance(array, np.ndarray):
            continue
        like = getattr(empty, column, array.ravel())
        if array.shape != (len(table), *like.shape[1:]) or array.dtype != like.dtype:
            raise ValueError(f"the column {column} of its {name} has the wrong shape or type")


def _check_range(name: str, indices: np.ndarray, count: int) -> None:
    if ((indices < UNKNOWN) | (indices >= count)).any():
        raise ValueError(f"a class that it lacks is named in its {name}")
