import numpy as np
import pytest
import shapely
from napari.layers._layer_actions import _duplicate_layer
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from napari_ending.core.nuclei.regions import Region
from napari_ending.plugin.state.comparing import Mode
from tests.helpers import read_csv, write_pyramid


def test_deleting_renaming_and_reordering_layers_breaks_nothing(teacher, clicks):
    user, layers = teacher, teacher.viewer.layers
    layers["New classes"].name = "mine"
    layers.move(0, 3)
    user.key(Qt.Key.Key_F)
    assert user.inked("mine") == 0
    layers.clear()
    user.key(Qt.Key.Key_F)
    assert user.inked("New classes") > 0 and "tile.png" in layers
    user.click(*clicks[15][:2])
    assert user.dots() == 13


def test_work_survives_closing_the_widget_and_naming_the_project(teacher, tmp_path):
    user = teacher
    unnamed, learnt = user.project.folder, user.project.model.id
    user.press(user.widget.ask.questions)
    user.dock.destroyOnClose()
    assert len(user.viewer.layers) == 0
    user.open_widget()
    user.settle()
    assert (user.project.folder, user.project.model.id) == (unnamed, learnt)

    user.menu(user.widget.project.menu, "New")
    assert not user.project.labels.tally()
    user.will_pick(tmp_path)
    user.menu(user.widget.project.menu, "Open…")
    assert "is not a project" in user.notice and user.project.is_open
    user.press(user.widget.project.resume)
    user.will_pick(tmp_path / "My project")
    user.menu(user.widget.project.menu, "Save as")
    assert user.widget.project.name.text() == "My project" and not unnamed.exists()
    assert user.project.labels.tally() == {"lymphocyte": 12}
    assert user.inked("New classes") > 0
    assert [n.name for n in user.viewer.layers][1:] == ["Old classes", "New classes", "Your labels"]


def test_an_image_that_something_else_opened_is_labelled_in_its_own_frame(user, patch, clicks):
    layer = user.viewer.add_image(
        patch, scale=(0.5, 0.5), translate=(900, -40), rotate=90, units=("um", "um")
    )
    user.settle()
    assert user.widget.canvas.image_view.image is layer
    user.key(Qt.Key.Key_2)
    user.click(*clicks[0][:2])
    (label,) = user.project.labels.on(1)
    assert (label.x, label.y) == pytest.approx(clicks[0][:2], abs=0.01)
    assert user.inked("Old classes") > 0

    viewer, marks = user.viewer, user.viewer.layers["Your labels"]
    layer.translate = (910, -30)
    user.settle()
    place = np.array(layer.data_to_world((label.y - 0.5, label.x - 0.5)))
    dot = marks.data_to_world(np.argwhere(marks.data[..., 3]).mean(0))
    assert dot == pytest.approx(place, abs=0.5)

    viewer.dims.ndisplay = 3
    user.click(*clicks[1][:2])
    assert "2D view" in user.notice and user.project.labels.on(1) == [label]

    viewer.dims.ndisplay, viewer.layers.units = 2, ("nm", "nm")
    viewer.dims.transpose()
    user.app.image_list.look_at.emit(label.x, label.y)
    user.settle()
    assert viewer.scene.camera.center[1:] == pytest.approx(1000 * place[::-1])
    assert user.dots() == 1
    QTest.mouseClick(user.surface, Qt.MouseButton.RightButton)
    assert not user.project.labels.on(1)


def test_layers_in_pixels_are_turned_between_by_a_jump_or_by_revealing_one(user, patch):
    image_list, image_view = user.app.image_list, user.widget.canvas.image_view
    for pixels in (patch, patch[::-1]):
        user.viewer.add_image(pixels)
        user.settle()
        image_list.set_pixel_size(0.5, whole_folder=False)
        user.settle()
    assert user.inked("Old classes") > 0
    second = image_view.image
    image_list.show_id(1, (40, 200))
    user.settle()
    assert image_view.to_image(user.viewer.scene.camera.center) == pytest.approx((40, 200))
    second.visible = True
    user.settle()
    assert image_view.image is second and image_list.entry.id == 2


def test_turning_between_a_tile_and_a_pyramid_keeps_each_ones_labels(teacher, patch, tmp_path):
    user, overlay = teacher, teacher.viewer.layers["New classes"]
    user.press(user.widget.changes.views[Mode.SIDE_BY_SIDE])
    user.open(write_pyramid(tmp_path / "big.ome.tif", np.tile(patch, (1, 2, 1)), mpp=0.45))
    user.click(330, 100)
    assert user.dots() == 1
    held = user.on_screen(100, 100)
    QTest.mousePress(user.surface, Qt.MouseButton.LeftButton, pos=held)
    user.key(Qt.Key.Key_PageUp)
    QTest.mouseRelease(user.surface, Qt.MouseButton.LeftButton, pos=held)
    assert user.dots() == 12
    assert user.viewer.layers["New classes"] is overlay and len(user.viewer.layers) == 4
    assert user.widget.canvas.second.image_view.slide.name == "tile.png"
    user.viewer.scene.camera.orientation2d = ("up", "left")
    user.viewer.dims.transpose()
    second = user.widget.canvas.second.image_view.viewer
    assert second.dims.order == (1, 0)
    assert second.scene.camera.orientation == user.viewer.scene.camera.orientation


def test_sample_data_opens_with_its_nuclei(user):
    user.viewer.open_sample("napari-ending", "stroma")
    user.settle()
    assert user.app.image_list.cached_slide.slide.mpp == 0.25
    assert user.inked("Old classes") > 0
    assert user.viewer.canvas.overlays.scale_bar.visible


