"""A project of 200 slides and ten million nuclei: its table by case, and drawing a check.

Each slide's stored census is the sample tissue's, repeated. A new process then opens the project.
"""

import multiprocessing
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.speed.clock import seconds
from napari_ending import load_model
from napari_ending.core.counting.case_figure import draw_cases
from napari_ending.core.counting.cases import Case
from napari_ending.core.images import samples
from napari_ending.core.inference.detector import detecting
from napari_ending.core.project.images import ImageEntry
from napari_ending.core.project.project import Project
from napari_ending.core.runtime.progress import silent

SLIDES, NUCLEI_EACH, CLASS = 200, 50_000, "inflammatory"


def fill(folder):
    project = Project(folder, load_model())
    sample = ImageEntry.of_file(samples.NEST)
    copies = [replace(sample, name=f"{n}.svs", digest=str(n)) for n in range(1, SLIDES)]
    entries = project.images.add([sample, *copies])
    project.cases.assign({e.id: Case(f"case {e.id // 2}", "AB"[e.id // 2 % 2]) for e in entries})
    counts = project.cohort().counts
    with detecting(project.model.network) as detector:
        count = counts.count(detector, entries[0])
    tile, tissue = counts.census(entries[0]), counts.tissue(entries[0])
    repeat, row = np.divmod(np.arange(NUCLEI_EACH), len(tile))
    census = replace(tile[row], xy=(tile.xy[row] + 2000 * repeat[:, None]).astype(np.float32))
    for entry in entries:
        counts.store(entry, count, census, tissue)
    project.close()


def timed(folder):
    project, drawn = Project(folder), []
    figures = {"table": seconds(lambda: project.cohort().table(CLASS))}
    figures["draw a check"] = seconds(
        lambda: drawn.extend(project.cohort().draw_check(CLASS, silent))
    )
    check = project.checks.add(1, CLASS, *drawn)
    for _ in range(9):
        check = project.checks.extend(check)
    project.checks.answer(check.id, {row: (CLASS, "stromal")[row % 2] for row in range(1000)})
    figures["table, with 1,000 answers"] = seconds(lambda: project.cohort().table(CLASS))
    rows = project.cohort().table(CLASS)[1:]
    figures["figure"] = seconds(lambda: draw_cases({CLASS: rows}, "png"))
    return figures | {"peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}


def measure():
    with tempfile.TemporaryDirectory() as name:
        fill(Path(name))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(timed, Path(name)).result()
