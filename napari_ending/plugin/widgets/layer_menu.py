"""The menu entries that exchange labels and nuclei with napari's own layers."""

from functools import partial

from napari.layers import Layer
from qtpy.QtWidgets import QMenu

from napari_ending.core.nuclei.regions import included, to_count
from napari_ending.plugin.canvas.image_view import ImageView
from napari_ending.plugin.canvas.layer_labels import can_be_labels, classes_of, reader_for
from napari_ending.plugin.canvas.nuclei_layer import add_nuclei_layer
from napari_ending.plugin.widgets.parts import Panel


def offer_layers(panel: Panel, menu: QMenu, image_view: ImageView) -> None:
    """An entry for each Points, Shapes and Labels layer in the viewer."""
    app = panel.app

    def take(layer: Layer) -> None:
        app.importing.import_layer(layer.name, reader_for(layer, image_view, app.labelling.active))

    for layer in filter(can_be_labels, image_view.viewer.layers if app.image_list.ready else ()):
        text = f'Labels from the layer "{layer.name}"'
        if app.labelling.active and classes_of(layer) is None:
            text += f", all {app.labelling.active}"
        panel.entry(menu, text, partial(take, layer))


def offer_nuclei(panel: Panel, menu: QMenu, image_view: ImageView) -> None:
    """An entry for the open image, and one for each of its regions."""
    add = partial(add_nuclei_layer, panel.app, image_view)
    panel.entry(menu, "Nuclei as a Labels layer", add)
    for region in included(to_count(panel.app.image_list.regions)):
        panel.entry(menu, f'Nuclei of "{region.name}" as a Labels layer', partial(add, region))