def test_a_slide_is_read_where_the_user_looks_then_by_region_then_whole(
    user, patch, clicks, tmp_path
):
    pixels = np.full((6144, 6144, 3), 240, np.uint8)
    pixels[:256, :320] = pixels[2900:3156, 2900:3220] = pixels[-256:, -320:] = patch
    path = write_pyramid(tmp_path / "slide.ome.tif", pixels)
    (layer,) = user.viewer.open(path, plugin="napari-ending")
    user.settle()
    assert layer.multiscale and tuple(layer.scale) == (0.5, 0.5)
    assert "Zoom in" in user.widget.banner.next_step.text()

    def found():
        return sum(len(tile) for tile in user.app.visible.tiles.values())

    user.app.image_list.look_at.emit(3060.0, 3028.0)
    user.settle()
    one_patch = found()
    assert one_patch > 100 and len(user.app.visible.tiles) == 4

    user.widget.canvas.image_view.fit()
    user.key(Qt.Key.Key_1)
    user.menu(user.widget.images.tools, "Draw a region")
    user.drag((5500, 5500), (6140, 6140))
    assert not user.project.labels.tally()
    user.menu(user.widget.images.tools, "Find nuclei in the regions")
    assert found() == pytest.approx(2 * one_patch, rel=0.15)
    user.will_pick(tmp_path / "out")
    user.press(user.widget.export.this_image)
    assert min(float(row["x"]) for row in read_csv(tmp_path / "out" / "slide.nuclei.csv")) > 5400

    regions = user.viewer.layers["Regions"]
    regions.selected_data = {0}
    regions.remove_selected()
    user.menu(user.widget.images.tools, "Find nuclei in the whole image")
    assert found() == pytest.approx(3 * one_patch, rel=0.15)

    user.viewer.layers.selection.active = layer
    user.app.image_list.look_at.emit(3060.0, 3028.0)
    user.settle()
    user.teach([(x + 2900, y + 2900, name) for x, y, name in clicks if 40 < y < 216][:8])
    assert user.inked("New classes") > 0
    assert user.app.reviewing.transitions.counts.sum() > 2 * one_patch


def test_turning_to_another_slide_shows_it_as_a_fresh_layer_would(user, nest, tmp_path):
    large = write_pyramid(tmp_path / "large.ome.tif", np.tile(nest[::-1], (2, 2, 1)))
    small = write_pyramid(tmp_path / "small.ome.tif", nest[:512, :640])
    user.open(small)
    expected, layers = user.viewer.screenshot(flash=False), list(user.viewer.layers)
    user.open(large)
    user.app.image_list.look_at.emit(1400.0, 1400.0)
    user.settle()
    user.key(Qt.Key.Key_PageDown)
    assert list(user.viewer.layers) == layers
    assert np.array_equal(user.viewer.screenshot(flash=False), expected)

    _duplicate_layer(user.viewer.layers)
    (again,) = user.viewer.open(small, plugin="napari-ending")
    user.settle()
    assert [layer for layer in user.viewer.layers if layer.visible] == [again, *layers[1:]]


def test_an_imported_region_keeps_its_hole_when_it_is_moved_or_reshaped(user, tile):
    user.open(tile)
    ring = shapely.box(20, 20, 220, 220).difference(shapely.box(80, 80, 120, 120))
    user.app.labelling.replace_regions([Region("tumour", ring)])
    layer = user.viewer.layers["Regions"]
    user.viewer.layers.selection.active, layer.mode = layer, "select"
    user.drag((50, 50), (60, 55), (70, 60), (80, 70))
    (moved,) = user.app.image_list.regions
    assert moved.shape.bounds[0] > 30
    shift = np.subtract(moved.shape.bounds[:2], 20)
    assert moved.shape.symmetric_difference(shapely.transform(ring, lambda xy: xy + shift)).area < 5

    layer.mode, (x, y) = "direct", moved.shape.bounds[:2]
    user.drag((x, y), (x - 5, y - 5), (x - 10, y - 10), (x - 15, y - 15))
    (reshaped,) = user.app.image_list.regions
    assert reshaped.name == "tumour" and reshaped.shape.area > moved.shape.area + 500
    assert reshaped.shape.interiors[0].bounds == pytest.approx(moved.shape.interiors[0].bounds)

    unseen = Region("stroma", shapely.box(0, 0, 9, 9))
    user.project.regions.edit(1, [unseen])  # As a worker does, before the window hears.
    layer.selected_data = {0}
    layer.remove_selected()
    assert user.app.image_list.regions == [unseen]


def test_regions_are_undone_like_labels_and_a_click_draws_none(user, tile, patch, label_folder):
    Image.fromarray(patch[::-1]).save(tile.with_name("upended.png"))
    Image.fromarray(patch[:, ::-1]).save(tile.with_name("verso.png"))
    user.open(tile.parent)
    user.will_pick(label_folder)
    user.menu(user.widget.images.open, "A folder of labels")
    for _ in range(2):
        user.app.image_list.turn(1)
    user.settle()
    assert user.app.image_list.entry.name == "verso.png"

    user.menu(user.widget.images.tools, "Draw a region")
    user.click(100, 100)
    user.settle()
    assert user.app.image_list.regions == [] == user.viewer.layers["Regions"].data
    user.drag((50, 50), (200, 200))
    (region,) = user.app.image_list.regions
    undo, redo = user.widget.classes.undo, user.widget.classes.redo
    user.press(undo)
    assert "Regions" not in user.viewer.layers and user.project.labels.tally().total() == 20
    user.press(undo)
    assert user.notice == "Undid a change on tile.png." and not user.project.labels.tally()
    user.press(redo)
    user.press(redo)
    assert user.app.image_list.regions == [region] and user.viewer.layers["Regions"].nshapes == 1
