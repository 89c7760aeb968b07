"""Writing the instance map: every nucleus's id, at the image's size."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.classified import Nuclei

_TILE_PX = 1024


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
