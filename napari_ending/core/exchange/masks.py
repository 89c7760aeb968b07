"""Masks: one class's nuclei in, and every nucleus's id out."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely
import tifffile
from numpy.typing import NDArray
from PIL import Image
from shapely.affinity import translate
from skimage import measure

from napari_ending.core.exchange.annotations import Annotations, Mark
from napari_ending.core.images.slide import Slide
from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.nuclei.reshaping import centre_of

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
    """A mark of class `name` for each connected patch of one value other than 0."""
    values = np.searchsorted(np.union1d(mask, [0]), mask)  # Whole numbers, whatever the file held.
    annotations = Annotations()
    for patch in measure.regionprops(measure.label(values, connectivity=2)):
        top, left, _, _ = patch.bbox
        outline = translate(_trace(patch.image), left, top)
        annotations.add_mark(Mark(*centre_of(outline), name, outline=outline))
    return annotations


def _trace(pixels: NDArray[np.bool_]) -> shapely.Geometry:
    """The outer edge of a connected patch, measured from its array's top-left corner."""
    contours = measure.find_contours(np.pad(pixels, 1), 0.5, fully_connected="high")
    # Contours are in rows and columns from the centre of the padding's first pixel.
    rings = [shapely.Polygon(contour[:, ::-1] - 0.5) for contour in contours]
    return max(rings, key=shapely.area).simplify(0)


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
