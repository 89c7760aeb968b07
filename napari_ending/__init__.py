"""Teach a nucleus model a new cell type with a few clicks.

The names below load on first use, so that `--help` and napari's plugin discovery import no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_ending.core.api import learn, predict, review
    from napari_ending.core.errors import EndingError
    from napari_ending.core.learning.class_edits import merge_classes, remove_class, restyle_class
    from napari_ending.core.learning.step_one.train import train
    from napari_ending.core.model import Model
    from napari_ending.core.model_file import load_model, save_model
    from napari_ending.core.nuclei import Nuclei
    from napari_ending.core.progress import Cancelled

_HOMES = {
    "api": ("learn", "predict", "review"),
    "errors": ("EndingError",),
    "learning.class_edits": ("merge_classes", "remove_class", "restyle_class"),
    "learning.step_one.train": ("train",),
    "model": ("Model",),
    "model_file": ("load_model", "save_model"),
    "nuclei": ("Nuclei",),
    "progress": ("Cancelled",),
}

__all__ = [
    "Cancelled",
    "EndingError",
    "Model",
    "Nuclei",
    "learn",
    "load_model",
    "merge_classes",
    "predict",
    "remove_class",
    "restyle_class",
    "review",
    "save_model",
    "train",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"napari_ending.core.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
