"""A second canvas for the earlier model, beside napari's own and sharing its camera."""

from napari import Viewer
from napari.components import Camera, ViewerModel
from napari.layers import Image
from napari.qt import QtViewer
from qtpy.QtCore import Qt

from napari_ending.plugin.canvas.overlays import Overlays
from napari_ending.plugin.canvas.stage import Stage
from napari_ending.plugin.file_io import layer_data


class SecondView:
    def __init__(self, viewer: Viewer, main: Stage) -> None:
        assert main.slide and main.image
        self._viewer = viewer
        self.stage = Stage(ViewerModel(title="Before"))
        self._widget = QtViewer(self.stage.viewer)
        width = viewer.canvas.size[1]
        self._dock = viewer.window.add_dock_widget(
            self._widget, name="Before", area="right", add_vertical_stretch=False
        )
        self._place(width // 2)

        data, options, _ = layer_data(main.slide)
        centres = main.to_world @ [[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]]
        options |= {"scale": None, "affine": centres, "units": main.units}
        self.stage.show(main.slide, self.stage.add(Image(data, **options)))
        self.overlays = Overlays(self.stage, {})
        self.overlays.restore()

        self._cameras = viewer.scene.camera, self.stage.viewer.scene.camera
        self._linking = False
        self._follow_main()
        self._cameras[0].events.connect(self._follow_main)
        self._cameras[1].events.connect(self._follow_second)

    def close(self) -> None:
        self._cameras[0].events.disconnect(self._follow_main)
        self._cameras[1].events.disconnect(self._follow_second)
        self.stage.viewer.layers.clear()
        if self._widget.parent():  # Unless the user has closed the dock.
            self._viewer.window.remove_dock_widget(self._dock)
        self._widget.close()

    def _place(self, width: int) -> None:
        """In a column of its own, between the layer list and the main canvas."""
        window = self._dock.parentWidget()
        window.addDockWidget(
            Qt.DockWidgetArea.LeftDockWidgetArea, self._dock, Qt.Orientation.Horizontal
        )
        window.resizeDocks([self._dock], [width], Qt.Orientation.Horizontal)

    def _follow_main(self) -> None:
        self._copy(*self._cameras)

    def _follow_second(self) -> None:
        self._copy(*self._cameras[::-1])

    def _copy(self, source: Camera, target: Camera) -> None:
        if not self._linking:
            self._linking = True
            try:
                target.center, target.zoom = source.center, source.zoom
            finally:
                self._linking = False
