"""Every other feature, on inputs that are very small or very large. All figures are seconds."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import napari_ending as ending
from benchmarks.mosaics import mosaic
from benchmarks.speed.clock import command, in_plugin, open_plugin, seconds
from benchmarks.workspace import DATA
from napari_ending.core.batch import predict_batch
from napari_ending.core.project.versions import Status

TILES, LABELS, CLASSES, VERSIONS = 500, 50_000, 20, 100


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


def plugin(folder, slide):
    (viewer, widget), results = open_plugin(), {}
    app = widget.app

    def time(name, action):
        results[name] = in_plugin(widget, action)
        print(name, results[name], widget.banner.notice.text(), flush=True)

    time("open 500 tiles", lambda: app.image_list.open([folder / "tiles"]))
    time("set their pixel size", lambda: app.image_list.set_pixel_size(0.5, whole_folder=True))
    time("next tile", lambda: app.image_list.turn(1))
    app.labelling.add_class("new")
    time("click among 500 tiles", lambda: app.labelling.click(100, 100))
    time("learn among 500 tiles", app.learning.learn)

    app.opened.new_project()
    time("open the slide", lambda: app.image_list.open([slide]))
    time("find its nuclei", app.visible.run_all)
    time("import 50,000 labels", lambda: app.importing.import_folder(folder / "labels"))
    time("zoom in", lambda: app.image_list.look_at.emit(2000.0, 2000.0))
    app.labelling.choose("stromal")
    time("click among 50,000 labels", lambda: app.labelling.click(2000, 2000))
    time("learn 50,000 labels", app.learning.learn)
    time("ask", app.asking.questions)
    time("score", lambda: app.scoring.want_scores(True))
    app.scoring.want_scores(False)
    time("export", lambda: app.exporting.nuclei(folder / "e", every_image=False))

    project = app.opened.project
    for _ in range(VERSIONS - 2):
        now = project.versions.current
        project.versions.add(
            project.model, now.number, Status.KEPT, now.redirects, now.labels_digest
        )
    time("go to one of 100 versions", lambda: app.history.go_to(VERSIONS // 2))
    app.opened.new_project()
    time("reopen that project", lambda: app.opened.open_project(project.folder))
    widget.shut_down()
    viewer.close()
    return results


def measure():
    with tempfile.TemporaryDirectory() as name:
        slide = write_inputs(folder := Path(name))
        return scripts(folder, slide) | {"plugin": plugin(folder, slide)}
