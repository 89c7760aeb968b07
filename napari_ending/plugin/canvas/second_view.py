"""A second canvas for the earlier model, beside napari's own and sharing its camera."""

from typing import cast

from napari.components import Camera, ViewerModel
from napari.layers import Image
from napari.qt import QtViewer
from qtpy.QtWidgets import QBoxLayout, QMainWindow, QWidget

from napari_ending.plugin.canvas.image_view import ImageView
from napari_ending.plugin.canvas.overlays import Overlays
from napari_ending.plugin.file_io import layer_data


class SecondView:
    """The left-hand canvas of Side by side."""

    def __init__(self, main: ImageView, window: QMainWindow) -> None:
        self._main = main
        self.image_view = ImageView(ViewerModel(title="Before"))
        self._widget = QtViewer(self.image_view.viewer)
        # Not a dock: only in the central area do the two canvases share the width evenly.
        self._row = cast(QBoxLayout, cast(QWidget, window.centralWidget()).layout())
        self._row.insertWidget(0, self._widget, 1)
        self._row.setStretch(1, 1)

        self.mirror()
        self.overlays = Overlays(self.image_view, {})
        for layer in self.overlays.layers:
            layer.restore()

        self._cameras = main.viewer.scene.camera, self.image_view.viewer.scene.camera
        self._linking = False
        self._follow_main()
        self._cameras[0].events.connect(self._follow_main)
        self._cameras[1].events.connect(self._follow_second)

    def mirror(self) -> None:
        """Show the main canvas's image, in the same place."""
        main = self._main
        assert main.slide
        data, options, _ = layer_data(main.slide)
        centres = main.placing(0, 0, 1)
        options |= {"scale": None, "affine": centres, "units": main.units}
        self.image_view.show(main.slide, self.image_view.add(Image(data, **options), bottom=True))
        common = main.viewer.layers.units
        self.image_view.viewer.layers.units = common and common[-2:]

    def close(self) -> None:
        self._cameras[0].events.disconnect(self._follow_main)
        self._cameras[1].events.disconnect(self._follow_second)
        self.image_view.viewer.layers.clear()
        self._row.removeWidget(self._widget)
        self._widget.close()

    def _follow_main(self) -> None:
        self._copy(*self._cameras)

    def _follow_second(self) -> None:
        self._copy(*self._cameras[::-1])

    def _copy(self, source: Camera, target: Camera) -> None:
        if not self._linking:
            self._linking = True
            try:
                self.image_view.viewer.dims.order = self._main.axes
                target.orientation = source.orientation
                target.center, target.zoom = source.center, source.zoom
            finally:
                self._linking = False
