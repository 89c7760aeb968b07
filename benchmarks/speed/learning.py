"""A click, Learn and a flick in the plugin, with 200 labels on 20 tiles, beside convpaint."""

from unittest.mock import patch

import numpy as np

from benchmarks.datasets import BASE, load
from benchmarks.peers import dabs, pixels
from benchmarks.simulated_user import SimulatedUser
from benchmarks.speed.clock import in_plugin, medians, open_plugin, seconds
from napari_ending.core.nuclei.labels import Label
from napari_ending.plugin.state.comparing import Mode

REPEATS = 5


def ours(viewer, widget, user):
    app = widget.app
    in_plugin(widget, lambda: app.image_list.open([i.cached_slide.slide.path for i in user.images]))
    in_plugin(widget, lambda: app.image_list.set_pixel_size(0.25, whole_folder=True))
    for entry, labels in zip(app.opened.project.images.all(), user.labels, strict=True):
        app.opened.project.add_labels(entry.id, labels)
    app.labelling.add_class("muscle")
    in_plugin(widget, app.learning.learn)

    rows = {"click": [], "learn": [], "flick": []}
    for x, y in user.images[0].xy[:REPEATS].tolist():
        overlay = viewer.layers["Old classes"]
        rows["click"].append(in_plugin(widget, lambda x=x, y=y: app.labelling.click(x, y)))
        for name, action in {
            "learn": app.learning.learn,
            "flick": lambda: app.comparing.toggle(Mode.BEFORE),
        }.items():
            drawn = overlay.data
            rows[name].append(in_plugin(widget, action, lambda o=overlay, d=drawn: o.data is not d))
    return {name: medians(times) for name, times in rows.items()}


def convpaint(viewer, user, **features):
    """In memory mode, one image's new strokes join the features kept from all the others."""
    from napari_convpaint import ConvpaintModel
    from qtpy.QtWidgets import QApplication

    model = ConvpaintModel(channel_mode="rgb", **features)
    names, images = sorted({n.name for labels in user.labels for n in labels}), user.images

    def strokes(index):
        labels = user.labels[index]
        xy = np.reshape([label[:2] for label in labels], (-1, 2))
        return dabs(
            images[index].cached_slide.slide,
            xy,
            np.array([names.index(n.name) + 1 for n in labels]),
        )

    marked = [index for index, labels in enumerate(user.labels) if labels]
    model.train(
        [pixels(images[index].cached_slide.slide) for index in marked],
        [strokes(index) for index in marked],
        memory_mode=True,
        img_ids=list(map(str, marked)),
    )
    first = pixels(images[0].cached_slide.slide)
    layer = viewer.add_labels(np.zeros(first.shape[1:], np.uint8))
    clicks = iter(images[0].xy[len(user.labels[0]) :].tolist())

    def refit():
        user.labels[0].append(Label(*next(clicks), "muscle"))
        model.train(first, strokes(0), memory_mode=True, img_ids="0")
        layer.data = model.segment(first)
        QApplication.processEvents()

    return seconds(refit, REPEATS)


def measure():
    from napari_convpaint.feature_extractors.nnlayers import Hookmodel
    from torchvision.models import vgg16

    user = SimulatedUser(load("consep/train")[:20], BASE | {"muscle": "muscle"}, seed=0)
    for name, count in {"muscle": 110, "epithelial": 30, "stromal": 30, "inflammatory": 30}.items():
        user.click(name, count)
    viewer, widget = open_plugin()
    results = ours(viewer, widget, user)
    widget.shut_down()
    results["convpaint, Gaussian features"] = convpaint(viewer, user, fe_name="gaussian_features")
    # Its default features. Untrained weights need no download, and take the same time.
    with patch.object(Hookmodel, "create_model", staticmethod(lambda name: vgg16().eval())):
        results["convpaint"] = convpaint(viewer, user, fe_name="vgg16")
    results["times faster"] = results["convpaint"] / results["learn"]["seconds"]
    viewer.close()
    return results
