"""Training with no regard for the past: step 1, joint training and fine-tuning."""

import shutil

import numpy as np
from PIL import Image

from benchmarks import scoring
from benchmarks.workspace import RUNS, kept
from napari_ending import train
from napari_ending.core.learning.base.recipe import Folder, Recipe, Schedule
from napari_ending.core.model.file import save_model
from napari_ending.core.nuclei.classes import UNCLASSIFIED


def train_on(name, split, images, labelled, start, classes, steps):
    """A model of `classes` from `start`, on labels that mark only the `labelled` ones."""

    def run(checkpoint):
        folder = RUNS / "folders" / name
        _write_folder(folder, split, images, labelled)
        save_model(start, folder / "start.ending")
        recipe = Recipe(
            classes=classes,
            start=folder / "start.ending",
            folders=[Folder(path=folder, mpp=images[0].cached_slide.slide.mpp)],
            schedule=Schedule(steps=steps, steps_of_mask_head=2 * steps, learning_rate=1e-3),
        )
        model = train(recipe, checkpoint=checkpoint)
        shutil.rmtree(folder)
        return model

    return kept(name, run)


def _write_folder(folder, split, images, labelled):
    """What the pre-trained model finds in the labels' background is "unseen", as in ENDING."""
    for part in ("images", "instances", "labels"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for image, found in zip(images, scoring.predictions(split.pretrained(), images), strict=True):
        path, classes = image.cached_slide.slide.path, image.classes(split.rename)
        marked = np.isin(classes, labelled)
        ids = np.where(np.isin(image.instances, image.ids[marked]), image.instances, 0)
        proposed = scoring.painted(image, found)
        share_marked = np.bincount(proposed.ravel(), ids.ravel() > 0) / np.maximum(
            np.bincount(proposed.ravel()), 1
        )
        unseen = (proposed > 0) & (share_marked[proposed] < 0.25) & (ids == 0)
        ids[unseen] = proposed[unseen] + image.instances.max()
        names = dict(zip(image.ids[marked].tolist(), classes[marked].tolist(), strict=True))
        rows = [f"{i},0,0,{names.get(i, UNCLASSIFIED)}" for i in np.setdiff1d(ids, [0]).tolist()]
        shutil.copyfile(path, folder / "images" / path.name)
        Image.fromarray(ids.astype(np.uint16)).save(folder / "instances" / f"{path.stem}.png")
        (folder / "labels" / f"{path.stem}.csv").write_text("\n".join(["id,x,y,class", *rows]))
