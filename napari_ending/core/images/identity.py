"""Recognising an image wherever it has moved, and noticing when it has changed."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from napari_ending.core.runtime.digests import digest_of

_BLOCKS = 256
_BLOCK_BYTES = 128 * 1024
_READ_WHOLE_BYTES = _BLOCKS * _BLOCK_BYTES


def image_digest(path: Path) -> str:
    """Of the contents: all of a tile, and blocks spread through a slide."""
    path = _holder(path)
    if path.is_dir():
        files = _store_files(path)
        sizes = [f"{file.relative_to(path).as_posix()} {file.stat().st_size}" for file in files]
        return digest_of([*sizes, *map(image_digest, files[:: len(files) // _BLOCKS + 1])])
    status = path.stat()
    return _file_digest(path, status.st_size, status.st_mtime_ns)


def image_stamp(path: Path) -> str:
    """Changes whenever the image may have. Results may be reused only under the same stamp."""
    path = _holder(path)
    if path.is_dir():
        written = max(file.stat().st_mtime_ns for file in _store_files(path))
    else:
        status = path.stat()
        written = status.st_mtime_ns if status.st_size > _READ_WHOLE_BYTES else 0
    return digest_of([image_digest(path), str(written)])


def _holder(path: Path) -> Path:
    """An .mrxs file is only a thumbnail. The slide is the folder of the same name."""
    is_mirax = path.suffix == ".mrxs" and (path.with_suffix("") / "Slidedat.ini").exists()
    return path.with_suffix("") if is_mirax else path


def _store_files(folder: Path) -> list[Path]:
    files = (file for file in folder.rglob("*") if file.is_file())
    return sorted(file for file in files if file.name not in (".DS_Store", "Thumbs.db"))


@lru_cache(maxsize=4096)
def _file_digest(path: Path, size: int, written: int) -> str:
    with path.open("rb") as file:
        blocks = []
        for start in range(0, size, max(_BLOCK_BYTES, size // _BLOCKS)):
            file.seek(start)
            blocks.append(np.frombuffer(file.read(_BLOCK_BYTES), np.uint8))
    return digest_of([str(size), *blocks])
