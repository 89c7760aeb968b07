"""Which files of a folder belong to which image. None that is meant for one is passed over."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from napari_ending.core.exchange.class_masks import MASK_SUFFIXES
from napari_ending.core.images.paths import IMAGE_SUFFIXES, distinct_names, stem
from napari_ending.core.runtime.errors import EndingError

logger = logging.getLogger(__name__)

_NEVER_LABELS = r"[.~].*|.*\.counts\.csv|cohort\.csv|cases\.csv|thumbs\.db|desktop\.ini"
"""Hidden files, Excel's locks, and the counts that lie beside our own results."""
_MOST_NAMED = 10


def files_by_image(
    images: Sequence[Path], folder: Path, can_read: Callable[[Path], bool]
) -> list[list[Path]]:
    """For each image, the files `NAME.SUFFIX` and `NAME.WORD.SUFFIX` that can be read.

    Another file that begins with an image's name is an error if that image has no other, since it
    would be taken to have no labels or regions. Any other file is named in a warning.
    """
    if not folder.is_dir():
        raise EndingError(f"{folder} is not a folder.")
    names, owners = distinct_names(list(images)), defaultdict(list)
    for index, (image, name) in enumerate(zip(images, names, strict=True)):
        for key in {_fold(name), _fold(stem(image)), _fold(image.name)}:
            owners[key].append(index)

    files: list[list[Path]] = [[] for _ in images]
    unread = []
    for path in _candidates(folder, images):
        matches = next((owners[key] for key in _image_names(path) if key in owners), [])
        if not matches or not can_read(path):
            unread.append(path)
        elif len(matches) > 1:
            raise EndingError(
                f"{path} could belong to {images[matches[0]]} or {images[matches[1]]}. "
                f"Name it {names[matches[0]]}{path.suffix} for the first."
            )
        else:
            files[matches[0]].append(path)

    for path in unread:
        meant = next((owners[key][0] for key in _beginnings(path) if key in owners), None)
        if meant is not None and not files[meant]:
            raise EndingError(_why_unread(path, images[meant], names[meant], can_read(path)))
    if not any(files):
        raise EndingError(
            f"No file in {folder} is named after one of the images, as {stem(images[0])}.csv is."
        )
    if unread:
        listed = ", ".join(path.name for path in unread[:_MOST_NAMED])
        rest = f" and {len(unread) - _MOST_NAMED:,} more" if len(unread) > _MOST_NAMED else ""
        logger.warning(f"Not read, being of no image or no known format: {listed}{rest}.")
    return files


def _candidates(folder: Path, images: Sequence[Path]) -> list[Path]:
    """In a folder that holds the images too, their like and their sub-folders are no labels."""
    themselves = {image.resolve() for image in images}
    has_images = folder.resolve() in {image.parent.resolve() for image in images}
    candidates = []
    for path in sorted(folder.iterdir()):
        suffix = path.suffix.lower()
        is_mask = suffix in MASK_SUFFIXES and "." in stem(path)
        is_image = path.is_dir() or (suffix in IMAGE_SUFFIXES and not is_mask)
        is_other = re.fullmatch(_NEVER_LABELS, path.name.lower()) or path.resolve() in themselves
        if not is_other and not (has_images and is_image):
            candidates.append(path)
    return candidates


def _image_names(path: Path) -> list[str]:
    """The names that its image may have, the likelier first. A mask's last word is its class."""
    name = Path(_fold(path.name).removesuffix(".gz")).stem
    before, _, word = name.rpartition(".")
    if path.suffix.lower() in MASK_SUFFIXES:
        return [before]
    return [name, before] if re.search(r"[^\W\d]", word) else [name]


def _beginnings(path: Path) -> list[str]:
    """Longest first. "a_2.csv" is left to be another image's, but not "a_labels" or "a (2)"."""
    name = _fold(path.name)
    ends = [match.start() for match in re.finditer(r"[ ._-]+(?=[^\W\d_]|\()|$", name)]
    return [name[:end] for end in reversed(ends)]


def _why_unread(path: Path, image: Path, name: str, has_known_format: bool) -> str:
    if not has_known_format:
        cause = "is in no format that can be read. Save it as GeoJSON or CSV"
    elif path.suffix.lower() in MASK_SUFFIXES:
        cause = f"is not named as a mask is. Call it {name}.CLASS{path.suffix}"
    else:
        cause = f"is not named after it. Call it {name}{path.suffix}"
    return f"{path} seems to be meant for {image.name}, but {cause}, or move it away."


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
