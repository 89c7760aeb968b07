"""The prototype cache: what was found in each tile that the network has read. It can be deleted."""

import os
import shutil
import threading
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

import safetensors.numpy

from napari_ending.core.inference.cached_slide import Arrays
from napari_ending.core.runtime.files import replacing

LIMIT_BYTES = 4 * 10**9

_IN_MEMORY_BYTES = 200 * 10**6
_LEAVE_FREE_BYTES = 500 * 10**6
"""Labels need the disk more than the cache does."""
_LAYOUT = "7"
"""Raise this when the same network would give other candidates, and the old files will go."""


class PrototypeCache:
    """Safe to use from several threads. Past its limit, the least recently used files go."""

    def __init__(self, folder: Path, limit_bytes: int = LIMIT_BYTES) -> None:
        self._folder, self._limit = folder / _LAYOUT, limit_bytes
        self._lock = threading.RLock()
        self._loaded = _Budget[Arrays](_IN_MEMORY_BYTES)
        self._files = _Budget[None](limit_bytes)
        for orphans in set(folder.glob("[0-9]")) - {self._folder}:
            shutil.rmtree(orphans, ignore_errors=True)
        with suppress(FileNotFoundError):
            for entry in sorted(os.scandir(self._folder), key=lambda e: e.stat().st_mtime_ns):
                self._record(entry.name, entry.stat().st_size)

    @property
    def size_bytes(self) -> int:
        return self._files.total

    def of(self, stamp: str) -> _ImageCache:
        """The entries of one image. `stamp` must change whenever its pixels or scale do."""
        return _ImageCache(self, stamp)

    def __contains__(self, key: str) -> bool:
        return key in self._files or key in self._loaded

    def get(self, key: str) -> Arrays | None:
        with self._lock:
            on_disk, found = key in self._files, self._loaded.touch(key)
            self._files.touch(key)
        if found is None and on_disk:
            try:
                found = safetensors.numpy.load((self._folder / key).read_bytes())
            except OSError, safetensors.SafetensorError:
                return None
            self._hold(key, found)
        return found

    def put(self, key: str, found: Arrays) -> None:
        self._hold(key, found)
        data = safetensors.numpy.save({name: a.copy() for name, a in found.items()})
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(self._folder).free > _LEAVE_FREE_BYTES:
                with replacing(self._folder / key) as scratch:
                    scratch.write_bytes(data)
                self._record(key, len(data))

    def clear(self) -> None:
        with self._lock:
            self._loaded, self._files = _Budget(_IN_MEMORY_BYTES), _Budget(self._limit)
            shutil.rmtree(self._folder.parent, ignore_errors=True)

    def _hold(self, key: str, found: Arrays) -> None:
        with self._lock:
            self._loaded.add(key, found, 1000 + sum(a.nbytes for a in found.values()))

    def _record(self, key: str, size: int) -> None:
        with self._lock:
            for evicted in self._files.add(key, None, size):
                (self._folder / evicted).unlink(missing_ok=True)


class _ImageCache:
    """The part of a `PrototypeCache` that belongs to one image."""

    def __init__(self, cache: PrototypeCache, stamp: str) -> None:
        self._cache, self._prefix = cache, f"{stamp}_"

    def __contains__(self, key: object) -> bool:
        return f"{self._prefix}{key}" in self._cache

    def get(self, key: str, /) -> Arrays | None:
        return self._cache.get(self._prefix + key)

    def __setitem__(self, key: str, found: Arrays) -> None:
        self._cache.put(self._prefix + key, found)


class _Budget[T]:
    """Entries with sizes, oldest use first, whose total stays within a limit."""

    def __init__(self, limit: int) -> None:
        self.total, self._limit = 0, limit
        self._entries: OrderedDict[str, tuple[T, int]] = OrderedDict()

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def touch(self, key: str) -> T | None:
        if key not in self._entries:
            return None
        self._entries.move_to_end(key)
        return self._entries[key][0]

    def add(self, key: str, value: T, size: int) -> list[str]:
        """Returns the keys that had to go."""
        self.total += size - self._entries.pop(key, (None, 0))[1]
        self._entries[key] = value, size
        evicted = []
        while self.total > self._limit:
            oldest, (_, freed) = self._entries.popitem(last=False)
            self.total -= freed
            evicted.append(oldest)
        return evicted
