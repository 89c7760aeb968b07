"""Which files are images, and what their results are called."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from napari_ending.core.runtime.errors import EndingError

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")
TIFF_SUFFIXES = (".tif", ".tiff", ".btf")
VENDOR_SUFFIXES = (".svs", ".ndpi", ".mrxs", ".scn", ".dcm", ".bif", ".vms", ".vmu", ".svslide")
IMAGE_SUFFIXES = (*PICTURE_SUFFIXES, *TIFF_SUFFIXES, *VENDOR_SUFFIXES, ".zarr")
INSTANCES_SUFFIX = ".instances.tif"


def find_images(paths: Iterable[str | Path]) -> list[Path]:
    """The files named, and the images directly inside the folders named, each once."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise EndingError(f"{path} does not exist.")
        folder = path.is_dir() and path.suffix.lower() != ".zarr"
        for image in _images_in(path) if folder else [path]:
            found.setdefault(image.resolve(), image)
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
    images = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not path.name.startswith(".")
        and not path.name.endswith(INSTANCES_SUFFIX)
    ]
    if not images:
        raise EndingError(f"{folder} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    slides: dict[object, Path] = {}
    for path in sorted(images, key=natural_order):
        slides.setdefault(_dicom_series(path) or path, path)
    return list(slides.values())


def _dicom_series(path: Path) -> str | None:
    """A DICOM slide is one file for each level, and any of them opens it."""
    if path.suffix.lower() != ".dcm":
        return None
    import openslide

    with suppress(openslide.OpenSlideError), openslide.OpenSlide(path) as slide:
        return slide.properties.get("openslide.quickhash-1")
    return None


def natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.name.casefold()) + path.name
