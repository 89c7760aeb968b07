"""Which files are images, and what their results are called."""

import logging
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from napari_ending.core.runtime.errors import EndingError

PICTURE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".webp", ".avif", ".jp2", ".j2k"),
    *(".gif", ".ppm"),
)
TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff")
VENDOR_SUFFIXES = (
    *(".svs", ".ndpi", ".mrxs", ".scn", ".dcm", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".avs"),
)
IMAGE_SUFFIXES = (*PICTURE_SUFFIXES, *TIFF_SUFFIXES, *VENDOR_SUFFIXES, ".zarr")
UNREADABLE_SUFFIXES = (
    *(".vsi", ".isyntax", ".i2syntax", ".kfb", ".sdpc", ".mdsx", ".tmap", ".ibl", ".zif", ".ozx"),
    *(".lif", ".nd2", ".oir", ".oib", ".zvi", ".ims", ".heic", ".heif", ".jxl", ".jxr", ".psd"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw"),
)
"""Scanners' and cameras' formats that are listed with the rest, to be refused by name."""
INSTANCES_SUFFIX = ".instances.tif"

_ZARR_MARKS = ("zarr.json", ".zgroup")
_FOLDERS_OF_LABELS = ("labels", "instances", "regions")

logger = logging.getLogger(__name__)


def find_images(paths: Iterable[str | Path]) -> list[Path]:
    """The files named, and the images directly inside the folders named, each once.

    A labelled folder, which has none of its own, stands for its `images/`.
    """
    found: dict[object, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise EndingError(f"{path} does not exist.")
        for image in _images_in(path) if path.is_dir() and not _is_store(path) else [path]:
            found.setdefault(_dicom_series(image) or image.resolve(), image)
    return list(found.values())


def stem(path: Path) -> str:
    """`a.ome.tif` is `a`, while `CMU-1.2.svs` is `CMU-1.2`."""
    return re.sub(r"\.ome$", "", path.stem, flags=re.IGNORECASE)


def distinct_names(paths: list[Path]) -> list[str]:
    """Each image's stem; where stems clash, even by letter case, as much of its path as differs."""
    stems = [stem(path) for path in paths]
    uses = Counter(name.casefold() for name in stems)
    names: list[str] = []
    taken = {name for name, count in uses.items() if count == 1}
    for path, name in zip(paths, stems, strict=True):
        if uses[name.casefold()] > 1:
            rivals = [p.absolute().parent for p in paths if stem(p).casefold() == name.casefold()]
            name = _what_differs(path.absolute(), rivals)
            while name.casefold() in taken:
                name += "_"
            taken.add(name.casefold())
        names.append(name)
    return names


def _what_differs(path: Path, folders: list[Path]) -> str:
    """`path` below what `folders` share, as a file name. On two drives they share nothing."""
    for shared in path.parents:
        if all(folder.is_relative_to(shared) for folder in folders):
            return "_".join(path.relative_to(shared).parts)
    return "_".join([*re.findall(r"\w+", path.drive), *path.parts[1:]])


def _images_in(folder: Path) -> list[Path]:
    entries = sorted(folder.iterdir(), key=natural_order)
    images = [path for path in entries if _is_image(path)]
    inner = [path for path in entries if _holds_images(path)]
    if not images and (usual := [path for path in inner if path.name.lower() == "images"]):
        inner.remove(usual[0])
        images = _images_in(usual[0])
    names = ", ".join(f"{path.name}/" for path in inner[:3]) + (" and others" if inner[3:] else "")
    if not images and inner:
        raise EndingError(f"{folder} holds no images of its own. They are in {names}.")
    if not images:
        raise EndingError(f"{folder} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    if inner:
        logger.warning(f"{folder}: the images in {names} were left out. Name a folder to open it.")
    return images


def _is_image(path: Path) -> bool:
    if path.name.startswith(".") or path.name.endswith(INSTANCES_SUFFIX):
        return False
    if path.is_dir():
        return _is_store(path)
    return path.suffix.lower() in (*IMAGE_SUFFIXES, *UNREADABLE_SUFFIXES) or _is_dicom(path)


def _is_store(folder: Path) -> bool:
    return folder.suffix.lower() == ".zarr" or any((folder / m).is_file() for m in _ZARR_MARKS)


def _holds_images(folder: Path) -> bool:
    """Directly. Masks, and the figures among results, are no images that anyone would miss."""
    if folder.name.startswith(".") or folder.name.lower() in _FOLDERS_OF_LABELS:
        return False
    with suppress(OSError):
        is_plain = folder.is_dir() and not _is_store(folder)
        return (
            is_plain
            and not (folder / ".finished").exists()
            and any(map(_is_image, folder.iterdir()))
        )
    return False


def _is_dicom(path: Path) -> bool:
    """Archives name these files by a number or an identifier, often with no suffix."""
    if path.suffix.lower() == ".dcm":
        return True
    if not re.fullmatch(r"(\.\d+)?", path.suffix) or path.name == "DICOMDIR" or not path.is_file():
        return False
    with suppress(OSError), path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"
    return False


def _dicom_series(path: Path) -> tuple[Path, str] | None:
    """A DICOM slide is one file for each level, and any of them opens it."""
    if not _is_dicom(path):
        return None
    import openslide

    with suppress(openslide.OpenSlideError), openslide.OpenSlide(path) as slide:
        if series := slide.properties.get("openslide.quickhash-1"):
            return path.resolve().parent, series
    return None


def natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.name.casefold()) + path.name
