"""Masks: one class's nuclei in, and every nucleus's id out."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import shapely
import tifffile
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from napari_ending.core.exchange.annotations import Annotations, Mark
from napari_ending.core.images.slide import Slide
from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.classified import Nuclei

_TILE_PX = 1024


def read_mask(path: Path, slide: Slide) -> Annotations:
    """`NAME.CLASS.png` or `.tif`: each connected patch of one value, other than 0, is a nucleus."""
    name = Path(path.stem).suffix[1:]
    if not name:
        raise ValueError(f"a mask names its class, as in {path.stem}.neutrophil{path.suffix}")
    is_png = path.suffix.lower() == ".png"
    mask = np.asarray(Image.open(path)) if is_png else tifffile.imread(path)
    if mask.shape != slide.size[::-1]:
        raise ValueError(f"a mask needs one channel and the size of {slide.name}")
    return annotations_in(mask, name)


def annotations_in(mask: NDArray[np.integer], name: str) -> Annotations:
    values = np.searchsorted(np.union1d(mask, [0]), mask)
    annotations = Annotations()
    for value, (rows, columns) in enumerate(ndimage.find_objects(values), 1):
        patches, count = ndimage.label(values[rows, columns] == value, np.ones((3, 3)))
        depth = ndimage.distance_transform_cdt(np.pad(patches > 0, 1))[1:-1, 1:-1]
        deepest = ndimage.maximum_position(depth, patches, range(1, count + 1))
        boxes = ndimage.find_objects(patches)
        for patch, ((row, column), box) in enumerate(zip(deepest, boxes, strict=True), 1):
            x, y = float(columns.start + column + 0.5), float(rows.start + row + 0.5)
            corner = columns.start + box[1].start, rows.start + box[0].start
            annotations.add_mark(Mark(x, y, name, outline=_trace(patches[box] == patch, corner)))
    return annotations


def _trace(pixels: NDArray[np.bool_], corner: tuple[int, int]) -> shapely.Geometry:
    """The outline of a connected patch, whose array has its top-left `corner` there."""
    contours, _ = cv2.findContours(
        pixels.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    # A contour joins the centres of the outermost pixels, and may be a line or one point.
    centres = np.resize(contours[0][:, 0], (max(len(contours[0]), 4), 2)) + np.add(corner, 0.5)
    return shapely.make_valid(shapely.Polygon(centres)).buffer(0.5, quad_segs=1)


def write_instances(path: Path, nuclei: Nuclei, size: tuple[int, int], model_id: str) -> None:
    """A tiled 32-bit TIFF in which the nth nucleus has the value n."""
    side = min(_TILE_PX, -(-max(size) // 16) * 16)
    tifffile.imwrite(
        path,
        _painted_tiles(nuclei, size, side),
        shape=size[::-1],
        dtype=np.uint32,
        tile=(side, side),
        compression="zlib",
        compressionargs={"level": 1},
        bigtiff=size[0] * size[1] > 2**30,
        buffersize=2**26,
        resolution=(1e4 / nuclei.mpp, 1e4 / nuclei.mpp),
        resolutionunit="CENTIMETER",
        metadata={"model": model_id, "mpp": nuclei.mpp},
    )


def _painted_tiles(nuclei: Nuclei, size: tuple[int, int], side: int) -> Iterator[np.ndarray]:
    reach = side / 2 + float(nuclei.radii.max(initial=0))
    for top in range(0, size[1], side):
        row = np.flatnonzero(np.abs(nuclei.xy[:, 1] - top - side / 2) <= reach)
        for left in range(0, size[0], side):
            near = row[np.abs(nuclei.xy[row, 0] - left - side / 2) <= reach]
            canvas = np.zeros((side, side), np.int32)
            radii = nuclei.radii[near].astype(np.float32)
            outlines.paint(canvas, nuclei.xy[near] - (left, top), radii, near + 1)
            yield canvas.view(np.uint32)
