"""A deep step as a user meets it: the bundled model, one fold's macrophage outlines, no options."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import scoring
from benchmarks.datasets import BASE, load
from benchmarks.teaching import FOLDS
from benchmarks.workspace import DATA, RUNS, record, recorded
from napari_ending import load_model


def run(teach, test):
    output = RUNS / f"macrophages-{Path(teach).name}.ending"
    with tempfile.TemporaryDirectory() as labels:
        for image in load(teach):
            if len(ids := image.ids[image.names == "macrophage"]):
                mask = np.where(np.isin(image.instances, ids), image.instances, 0)
                Image.fromarray(mask).save(
                    f"{labels}/{image.cached_slide.slide.path.stem}.macrophage.png"
                )
        command = ["learn", DATA / teach / "images", "--labels", labels, "--mpp", "0.25", "--deep"]
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "napari_ending", *command, "-o", output], check=True)
        minutes = (time.perf_counter() - began) / 60
    models = {"before": load_model(), "after": load_model(output)}
    dice = {
        name: scoring.class_dice(load(test), scoring.predictions(model, load(test)), BASE)
        for name, model in models.items()
    }
    return {"minutes": minutes, "step": models["after"].lineage[-1].summary, **dice}


if __name__ == "__main__":
    for teach, test in FOLDS:
        if teach not in recorded("macrophages"):
            record("macrophages", recorded("macrophages") | {teach: run(teach, test)}, show=teach)
