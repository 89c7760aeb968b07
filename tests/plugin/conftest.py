import napari
import numpy as np
import pytest
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt, QTimer
from qtpy.QtGui import QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QCheckBox, QFileDialog, QOpenGLWidget
from scipy import ndimage

LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton


class User:
    """Works the real widget in a real viewer, with Qt's mouse and key events."""

    def __init__(self, viewer, qtbot, monkeypatch):
        self.viewer, self._qtbot, self._monkeypatch = viewer, qtbot, monkeypatch
        self.open_widget()
        self.window = self.widget.window()
        self.window.resize(1366, 740)
        self.surface = self.window.centralWidget().findChild(QOpenGLWidget)
        self.window.activateWindow()
        qtbot.waitUntil(self.window.isActiveWindow)

    def open_widget(self):
        self.dock, loader = self.viewer.window.add_plugin_dock_widget(
            "napari-ending", "Teach a nucleus class"
        )
        self.widget = loader.wait()
        self.app = self.widget.app

    @property
    def project(self):
        return self.app.opened.project

    @property
    def notice(self):
        return self.widget.banner.notice.text()

    def settle(self):
        def idle():
            QApplication.processEvents()
            return self.widget.idle

        self._qtbot.waitUntil(idle, timeout=90_000)

    def press(self, button, settle=True):
        assert button.isEnabled()
        QTest.mouseClick(button, LEFT, pos=QPoint(8, button.height() // 2))  # On a tick box too.
        if settle:
            self.settle()

    def key(self, key, modifiers=Qt.KeyboardModifier.NoModifier):
        QTest.keyClick(self.surface, key, modifiers)
        self.settle()

    def menu(self, button, text, settle=True):
        button.menu().aboutToShow.emit()
        self.trigger(button.menu(), text, settle)

    def trigger(self, menu, text, settle=True):
        next(action for action in menu.actions() if action.text().startswith(text)).trigger()
        if settle:
            self.settle()

    def will_pick(self, path):
        """The answer to the next file dialog."""
        for name, answer in {
            "getOpenFileNames": ([str(path)], ""),
            "getOpenFileName": (str(path), ""),
            "getSaveFileName": (str(path), ""),
            "getExistingDirectory": str(path),
        }.items():
            self._monkeypatch.setattr(QFileDialog, name, lambda *_, answer=answer, **__: answer)

    def accept_next_dialog(self, untick=()):
        def accept():
            dialog = QApplication.activeModalWidget()
            for index in untick:
                dialog.findChildren(QCheckBox)[index].click()
            dialog.accept()

        QTimer.singleShot(0, accept)

    def open(self, path, mpp=0.5):
        self.will_pick(path)
        self.menu(self.widget.images.open, "A folder of images" if path.is_dir() else "Images")
        if mpp and self.app.image_list.needs_pixel_size:
            self.widget.images.mpp.value = mpp
            self.press(self.widget.images.set_mpp)

    def add_class(self, name):
        self.widget.classes.new_name.setText(name)
        self.press(self.widget.classes.add)

    def on_screen(self, x, y):
        """By napari's own transforms, so that a fault in the plugin's would show."""
        camera = self.viewer.scene.camera
        world = self.widget.canvas.image_view.image.data_to_world((y - 0.5, x - 0.5))
        down, across = (np.array(world) - camera.center[-2:]) * camera.zoom
        return QPoint(
            round(self.surface.width() / 2 + across), round(self.surface.height() / 2 + down)
        )

    def click(self, x, y, button=LEFT):
        QTest.mouseClick(self.surface, button, pos=self.on_screen(x, y))
        QApplication.processEvents()  # The mark is drawn in the event loop's next turn.

    def drag(self, *points):
        start, *between, end = (self.on_screen(*point) for point in points)
        QTest.mousePress(self.surface, LEFT, pos=start)
        for point in map(QPointF, [*(between or [(start + end) / 2]), end]):
            self._qtbot.wait(30)
            buttons = Qt.MouseButton.NoButton, LEFT, Qt.KeyboardModifier.NoModifier
            QApplication.sendEvent(
                self.surface, QMouseEvent(QEvent.Type.MouseMove, point, point, *buttons)
            )
        self._qtbot.wait(30)
        QTest.mouseRelease(self.surface, LEFT, pos=end)
        self.settle()

    def click_item(self, view, rect):
        QTest.mouseClick(view.viewport(), LEFT, pos=rect.center())
        self.settle()

    def teach(self, clicks):
        self.add_class(clicks[0][2])
        for x, y, _ in clicks:
            self.click(x, y)
        self.press(self.widget.learning.learn)

    def dots(self):
        return ndimage.label(self.viewer.layers["Your labels"].data[..., :3].any(2))[1]

    def inked(self, name):
        """How many pixels an overlay draws."""
        return int((self.viewer.layers[name].data[..., 3] > 0).sum())


@pytest.fixture
def user(qtbot, monkeypatch):
    viewer = napari.Viewer()
    user = User(viewer, qtbot, monkeypatch)
    yield user
    user.widget.shut_down()
    viewer.close()


@pytest.fixture
def teacher(user, tile, clicks, two_class_model):
    """A user who has just taught lymphocytes."""
    user.app.opened.new_project(two_class_model)
    user.open(tile)
    user.teach(clicks[:12])
    return user
