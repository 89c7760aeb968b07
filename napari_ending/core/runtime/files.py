"""Writing a file so that it is either whole or untouched."""

import os
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress, silent

type Write = Callable[[bytes], None]

_PATIENCE_S = 0.5
_SYNC_BYTES = 32 * 2**20


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = _scratch_in(path.parent)
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def flushing_early(path: Path) -> Iterator[Write]:
    """Yield a function that appends to a new file, whose contents go to the disk meanwhile.

    The sync that ends `replacing` then has little left to wait for, even after a gigabyte.
    """
    with path.open("wb") as file, ThreadPoolExecutor(1, "napari-ending sync") as pool:
        sync: Future[None] | None = None
        synced_bytes = 0

        def write(data: bytes) -> None:
            nonlocal sync, synced_bytes
            file.write(data)
            if file.tell() - synced_bytes >= _SYNC_BYTES and (not sync or sync.done()):
                if sync:
                    sync.result()  # The system reports a failed write only once.
                sync, synced_bytes = pool.submit(os.fsync, file.fileno()), file.tell()

        yield write
        if sync:
            sync.result()


@contextmanager
def taking_turns(lock_file: Path, progress: Progress = silent) -> Iterator[None]:
    """One process at a time runs the block. A killed one gives up its turn."""
    import filelock  # Slow to import, and `--help` loads this module.

    lock = filelock.FileLock(lock_file)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=_PATIENCE_S)
        except filelock.Timeout:
            progress("Waiting for another run", 0)
    try:
        yield
    finally:
        lock.release()


def check_writable(folder: Path) -> None:
    """Make `folder` if need be, and fail now rather than after the work."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Not tempfile: on Windows it takes a refusal for a clash of names, and tries without end.
        trial = _scratch_in(folder)
        trial.touch()
        trial.unlink()
    except OSError as error:
        raise EndingError(f"Nothing can be written in {folder}: {error.strerror}.") from error


def check_destination(path: Path) -> None:
    if path.is_dir():
        raise EndingError(f"{path} is a folder. Name a file, such as {path / 'new.ending'}.")
    check_writable(path.parent)


def _scratch_in(folder: Path) -> Path:
    return folder / f".{uuid.uuid4().hex}.partial"
