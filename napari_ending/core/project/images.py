"""The project's images, held by reference and recognised by their contents."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import tifffile

from napari_ending.core.images.identity import identify, image_digest
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.pixel_size import PixelSize
from napari_ending.core.images.slide import Slide
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.project.cache import PrototypeCache
from napari_ending.core.project.database import Database
from napari_ending.core.runtime.digests import digest_of
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.files import replacing

COPIES = "images"

_COPY_UP_TO_PX = 100_000_000


class ImageUnavailable(EndingError):
    """The image has moved or changed. Relinking mends that."""


@dataclass(frozen=True)
class ImageEntry:
    """A project's record of one image."""

    name: str
    digest: str
    path: Path | None
    """None for pixels that only another plugin can read."""
    mpp: float | None = None
    """The user's figure, which overrides the file's."""
    id: int = 0
    insisted: bool = False
    """The user's word that it is to be counted, whatever its verdict."""

    @property
    def named_path(self) -> Path:
        """What its label files and results are named after, even if it has no file."""
        return (self.path or Path()).parent / Path(self.name).name

    @classmethod
    def of_file(cls, path: Path) -> ImageEntry:
        return cls(path.name, image_digest(path), path.absolute())


_path = lru_cache(maxsize=100_000)(Path)
"""A path keeps its parts and its hash, which are slow to work out."""


class ImageTable:
    """Records a project's images, finds them again, and opens them."""

    def __init__(self, database: Database, cache: PrototypeCache) -> None:
        self._database, self._cache = database, cache
        self._lent: dict[str, Slide] = {}
        self._slides: dict[tuple[Path | Slide, str], Slide] = {}
        self._open: dict[tuple[ImageEntry, str], CachedSlide] = {}

    def all(self) -> list[ImageEntry]:
        rows = self._database.rows(
            "SELECT name, digest, path, relative_path, mpp, id, "
            "EXISTS (SELECT 1 FROM settings WHERE key = 'insisted ' || images.digest AND value) "
            "FROM images WHERE NOT removed ORDER BY id"
        )
        return [
            ImageEntry(name, digest, self._locate(path, near), mpp, number, bool(insisted))
            for name, digest, path, near, mpp, number, insisted in rows
        ]

    def add(self, entries: Sequence[ImageEntry]) -> list[ImageEntry]:
        """An image that is already here keeps its labels, and takes the new path."""
        self._database.many(
            "INSERT INTO images (name, digest, path, relative_path, mpp) VALUES (?, ?, ?, ?, ?) "
            "ON CONFLICT (digest) DO UPDATE SET path = excluded.path, "
            "relative_path = excluded.relative_path, name = excluded.name, removed = 0",
            [(e.name, e.digest, *self._stored_paths(e.path), e.mpp) for e in entries],
        )
        stored = {entry.digest: entry for entry in self.all()}
        return [stored[entry.digest] for entry in entries]

    def adopt(self, slide: Slide) -> ImageEntry:
        """An entry for pixels that have no file of their own. A tile is copied into the project."""
        mpp = slide.mpp if slide.pixel_size else None
        if slide.size[0] * slide.size[1] > _COPY_UP_TO_PX:
            digest = digest_of([str(slide.size), slide.levels[0].sample()])
            self._lent[digest] = slide
            return ImageEntry(slide.name, digest, None, mpp)
        pixels = np.asarray(slide.levels[0])
        path = self._database.folder / COPIES / f"{digest_of([pixels])}.tif"
        if not path.exists():
            with replacing(path) as scratch:
                tifffile.imwrite(
                    scratch, pixels, photometric="rgb", tile=(256, 256), compression="zlib"
                )
        return replace(ImageEntry.of_file(path), name=slide.name, mpp=mpp)

    def set_mpp(self, entries: Sequence[ImageEntry], mpp: float) -> None:
        rows = [(PixelSize(mpp).mpp, entry.id) for entry in entries]
        self._database.many("UPDATE images SET mpp = ? WHERE id = ?", rows)

    def insist(self, entry: ImageEntry, insisted: bool) -> None:
        self._database.rows(
            "INSERT OR REPLACE INTO settings VALUES (?, ?)", f"insisted {entry.digest}", insisted
        )

    def relink(self, entry: ImageEntry, path: Path, even_if_changed: bool = False) -> None:
        """Point `entry` at `path`, and find other missing images in the same folder."""
        digest = image_digest(path)
        if digest != entry.digest and not even_if_changed:
            raise ImageUnavailable(f"{path} is not the image that was labelled as {entry.name}.")
        twin = self._database.value(
            "SELECT id FROM images WHERE digest = ? AND id != ?", digest, entry.id
        )
        used = "SELECT ? IN (SELECT image FROM labels UNION SELECT image FROM regions)"
        if self._database.value(used, twin):
            raise EndingError(f"{path} is already in the project, with labels of its own.")
        moves = [(digest, *self._stored_paths(path), entry.id)]
        for other in self.all():
            if other.id != entry.id and other.path and not other.path.exists():
                beside = path.with_name(other.path.name)
                if beside.exists() and image_digest(beside) == other.digest:
                    moves.append((other.digest, *self._stored_paths(beside), other.id))
        with self._database.transaction():
            self._database.rows("DELETE FROM images WHERE id = ?", twin)
            self._database.many(
                "UPDATE images SET digest = ?, path = ?, relative_path = ? WHERE id = ?", moves
            )

    def remove(self, entry: ImageEntry) -> None:
        """Its labels count as deleted until the image is added again."""
        self._database.rows("UPDATE images SET removed = 1 WHERE id = ?", entry.id)

    def cached_slide(self, entry: ImageEntry) -> CachedSlide:
        """Open an image, checking that it is unchanged. Any thread may call this."""
        if entry.path is None and entry.digest not in self._lent:
            raise ImageUnavailable(f"Open {entry.name} again with the plugin that reads it.")
        if entry.path and not entry.path.exists():
            raise ImageUnavailable(f"{entry.name} is no longer at {entry.path}.")
        digest, stamp = identify(entry.path) if entry.path else (entry.digest, entry.digest)
        if digest != entry.digest:
            raise ImageUnavailable(f"{entry.name} has changed since it was added to the project.")
        if (entry, stamp) not in self._open:
            source = entry.path or self._lent[entry.digest]
            if (source, stamp) not in self._slides:
                self._slides[source, stamp] = open_slide(source)
            slide = replace(
                self._slides[source, stamp].with_mpp(force_mpp=entry.mpp), name=entry.name
            )
            scale = str(slide.pixel_size and slide.mpp)
            cache = self._cache.of(digest_of([stamp, scale]))
            self._open[entry, stamp] = CachedSlide(slide, cache, insisted=entry.insisted)
        return self._open[entry, stamp]

    def _stored_paths(self, path: Path | None) -> tuple[str | None, str | None]:
        """Both forms, so that a project can move with its images or without them."""
        if path is None:
            return None, None
        with suppress(ValueError):  # On Windows, no relative path leads to another drive.
            return str(path.absolute()), Path(
                os.path.relpath(path, self._database.folder)
            ).as_posix()
        return str(path.absolute()), None

    def _locate(self, path: str | None, relative: str | None) -> Path | None:
        near = relative and os.path.normpath(f"{self._database.folder}/{relative}")
        # The window lists the images often, so the disk is asked only if the project has moved.
        if near and near != path and Path(near).exists():
            return Path(near)
        return _path(path) if path else None
