"""Opening any supported image as a `Slide`."""

from dataclasses import replace
from json import JSONDecodeError
from pathlib import Path
from typing import Any

from napari_ending.core.images import samples
from napari_ending.core.images.paths import PICTURE_SUFFIXES, UNREADABLE_SUFFIXES
from napari_ending.core.images.slide import Slide, slide_from_arrays
from napari_ending.core.runtime.errors import EndingError

ImageLike = str | Path | Slide | Any
"""A file, an open slide, or a (rows, columns, RGB) array."""


def open_slide(image: ImageLike, mpp: float | None = None, force_mpp: float | None = None) -> Slide:
    """`mpp` is the pixel size in µm if the file records none. `force_mpp` overrides the file's."""
    if isinstance(image, str | Path):
        image = _open_file(Path(image))
    elif not isinstance(image, Slide):
        image = slide_from_arrays([image], "YXC"[: image.ndim].rjust(image.ndim, "-"), "The image")
    return image.with_mpp(mpp, force_mpp)


def _open_file(path: Path) -> Slide:
    if not path.exists():
        raise EndingError(f"{path} does not exist.")
    try:
        slide = replace(_read(path), path=path)
    except EndingError:
        raise
    except JSONDecodeError as error:
        raise EndingError(f"The metadata of {path} is not valid JSON: {error}") from error
    except Exception as error:  # Each decoder raises its own kinds for a damaged file.
        raise EndingError(f"{path} cannot be read as an image: {error}") from error
    is_sample = path.resolve() in (samples.NEST.resolve(), samples.STROMA.resolve())
    return replace(slide, pixel_size=samples.PIXEL_SIZE) if is_sample else slide


def _read(path: Path) -> Slide:
    # Each reader is imported when first needed: together they take a second to load.
    suffix = path.suffix.lower()
    if path.is_dir():
        from napari_ending.core.images.formats.ome_zarr import open_ome_zarr

        return open_ome_zarr(path)
    if suffix in UNREADABLE_SUFFIXES:
        raise EndingError(f"{path} is in a format that cannot be read. Export it as OME-TIFF.")
    with path.open("rb") as file:
        is_tiff = file.read(2) in (b"II", b"MM")
    if is_tiff or suffix not in PICTURE_SUFFIXES:
        from napari_ending.core.images.formats import tiff, vendor

        if vendor.is_vendor_slide(path):
            return vendor.open_vendor_slide(path)
        if is_tiff:
            return tiff.open_tiff(path)
    from napari_ending.core.images.formats.picture import open_picture

    return open_picture(path)
