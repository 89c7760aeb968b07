"""Pyramidal slides of any size, assembled from real tiles."""

import itertools

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from benchmarks.workspace import DATA, RUNS
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.paths import find_images

MPP = 0.5
_TILE = 256


def mosaic(side, tissue_side=None, mpp=MPP):
    """A JPEG OME-TIFF, `side` pixels square, with tissue in the middle and glass around it."""
    path = RUNS / f"mosaic-{side}-{round(1000 * mpp)}nm.ome.tif"
    if path.exists():
        return path
    size = (round(256 / mpp),) * 2
    tiles = [Image.open(p).resize(size) for p in find_images([DATA / "monuseg/images"])[:16]]
    quilt = np.vstack([np.hstack(tiles[row : row + 4]) for row in range(0, 16, 4)])
    return _write_pyramid(path, quilt, side, (side - (tissue_side or side)) / 2, mpp)


def real_slide_repeated(side):
    """A piece of skin, with the glass and the specks round it."""
    path = RUNS / f"skin-{side}.ome.tif"
    if path.exists():
        return path
    quilt = open_slide(DATA / "formats/cmu-1-small-region.svs").levels[0][:2960, :2208]
    return _write_pyramid(path, quilt, side, 0, MPP)


def _write_pyramid(path, quilt, side, margin, mpp):
    shrinks = [1, *(4**level for level in range(1, 6) if side / 4**level >= _TILE)]
    with tifffile.TiffWriter(path, bigtiff=True, ome=True) as tiff:
        for shrink in shrinks:
            first = {
                "subifds": len(shrinks) - 1,
                "metadata": {"axes": "YXS", "PhysicalSizeX": mpp, "PhysicalSizeY": mpp},
            }
            tiff.write(
                _encoded_tiles(quilt, side // shrink, margin / shrink, shrink),
                shape=(side // shrink, side // shrink, 3),
                dtype=np.uint8,
                tile=(_TILE, _TILE),
                compression="jpeg",
                photometric="ycbcr",
                **(first if shrink == 1 else {"subfiletype": 1}),
            )
    return path


def _encoded_tiles(quilt, side, margin, shrink):
    pattern, encoded = np.asarray(Image.fromarray(quilt).reduce(shrink)), {}
    for top, left in itertools.product(range(0, side, _TILE), repeat=2):
        rows, columns = (start + np.arange(_TILE) for start in (top, left))
        inside = [(margin <= axis) & (axis < side - margin) for axis in (rows, columns)]
        height, width, _ = pattern.shape
        key = top % height, left % width, *(mask.tobytes() for mask in inside)
        if key not in encoded:
            pixels = pattern[np.ix_(rows % height, columns % width)]
            pixels[~np.outer(*inside)] = 242
            encoded[key] = imagecodecs.jpeg8_encode(pixels, level=85, subsampling="420")
        yield encoded[key]
