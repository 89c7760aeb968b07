"""Reading a recipe's folder: `images/`, with `instances/NAME.png`, `labels/NAME.csv` or both."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.spatial import KDTree

from napari_ending.core.exchange.annotations import Mark
from napari_ending.core.exchange.point_table import read_point_table
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.paths import find_images, stem
from napari_ending.core.images.slide import Box, Slide
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import Detector, detecting
from napari_ending.core.inference.prediction import stream_nuclei
from napari_ending.core.learning.base.pseudo_outlines import outline_points
from napari_ending.core.learning.base.recipe import Folder, Recipe
from napari_ending.core.learning.training.example import POINT_RADIUS_UM, Drawn, Example
from napari_ending.core.model.file import load_model
from napari_ending.core.model.model import Model
from napari_ending.core.network.mask_head import SHARPNESS
from napari_ending.core.nuclei.channels import BACKGROUND, UNKNOWN
from napari_ending.core.nuclei.classes import channel_by_key, class_key, with_classes
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.runtime.devices import Device
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress, silent, track


def read_folder(
    folder: Folder, recipe: Recipe, device: str | Device = "auto", progress: Progress = silent
) -> list[Example]:
    paths = [p for p in find_images([folder.path / "images"]) if stem(p) not in folder.exclude]
    if not paths:
        raise EndingError(f"The recipe excludes every image of {folder.path}.")
    with ExitStack() as stack:
        outliner = None
        if folder.outliner and not (folder.path / "instances").exists():
            model = load_model(None if folder.outliner is True else folder.outliner)
            outliner = model, stack.enter_context(detecting(model.network, device))
        reading = track(paths, f"Reading {folder.path.name}", progress)
        return [_read_example(path, folder, recipe, outliner) for path in reading]


def _read_example(
    path: Path, folder: Folder, recipe: Recipe, outliner: tuple[Model, Detector] | None
) -> Example:
    outlines = folder.path / "instances" / f"{stem(path)}.png"
    table = folder.path / "labels" / f"{stem(path)}.csv"
    if not outlines.exists() and not table.exists():
        raise EndingError(f"{path} has no labels: neither {outlines} nor {table} exists.")
    slide = open_slide(path, force_mpp=folder.mpp)
    shrink = recipe.network.mpp / folder.mpp
    width, height = slide.size_at(shrink)
    grid, drawn = _pixel_centres(slide, shrink), None
    marks = read_point_table(table, slide).marks if table.exists() else []
    points = np.array([(mark.x, mark.y) for mark in marks]).reshape(-1, 2)

    if outlines.exists():
        full = np.asarray(Image.open(outlines)).astype(np.int32)
        if full.shape != slide.size[::-1]:
            raise EndingError(f"{outlines} must have one channel and the size of {path}.")
        ids = _look_up(full, grid)
        drawn = _drawn(slide, full, shrink)
        under = _look_up(full, points).tolist()
        marked = [mark.id or nucleus for mark, nucleus in zip(marks, under, strict=True)]
    else:
        radius = POINT_RADIUS_UM / folder.mpp
        _, nearest = KDTree(points).query(grid, distance_upper_bound=radius)
        ids = ((nearest + 1) % (len(marks) + 1)).astype(np.int32)
        marked = list(range(1, len(marks) + 1))
        if outliner:
            model, detector = outliner
            found = Nuclei.joined(list(stream_nuclei(detector, model, CachedSlide(slide))))
            ids = outline_points(ids, points, found, shrink)

    channels = np.full(max([ids.max(), *marked]) + 1, UNKNOWN)
    channels[marked] = _channels(marks, folder, recipe, table)
    channels[0] = BACKGROUND
    rgb = slide.read(Box(0, 0, width, height), shrink)
    return Example(
        rgb,
        torch.tensor(ids),
        torch.tensor(channels),
        outlines.exists() or bool(outliner),
        folder.complete,
        drawn,
    )


def _drawn(slide: Slide, ids: np.ndarray, network_shrink: float) -> Drawn:
    shrink = max(network_shrink / SHARPNESS, 1)
    rgb = slide.read(Box(0, 0, *slide.size_at(shrink)), shrink)
    sampled = _look_up(ids, _pixel_centres(slide, shrink))
    return Drawn(rgb, torch.from_numpy(sampled), network_shrink / shrink)


def _pixel_centres(slide: Slide, shrink: float) -> np.ndarray:
    """Of the shrunken image, as (rows, columns, 2) at full resolution."""
    columns, rows = ((np.arange(side) + 0.5) * shrink for side in slide.size_at(shrink))
    return np.stack(np.meshgrid(columns, rows), -1)


def _look_up(ids: np.ndarray, xy: np.ndarray) -> np.ndarray:
    pixel = xy.astype(int).clip(0, np.array(ids.shape[::-1]) - 1)
    return ids[pixel[..., 1], pixel[..., 0]]


def _channels(marks: list[Mark], folder: Folder, recipe: Recipe, table: Path) -> list[int]:
    known = channel_by_key(with_classes([], recipe.classes))
    renamed = {class_key(old): class_key(new) for old, new in folder.classes.items()}
    keys = [renamed.get(class_key(mark.name), class_key(mark.name)) for mark in marks]
    if strangers := sorted(set(keys) - set(known)):
        raise EndingError(
            f"{table} has classes that the recipe lacks: {', '.join(strangers)}. "
            "Add them to `classes`, or map them in the folder's `classes`."
        )
    return [known[key] for key in keys]
