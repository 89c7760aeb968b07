"""From an answer in the gallery until the next picture is painted, at an answer a second."""

import time
from statistics import median

from benchmarks.mosaics import mosaic
from benchmarks.speed.clock import in_plugin, open_plugin, seconds, until
from napari_ending.core.review.changes import Changes
from napari_ending.core.review.crops import Spot
from napari_ending.plugin.state.questions import Question, QuestionSet

ANSWERS = 15


def pictures(app, count):
    """Of the open image's nuclei."""
    found = Changes.joined(list(app.visible.tiles.values()))[:count]
    assert len(found) == count
    entry, cached_slide = app.image_list.ready
    spots = [Spot(cached_slide, *pair) for pair in zip(found.xy, found.radii, strict=True)]
    return QuestionSet("", [Question(entry.id, spot) for spot in spots])


def answers(widget, count):
    gallery, questions = widget.app.gallery, pictures(widget.app, count)
    in_plugin(widget, lambda: gallery.ask(lambda _: questions))

    def answer():
        until(
            lambda: gallery.close_ups.get(gallery.current) is not None,
            lambda: gallery.answer("stromal"),
        )

    times = []
    for _ in range(ANSWERS):
        next_at = time.perf_counter() + 1
        times.append(seconds(answer))
        until(lambda next_at=next_at: time.perf_counter() > next_at, lambda: None)
    return {"median": median(times), "slowest": max(times)}


def measure():
    viewer, widget = open_plugin()
    in_plugin(widget, lambda: widget.app.image_list.open([mosaic(4096)]))
    in_plugin(widget, widget.app.visible.run_all)
    results = {f"{count} pictures": answers(widget, count) for count in (100, 20_000)}
    widget.shut_down()
    viewer.close()
    return results
