"""napari's reader, writer and sample data."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari_ending.core.images import samples
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.patched import Patched
from napari_ending.core.images.slide import Slide
from napari_ending.core.runtime.errors import EndingError

PATH_KEY = "napari-ending path"
EXPORT_KEY = "napari-ending export"
"""In an overlay's metadata: a function that writes the image's nuclei to a path."""

LayerData = tuple[Any, dict[str, Any], str]


def layer_data(slide: Slide) -> LayerData:
    """A lazy image layer, in µm where the pixel size is known."""
    pyramid = len(slide.levels) > 1
    options: dict[str, Any] = {
        "name": slide.name,
        "rgb": True,
        "multiscale": pyramid,
        "contrast_limits": (0, 255),
        "interpolation2d": "linear",
        "metadata": {PATH_KEY: slide.path},
    }
    if slide.pixel_size:
        options |= {"scale": (slide.mpp,) * 2, "units": ("µm",) * 2}
    levels = [Patched(level) for level in slide.levels]
    return levels if pyramid else levels[0], options, "image"


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    return _read if isinstance(path, str) else None


def _read(path: str) -> list[LayerData]:
    import napari

    slide = open_slide(path)
    if slide.pixel_size and (viewer := napari.current_viewer()):
        viewer.canvas.overlays.scale_bar.visible = True
    return [layer_data(slide)]


def sample_stroma() -> list[LayerData]:
    return _read(str(samples.STROMA))


def sample_nest() -> list[LayerData]:
    return _read(str(samples.NEST))


def write_nuclei(path: str, layers: list[LayerData]) -> list[str]:
    """Starts the export, whose progress the ENDING panel shows. Regions may be selected too."""
    (metadata,) = (attributes["metadata"] for _, attributes, kind in layers if kind == "image")
    if EXPORT_KEY not in metadata:
        raise EndingError('To save nuclei, select the layer "Old classes" or "New classes".')
    metadata[EXPORT_KEY](Path(path))
    return [path]
