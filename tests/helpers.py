import csv
from unittest.mock import patch

import numpy as np
import tifffile
from PIL import Image
from scipy.spatial import KDTree


def near_pairs(a, b, radius):
    """Rows of two arrays of points that are each other's nearest, within `radius`."""
    distance, in_b = KDTree(b).query(a)
    mutual = (KDTree(a).query(b)[1][in_b] == np.arange(len(a))) & (distance <= radius)
    return np.flatnonzero(mutual), in_b[mutual]


def agreement(a, b, shift=(0, 0), radius=1.0):
    """The share of nuclei that two results have in the same place and class."""
    in_a, in_b = near_pairs(a.xy + shift, b.xy, radius)
    return (a.classes[in_a] == b.classes[in_b]).sum() / max(len(a), len(b))


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_pyramid(path, pixels, mpp=0.5, levels=3, compression="zlib"):
    options = {"tile": (256, 256), "photometric": "rgb", "compression": compression}
    size = {"axes": "YXS", "PhysicalSizeX": mpp, "PhysicalSizeY": mpp}
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(pixels, subifds=levels - 1, metadata=size, **options)
        for level in range(1, levels):
            smaller = np.asarray(Image.fromarray(pixels).reduce(4**level))
            tiff.write(smaller, subfiletype=1, **options)
    return path


def briefly_taught_outlines():
    """Within it, a class's mask head gets as few updates as when many classes share them."""
    return patch("napari_ending.core.learning.outlines.step._UPDATES", 0)
