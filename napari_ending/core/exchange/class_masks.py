"""Reading a mask of one class's nuclei, on a ground of any value."""

import warnings
from collections import Counter
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import tifffile
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from shapely.affinity import translate
from skimage import measure

from napari_ending.core.exchange.annotations import Annotations, Mark
from napari_ending.core.images.slide import Slide
from napari_ending.core.nuclei.reshaping import MAX_NUCLEUS_UM, centre_of

MASK_SUFFIXES = (".png", ".tif", ".tiff")
MAX_MASK_PX = 100_000_000

_MAX_PATCHES = 1_000_000
_SPECK_UM2 = 2.0
_MOST_CLASS_VALUES = 16
"""More values than this number the nuclei, even if some are used twice."""


def read_mask(path: Path, slide: Slide) -> Annotations:
    """`NAME.CLASS.png` or `.tif`: each patch of one value, but the ground's, is a nucleus."""
    name = Path(path.stem).suffix[1:]
    if not name:
        raise ValueError(f"a mask names its class, as in {path.stem}.neutrophil{path.suffix}")
    if is_our_tiff(path):
        raise ValueError("it is our own instance map, of every nucleus and of no one class")
    return nuclei_of_mask(read_values(path, slide), name, slide.mpp)


def read_values(path: Path, slide: Slide) -> NDArray[np.integer]:
    """A picture of the slide's size, with one whole number for each value or colour."""
    is_png = path.suffix.lower() == ".png"
    return _as_numbers(_read_png(path, slide) if is_png else _read_tiff(path, slide))


def is_our_tiff(path: Path) -> bool:
    """Whether it has the note that `write_instances` leaves."""
    if path.suffix.lower() == ".png":
        return False
    with tifffile.TiffFile(path) as tiff:
        return any({"model", "mpp"} <= set(about) for about in tiff.shaped_metadata or ())


def nuclei_of_mask(mask: NDArray[np.integer], name: str, mpp: float) -> Annotations:
    """Marks of class `name`. A mask that shows anything but separate nuclei is refused."""
    ground = _ground(mask)
    patches = _patches(mask, ground)
    areas_um2 = np.bincount(patches.ravel())[1:] * mpp**2
    is_speck = areas_um2 < _SPECK_UM2
    if is_speck.sum() > len(is_speck) / 2 > ndimage.label(mask != ground)[1]:
        raise ValueError("it has shades, as a picture or a mask with smoothed edges has")
    shapes = measure.regionprops(patches)
    is_wide = np.array([max(one.image.shape) * mpp > MAX_NUCLEUS_UM for one in shapes], bool)
    if areas_um2[is_wide].sum() > areas_um2.sum() / 2:
        raise ValueError(f"it marks areas over {MAX_NUCLEUS_UM:g} µm wide, which are no nuclei")
    are_dots = bool(is_speck.all())  # One on each nucleus, as some tools save clicks.
    nuclei = shapes if are_dots else list(compress(shapes, ~is_wide & ~is_speck))
    _check_one_class(Counter(mask[tuple(one.coords[0])] for one in nuclei))

    marks = [mark_of(one, name) for one in nuclei]
    if are_dots:
        return Annotations([mark._replace(outline=None) for mark in marks])
    left_out = {"too wide for a nucleus": is_wide.sum(), "too small for a nucleus": is_speck.sum()}
    return Annotations(marks, skipped=+Counter(left_out))


def annotations_in(mask: NDArray[np.integer], name: str) -> Annotations:
    """A mark of class `name` for each connected patch of one value other than 0, unchecked."""
    return Annotations([mark_of(patch, name) for patch in measure.regionprops(_patches(mask, 0))])


def mark_of(patch: Any, name: str) -> Mark:
    """From one of scikit-image's region properties. Its outline is its outer edge."""
    contours = measure.find_contours(np.pad(patch.image, 1), 0.5, fully_connected="high")
    # Contours are in rows and columns from the centre of the padding's first pixel.
    rings = [shapely.Polygon(contour[:, ::-1] - 0.5) for contour in contours]
    top, left, _, _ = patch.bbox
    outline = translate(max(rings, key=shapely.area).simplify(0), left, top)
    return Mark(*centre_of(outline), name, outline=outline)


def _patches(mask: NDArray[np.integer], ground: int) -> NDArray[np.integer]:
    patches, count = measure.label(mask, background=int(ground), return_num=True, connectivity=2)
    if count > _MAX_PATCHES:
        raise ValueError(f"it has more than {_MAX_PATCHES:,} patches")
    return patches


def _ground(mask: NDArray[np.integer]) -> int:
    """The value of the patch that reaches furthest, since the ground runs round every nucleus."""
    patches = _patches(mask, int(mask.min()) - 1)
    boxes = ndimage.find_objects(patches)
    furthest = int(np.argmax([patches[box].size for box in boxes]))
    return int(mask.flat[np.argmax(patches == furthest + 1)])


def _check_one_class(patches_by_value: Counter[int]) -> None:
    values = len(patches_by_value)
    if 1 < values <= _MOST_CLASS_VALUES and patches_by_value.total() > 2 * values:
        raise ValueError(
            f"its nuclei share {values} values or colours, which may be classes. "
            "Save a mask for each class"
        )


def _read_png(path: Path, slide: Slide) -> NDArray[Any]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            picture = Image.open(path)
    except Image.DecompressionBombError as error:
        raise ValueError(f"a mask can have {MAX_MASK_PX:,} pixels at most") from error
    with picture:
        _check_size(picture.size, slide)
        return np.asarray(picture.convert("RGBA") if picture.mode == "LA" else picture)


def _read_tiff(path: Path, slide: Slide) -> NDArray[Any]:
    with tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        sides = [side for side in series.shape if side > 1]
        is_colour = series.axes[-1] == "S" and len(sides) == 3 and sides[2] in (3, 4)
        if len(tiff.series) > 1 or len(sides) != 2 + is_colour:
            raise ValueError("a mask has one plane, and this has several")
        _check_size((sides[1], sides[0]), slide)
        return series.asarray().reshape(sides)


def _check_size(size: tuple[int, int], slide: Slide) -> None:
    if size != slide.size:
        raise ValueError(
            "it is {} x {} pixels, and {} is {} x {}".format(*size, slide.name, *slide.size)
        )
    if size[0] * size[1] > MAX_MASK_PX:
        raise ValueError(f"a mask can have {MAX_MASK_PX:,} pixels at most")


def _as_numbers(values: NDArray[Any]) -> NDArray[np.integer]:
    """All that is transparent is one colour."""
    if values.dtype.kind == "f" and not (values == values.round()).all():
        raise ValueError("it holds fractions, as a map of probabilities does")
    if values.ndim == 2:
        return values if values.dtype.kind in "iu" else values.astype(np.int32)
    colours = np.zeros(values.shape[:2], np.int64)
    for channel in range(3):
        colours = colours << 16 | values[..., channel].astype(np.uint16)
    return np.where((values[..., 3:] > 0).all(2), colours + 1, 0)
