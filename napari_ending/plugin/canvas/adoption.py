"""Taking into the project the images that napari, or another plugin, has opened."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.pixel_size import Calibration
from napari_ending.core.images.slide import slide_from_arrays
from napari_ending.core.project.images import ImageEntry, ImageTable
from napari_ending.core.runtime.errors import EndingError
from napari_ending.plugin.canvas.image_view import OURS_KEY
from napari_ending.plugin.file_io import PATH_KEY
from napari_ending.plugin.state.app import App


class Adoption:
    """Watches the viewer's layers for colour images that the project lacks."""

    def __init__(self, viewer: ViewerModel, app: App) -> None:
        self._viewer, self._app = viewer, app
        self._digests: dict[Image, str] = {}
        """In the order of their adoption. Of an image's several layers, the last is shown."""
        viewer.layers.events.connect(self._layers_changed)

    def adopt_present(self) -> None:
        for layer in self._viewer.layers:
            self._offer(layer)

    def layer_of(self, entry: ImageEntry | None) -> Image | None:
        own = [n for n, digest in self._digests.items() if entry and digest == entry.digest]
        return next((layer for layer in reversed(own) if layer in self._viewer.layers), None)

    def hide_others(self, entry: ImageEntry | None) -> None:
        """The user's duplicates of our own layers too, since they show another image."""
        for layer in self._viewer.layers:
            is_duplicate = OURS_KEY in layer.metadata and layer.source.parent
            if is_duplicate or (layer in self._digests and layer is not self.layer_of(entry)):
                layer.visible = False

    def close(self) -> None:
        self._viewer.layers.events.disconnect(self._layers_changed)

    def _layers_changed(self, event: Any) -> None:
        if event.type == "inserted":
            self._offer(event.value)
        elif event.type == "visible":
            layer = event.sources[0]
            # Clicks must go to the image that the user sees, so revealing one turns to it.
            if layer.visible and layer in self._digests:
                self._offer(layer)

    def _offer(self, layer: Layer) -> None:
        if not isinstance(layer, Image) or OURS_KEY in layer.metadata:
            return
        if not layer.rgb or layer.ndim != 2:
            self._app.opened.notices.tell(
                f"{layer.name} is left alone: a colour H&E image is needed."
            )
        elif layer is not self.layer_of(self._app.image_list.entry):
            images = self._app.opened.project.images
            self._app.image_list.adopt(
                lambda: _identify(layer, images), lambda entry: self._adopted(layer, entry)
            )

    def _adopted(self, layer: Image, entry: ImageEntry) -> None:
        self._digests.pop(layer, None)
        self._digests[layer] = entry.digest


def _identify(layer: Image, images: ImageTable) -> ImageEntry:
    """By its file, if that holds the layer's picture; otherwise by the pixels themselves."""
    arrays = list(layer.data) if layer.multiscale else [layer.data]
    y, x = layer.scale
    scale = Calibration.of(float(x), float(y), str(layer.units[-1]), "the layer's scale")
    size = scale and scale.pixel_size
    if path := layer.metadata.get(PATH_KEY) or layer.source.path:
        with suppress(EndingError):
            slide = open_slide(path)
            if slide.levels[0].shape[:2] == tuple(arrays[0].shape[:2]):
                mpp = size.mpp if size and not slide.pixel_size else None
                return replace(ImageEntry.of_file(Path(path)), mpp=mpp)
    return images.adopt(slide_from_arrays(arrays, "YXC", layer.name, scale))
