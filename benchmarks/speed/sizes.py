"""Every other feature, on inputs that are very small or very large. All figures are seconds."""

import tempfile
from itertools import chain
from pathlib import Path

import numpy as np
import shapely
from PIL import Image

import napari_ending as ending
from benchmarks.mosaics import mosaic
from benchmarks.speed.clock import command, in_plugin, open_plugin, seconds
from benchmarks.speed.gallery import pictures
from benchmarks.workspace import DATA
from napari_ending.core.batch import predict_batch
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.project.versions import Status
from napari_ending.plugin.canvas.layer_labels import reader_for
from napari_ending.plugin.canvas.nuclei_layer import add_nuclei_layer

TILES, LABELS, CLASSES, VERSIONS, PICTURES = 500, 50_000, 20, 100, 20_000


def write_inputs(folder):
    """A crop, a folder of 256-pixel tiles, and a slide whose own nuclei make a file of labels."""
    sources = [Image.open(path) for path in sorted((DATA / "brca/train/images").iterdir())]
    sources[0].crop((0, 0, 128, 128)).save(folder / "crop.png")
    (folder / "tiles").mkdir()
    for index in range(TILES):
        corner = 20 * (index // len(sources))
        tile = sources[index % len(sources)].crop((corner, corner, corner + 256, corner + 256))
        tile.save(folder / "tiles" / f"{index}.jpg", quality=92)

    slide = mosaic(6400)
    found = ending.predict(ending.load_model(), slide)[:LABELS]
    assert len(found) == LABELS
    size_rank = found.areas_um2.argsort().argsort() * (CLASSES - 3) // LABELS
    names = np.where(
        np.arange(LABELS) % 2, found.classes, np.char.add("type ", size_rank.astype(str))
    )
    rows = [f"{x},{y},{name}" for (x, y), name in zip(found.xy.tolist(), names, strict=True)]
    (folder / "labels").mkdir()
    (folder / "labels" / f"{slide.name}.csv").write_text("\n".join(["x,y,class", *rows]))
    return slide


def scripts(folder, slide):
    model, labels, new = ending.load_model(), folder / "labels", folder / "new.ending"
    tiles = sorted((folder / "tiles").iterdir())
    return {
        "crop": {
            "python": seconds(lambda: ending.predict(model, folder / "crop.png", mpp=0.5), 5),
            "command line": command(
                "predict", folder / "crop.png", "--mpp", 0.5, "-o", folder / "a"
            ),
        },
        "500 tiles": {
            "python": seconds(lambda: predict_batch(model, tiles, folder / "b", mpp=0.5)),
            "command line": command("predict", folder / "tiles", "--mpp", 0.5, "-o", folder / "c"),
        },
        "learn 50,000 labels": {
            "python": seconds(lambda: ending.learn(model, slide, labels)),
            "command line": command("learn", slide, "--labels", labels, "-o", new),
        },
        "review 50,000 labels": {
            "command line": command(
                "review", slide, "--labels", labels, "--after", new, "-o", folder / "d"
            ),
        },
    }


def among_tiles(widget, folder):
    """Each step is a name and an action."""
    app, by_case = widget.app, widget.results.window_by_case
    yield "open 500 tiles", lambda: app.image_list.open([folder / "tiles"])
    yield "set their pixel size", lambda: app.image_list.set_pixel_size(0.5, whole_folder=True)
    yield "next tile", lambda: app.image_list.turn(1)
    yield "drop down the image list", widget.images.choice.showPopup
    widget.images.choice.hidePopup()
    app.labelling.add_class("new")
    yield "click among 500 tiles", lambda: app.labelling.click(100, 100)
    yield "learn among 500 tiles", app.learning.learn

    yield "open Results", lambda: widget.stages.open(widget.results)
    yield "open the results of 500 cases", by_case.appear
    yield "count 500 cases", app.counting.count_all
    yield "show their figure", lambda: by_case.page.tabs.setCurrentWidget(by_case.page.figure)
    yield "list their images", lambda: by_case.page.tabs.setCurrentWidget(by_case.page.cases)
    yield "start a check", lambda: app.checking.start("stromal")
    yield "answer one of its questions", lambda: app.gallery.answer("stromal")
    app.gallery.select(1, range(1, len(app.gallery.questions)))
    yield "answer the rest", lambda: app.gallery.answer("stromal")
    by_case.hide()
    yield "score among 500 tiles", lambda: widget.stages.open(widget.scores)
    widget.stages.open(widget.ask)

    view = widget.canvas.image_view
    yield "nuclei to a Labels layer", lambda: add_nuclei_layer(app, view)
    yield from _layer_round_trip(widget)


def _layer_round_trip(widget):
    app, view = widget.app, widget.canvas.image_view
    layer = view.viewer.layers[-1]
    layer.data[layer.data == 1] = 0
    yield (
        f"labels from a layer {len(layer.data)} pixels square",
        lambda: app.importing.import_layer(layer.name, reader_for(layer, view, "stromal")),
    )
    view.viewer.layers.remove(layer)


def on_a_slide(widget, folder, slide):
    app = widget.app
    yield "new project", app.opened.new_project
    yield "open the slide", lambda: app.image_list.open([slide])
    yield "find its nuclei", app.visible.run_all
    yield "import 50,000 labels", lambda: app.importing.import_folder(folder / "labels")
    yield "zoom in", lambda: app.image_list.look_at.emit(2000.0, 2000.0)
    app.labelling.choose("stromal")
    yield "click among 50,000 labels", lambda: app.labelling.click(2000, 2000)
    yield "learn 50,000 labels", app.learning.learn
    yield "ask", app.asking.questions
    yield "close the gallery", app.gallery.close
    yield "score", lambda: widget.stages.open(widget.scores)
    widget.stages.open(widget.ask)
    yield "export", lambda: app.exporting.nuclei(folder / "e", every_image=False)
    yield from _with_many_labels(widget)


def _with_many_labels(widget):
    app, project = widget.app, widget.app.opened.project
    yield "density map", lambda: app.density.show("stromal")
    box = Region("box", shapely.box(0, 0, 4000, 4000))
    yield "add a region", lambda: app.labelling.replace_regions([box])
    view = widget.canvas.image_view
    yield "a region's nuclei to a Labels layer", lambda: add_nuclei_layer(app, view, box)
    yield from _layer_round_trip(widget)

    questions = pictures(app, PICTURES)
    yield "show 20,000 pictures", lambda: app.gallery.ask(lambda _: questions)
    yield "select them all", widget.gallery.grid.selectAll
    yield "answer them at once", lambda: app.gallery.answer("stromal")
    yield "undo that", app.undo
    app.gallery.close()

    for _ in range(VERSIONS - 2):
        now = project.versions.current
        project.versions.add(
            project.model, now.number, Status.KEPT, now.redirects, now.labels_digest
        )
    yield "go to one of 100 versions", lambda: app.history.go_to(VERSIONS // 2)
    yield "leave that project", app.opened.new_project
    yield "reopen that project", lambda: app.opened.open_project(project.folder)


def plugin(folder, slide):
    (viewer, widget), results = open_plugin(), {}
    for name, action in chain(among_tiles(widget, folder), on_a_slide(widget, folder, slide)):
        results[name] = in_plugin(widget, action)
        print(name, results[name], widget.banner.notice.text(), flush=True)
    widget.shut_down()
    viewer.close()
    return results


def measure():
    with tempfile.TemporaryDirectory() as name:
        slide = write_inputs(folder := Path(name))
        return scripts(folder, slide) | {"plugin": plugin(folder, slide)}
