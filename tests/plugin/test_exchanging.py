"""napari's own layers as labels and as results, and conflicts settled in the gallery."""

import numpy as np
import pytest
import shapely

from napari_ending.core.nuclei.regions import Region


def choose(user, text):
    images = user.widget.images
    user.menu(images.open if text.startswith("Labels") else images.tools, text)
    return user.notice


def test_layers_come_and_go_and_conflicts_are_settled(user, tile, clicks):
    user.open(tile)
    viewer, labels = user.viewer, user.project.labels
    placed = {"scale": (0.5, 0.5), "units": ("µm", "µm")}
    points = np.array([(y - 0.5, x - 0.5) for x, y, _ in clicks])

    viewer.add_points(points[:, ::-1], name="turned", features={"class": ["a"] * 20}, **placed)
    assert "x and y are swapped" in choose(user, 'Labels from the layer "turned"')
    viewer.add_points(points, name="first", **placed)
    assert "Choose a class" in choose(user, 'Labels from the layer "first"')
    user.add_class("lymphocyte")
    choose(user, 'Labels from the layer "first", all lymphocyte')
    assert [n[:2] for n in labels.on(1)] == pytest.approx(points[:, ::-1] + 0.5)

    ellipses = [[point * 0.5 + 0.5, (2, 2)] for point in points[:3]]  # In µm, without a scale.
    features = {"class": ["stromal", "stromal", "lymphocyte"]}
    shapes = viewer.add_shapes(name="second", units=("µm", "µm"))
    shapes.add_ellipses(np.array(ellipses))
    shapes.features = features
    assert "Settle 2 conflicts" in choose(user, 'Labels from the layer "second"')
    user.press(user.widget.ask.conflicts)
    gallery = user.app.gallery
    assert [q.caption for q in gallery.questions] == ["lymphocyte (first)\nstromal (second)"] * 2
    gallery.answer("stromal")
    gallery.answer("lymphocyte")
    user.press(user.widget.ask.conflicts)
    assert user.notice == "No nucleus has labels that disagree."
    assert labels.tally()["stromal"] == 1

    user.app.labelling.replace_regions([Region("corner", shapely.box(200, 130, 320, 256))])
    choose(user, 'Nuclei of "corner"')
    layer, image = viewer.layers["Nuclei of corner"], user.widget.canvas.image_view.image
    table = layer.features
    centres = [
        image.data_to_world((y - 0.5, x - 0.5)) for x, y in zip(table.x, table.y, strict=True)
    ]
    assert [layer.get_value(at, world=True) for at in centres] == table["index"].tolist()
    assert "Imported 0 label" in choose(user, 'Labels from the layer "Nuclei of')

    before = labels.on(1)
    first, second = table[table.source == "prediction"]["index"][:2]
    layer.data[layer.data == first] = 0
    layer.features.loc[second - 1, "class"] = "plasma cell"
    layer.data[2:8, 2:8] = layer.selected_label
    choose(user, 'Labels from the layer "Nuclei of')
    new = [label for label in labels.on(1) if label not in before]
    assert [label.name for label in new] == ["not a nucleus", "plasma cell", "lymphocyte"]
    assert new[1][:2] == pytest.approx((table.x[second - 1], table.y[second - 1]))
    assert new[2].outline.bounds == pytest.approx((142, 72, 148, 78))
