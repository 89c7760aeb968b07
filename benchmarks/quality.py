"""Verdicts on real images, and on the same images spoilt. And what judging costs."""

import io
import time
from collections import Counter, defaultdict
from functools import partial
from unittest.mock import patch

import cv2
import numpy as np
import skimage
import torch
from PIL import Image

import napari_ending as ending
from benchmarks.workspace import DATA, record
from napari_ending.core.images import tissue
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.paths import find_images
from napari_ending.core.images.pixel_size import PLAUSIBLE_MPP
from napari_ending.core.images.tiling import Grid
from napari_ending.core.inference import pieces

SEEN = {"consep/train": 0.25, "brca/train": 0.5, "nuinsseg": 0.16}
"""The gauge was trained on these."""
TUNING = {"brca/val": 0.5, "monusac/fold_a": 0.25, "mitosis/fold_a": 0.25}
UNSEEN = {"consep/test": 0.25, "brca/test": 0.5, "monuseg": 0.25, "monusac/fold_b": 0.25}
UNSEEN |= {"mitosis/fold_b": 0.25}
SPOILT_OF_A_SET = 30
SMALL_UM = 75
"""An image with less area than a square of this side holds about 20 nuclei. It is told apart."""

# As scikit-image has them: the dye for nuclei, then the other.
OTHER_STAINS = {
    "haematoxylin and DAB": skimage.color.rgb_from_hdx,
    "haematoxylin and AEC": skimage.color.rgb_from_hax,
    "Feulgen and light green": skimage.color.rgb_from_fgx,
    "methyl green and DAB": skimage.color.rgb_from_gdx,
    "Masson's trichrome": skimage.color.rgb_from_bpx[[1, 0]],
    "haematoxylin and Alcian blue": skimage.color.rgb_from_ahx[[1, 0]],
    "haematoxylin and PAS": skimage.color.rgb_from_hpx,
}


def verdict_on(slide):
    """The same as prediction gives, without the network."""
    grid = Grid(slide, 0.5)
    surfaces = {tile: pieces.read_piece(grid, tile).surface for tile in grid.tiles()}
    return tissue.TissueMap(grid, surfaces).verdict


def blurred(rgb, mpp, noise):
    rgb = cv2.GaussianBlur(rgb, (0, 0), 2 / mpp)
    if noise:
        grain = noise * np.random.default_rng(0).standard_normal(rgb.shape, np.float32)
        file = io.BytesIO()
        Image.fromarray((rgb + grain).clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=75)
        rgb = np.asarray(Image.open(file))
    return rgb, mpp


def in_stain(rgb, mpp, dyes):
    density = -np.log(rgb.clip(1).astype(np.float32) / 255)
    h_and_e = np.float32([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
    amounts = (density @ np.linalg.pinv(h_and_e)).clip(0)
    return (255 * np.exp(-amounts @ np.float32(dyes[:2]))).astype(np.uint8), mpp


def rescaled(rgb, mpp, factor):
    side = int(500 / (mpp * factor))
    return rgb[:side, :side], np.clip(mpp * factor, *PLAUSIBLE_MPP)


SPOILERS = {
    "blurred by 2 µm": partial(blurred, noise=0),
    "blurred by 2 µm, with noise and JPEG": partial(blurred, noise=3),
    "red and blue swapped": lambda rgb, mpp: (rgb[..., [2, 1, 0]], mpp),
    "red and green swapped": lambda rgb, mpp: (rgb[..., [1, 0, 2]], mpp),
    "green and blue swapped": lambda rgb, mpp: (rgb[..., [0, 2, 1]], mpp),
    **{f"pixel size x {f:g}": partial(rescaled, factor=f) for f in (0.25, 0.5, 2, 3, 4)},
    **{name: partial(in_stain, dyes=dyes) for name, dyes in OTHER_STAINS.items()},
}


def size_of(slide):
    return "small" if np.prod(slide.size) * slide.mpp**2 < SMALL_UM**2 else "usual"


def grades(sets):
    """For each size and kind of image, how many got each grade."""
    counts = defaultdict(lambda: defaultdict(Counter))
    for name, mpp in sets.items():
        paths = find_images([DATA / name / "images"])
        for path in paths:
            slide = open_slide(path, mpp)
            counts[size_of(slide)]["real"][verdict_on(slide).grade] += 1
        for path in paths[:: -(-len(paths) // SPOILT_OF_A_SET)]:
            rgb = np.asarray(Image.open(path).convert("RGB"))
            of_its_size = counts[size_of(open_slide(rgb, mpp))]
            for kind, spoil in SPOILERS.items():
                of_its_size[kind][verdict_on(open_slide(*spoil(rgb, mpp))).grade] += 1
    return counts


def share_of_time(images):
    """Of prediction's processor time, on one thread. It includes finding the tissue's area."""
    model, spent = ending.load_model(), [0.0]

    def timed(function):
        def run(*arguments):
            began = time.thread_time()
            result = function(*arguments)
            spent[0] += time.thread_time() - began
            return result

        return run

    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    ending.predict(model, images[0][0], mpp=images[0][1], device="cpu")
    with (
        patch.object(pieces, "surface_of", timed(pieces.surface_of)),
        patch.object(tissue.TissueMap, "__init__", timed(tissue.TissueMap.__init__)),
    ):
        began = time.process_time()
        for image, mpp in images:
            ending.predict(model, image, mpp=mpp, device="cpu")
        return spent[0] / (time.process_time() - began)


def main():
    tiles = find_images([DATA / "brca/val/images"])
    mosaic = np.tile(
        np.hstack([np.asarray(Image.open(t))[:400, :400] for t in tiles[:6]]), (5, 1, 1)
    )
    files = find_images([DATA / "formats"])
    results = {
        "share of time": {
            "tiles of 250 µm": share_of_time([(tile, 0.5) for tile in tiles]),
            "a slide": share_of_time([(mosaic, 0.5)]),
        },
        "scanners' files": {path.name: str(verdict_on(open_slide(path, 0.5))) for path in files},
        "real DAB": str(verdict_on(open_slide(skimage.data.immunohistochemistry(), 0.5))),
        "seen": grades(SEEN),
        "tuning": grades(TUNING),
        "unseen": grades(UNSEEN),
    }
    record("quality", results)


if __name__ == "__main__":
    main()
