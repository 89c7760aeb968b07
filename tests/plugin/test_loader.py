import napari
from qtpy.QtWidgets import QApplication

from napari_ending import EndingError
from napari_ending.plugin.state import open_project


def test_the_panel_follows_its_dock_and_may_be_closed_on_the_way(qtbot, monkeypatch, patch):
    viewer = napari.Viewer()
    layer = viewer.add_image(patch, scale=(0.5, 0.5), units=("um", "um"))
    callbacks = list(viewer.mouse_drag_callbacks)

    def open_dock():
        return viewer.window.add_plugin_dock_widget("napari-ending", "Teach a nucleus class")

    def refuse():
        raise EndingError("The model is damaged.")

    with monkeypatch.context() as broken:
        broken.setattr(open_project, "load_model", refuse)
        dock, loader = open_dock()
        assert loader.message.text() == "Loading…"
        qtbot.waitUntil(lambda: "The model is damaged." in loader.message.text())
        dock.destroyOnClose()

    dock, loader = open_dock()
    dock.destroyOnClose()
    assert loader.panel is None

    dock, loader = open_dock()
    while viewer.mouse_drag_callbacks == callbacks:
        QApplication.processEvents()
    assert loader.panel is None, "it is half built"
    dock.destroyOnClose()
    assert viewer.mouse_drag_callbacks == callbacks and list(viewer.layers) == [layer]

    dock, loader = open_dock()
    with qtbot.waitSignal(loader.loaded, timeout=30_000):
        pass
    qtbot.waitUntil(lambda: loader.panel.canvas.image_view.image is layer, timeout=30_000)
    assert loader.panel.learning.learn.isVisible() and not loader.message.isVisible()
    dock.destroyOnClose()
    viewer.close()
