"""Recognising an image wherever it has moved, and noticing when it has changed."""

import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_ending.core.runtime.digests import digest_of

_BLOCKS = 256
_BLOCK_BYTES = 128 * 1024
_READ_WHOLE_BYTES = _BLOCKS * _BLOCK_BYTES


class Identity(NamedTuple):
    """What tells one image from another, and from its former self."""

    digest: str
    """Of the contents: all of a tile, and blocks spread through a slide."""
    stamp: str
    """Changes whenever the image may have. Results may be reused only under the same stamp."""


def identify(path: Path) -> Identity:
    """One look at a file, or one walk through a store's folders."""
    path = _holder(path)
    if path.is_dir():
        files = list(_store_files(path))
        sizes = [f"{name} {status.st_size}" for name, status in files]
        spread = files[:: len(files) // _BLOCKS + 1]
        sampled = [_file_digest(path / name, s.st_size, s.st_mtime_ns) for name, s in spread]
        digest = digest_of([*sizes, *sampled])
        written = max((status.st_mtime_ns for _, status in files), default=0)
    else:
        status = path.stat()
        digest = _file_digest(path, status.st_size, status.st_mtime_ns)
        written = status.st_mtime_ns if status.st_size > _READ_WHOLE_BYTES else 0
    return Identity(digest, digest_of([digest, str(written)]))


def image_digest(path: Path) -> str:
    return identify(path).digest


def image_stamp(path: Path) -> str:
    return identify(path).stamp


def _holder(path: Path) -> Path:
    """An .mrxs file is only a thumbnail. The slide is the folder of the same name."""
    is_mirax = path.suffix == ".mrxs" and (path.with_suffix("") / "Slidedat.ini").exists()
    return path.with_suffix("") if is_mirax else path


def _store_files(folder: Path | str, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Each file's name within the store, in order. `Path.rglob` takes several times as long."""
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: os.path.normcase(entry.name))
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _store_files(entry.path, f"{prefix}{entry.name}/")
        elif entry.is_file() and entry.name not in (".DS_Store", "Thumbs.db"):
            yield prefix + entry.name, entry.stat()


@lru_cache(maxsize=4096)
def _file_digest(path: Path, size: int, written: int) -> str:
    with path.open("rb") as file:
        blocks = []
        for start in range(0, size, max(_BLOCK_BYTES, size // _BLOCKS)):
            file.seek(start)
            blocks.append(np.frombuffer(file.read(_BLOCK_BYTES), np.uint8))
    return digest_of([str(size), *blocks])
