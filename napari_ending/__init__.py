"""Teach a nucleus model a new cell type with a few clicks.

The names below load on first use, so that `--help` and napari's plugin discovery import no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_ending.core.api import learn, predict, review
    from napari_ending.core.checking import draw_check
    from napari_ending.core.images.verdict import UnusableImage, Verdict
    from napari_ending.core.learning.base.train import train
    from napari_ending.core.model.class_edits import (
        merge_classes,
        remove_class,
        restyle_class,
        set_sensitivity,
    )
    from napari_ending.core.model.file import load_model, save_model
    from napari_ending.core.model.model import Model
    from napari_ending.core.nuclei.classified import Nuclei
    from napari_ending.core.runtime.errors import EndingError
    from napari_ending.core.runtime.progress import Cancelled

_HOMES = {
    "api": ("learn", "predict", "review"),
    "checking": ("draw_check",),
    "images.verdict": ("UnusableImage", "Verdict"),
    "runtime.errors": ("EndingError",),
    "model.class_edits": ("merge_classes", "remove_class", "restyle_class", "set_sensitivity"),
    "learning.base.train": ("train",),
    "model.model": ("Model",),
    "model.file": ("load_model", "save_model"),
    "nuclei.classified": ("Nuclei",),
    "runtime.progress": ("Cancelled",),
}

__all__ = [
    "Cancelled",
    "EndingError",
    "Model",
    "Nuclei",
    "UnusableImage",
    "Verdict",
    "draw_check",
    "learn",
    "load_model",
    "merge_classes",
    "predict",
    "remove_class",
    "restyle_class",
    "review",
    "save_model",
    "set_sensitivity",
    "train",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"napari_ending.core.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
