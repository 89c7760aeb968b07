"""Replacing only the files that we wrote, and that nobody has edited since.

Each file that we write leaves an empty mark in `.written/` beside it, named by a hash of its name
and contents. Marks are made before the file appears and are never changed, so a killed run, or
two at once, cannot leave one of our files without its mark.
"""

import hashlib
import itertools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_ending.core.runtime.digests import digest_of
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.files import replacing

MARKS = ".written"

logger = logging.getLogger(__name__)


class NotOurFile(EndingError):
    """A file is in the way that we did not write, or that was edited since."""


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """As `replacing`, but raises `NotOurFile` rather than replace somebody's work."""
    check_replaceable(path)
    with replacing(path) as scratch:
        yield scratch
        check_replaceable(path)  # The work may have taken hours.
        mark_as_ours(path, contents=scratch)


def write_at_or_beside(path: Path, write: Callable[[Path], object]) -> Path:
    """For what sums up a long run, and must not be lost. `write` fills the path that it is given.

    If `path` is somebody's work or is locked, "NAME 2.EXT" or the like is written, with a warning.
    """
    try:
        return _written(path, write)
    except NotOurFile:
        obstacle = "is not an earlier result, or was edited"
    except PermissionError:  # On Windows, a file that is open in Excel cannot be replaced.
        obstacle = "is locked, perhaps by Excel"
    for number in itertools.count(2):
        spare = path.with_stem(f"{path.stem} {number}")
        with suppress(NotOurFile, *([PermissionError] if spare.exists() else [])):
            _written(spare, write)
            break
    logger.warning(f"{path} {obstacle}, so it was kept. The new one is {spare.name}.")
    return spare


def check_replaceable(path: Path) -> None:
    if not is_replaceable(path):
        raise NotOurFile(
            f"{path} is not an earlier result, or was edited, so it was kept. "
            "Move it, or use another folder."
        )


def is_replaceable(path: Path, maker: str = "") -> bool:
    """Whether nothing is there, or a file just as we wrote it, with the same `maker`."""
    return not path.exists() or (path.is_file() and _mark(path, path, maker).exists())


def mark_as_ours(path: Path, maker: str = "", contents: Path | None = None) -> None:
    """`contents` is the file that is about to take that path, if it has not already."""
    mark = _mark(path, contents or path, maker)
    mark.parent.mkdir(exist_ok=True)
    mark.touch()


def _written(path: Path, write: Callable[[Path], object]) -> Path:
    with writing(path) as scratch:
        write(scratch)
    return path


def _mark(path: Path, contents: Path, maker: str) -> Path:
    with contents.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return path.parent / MARKS / digest_of([path.name, digest, maker])
