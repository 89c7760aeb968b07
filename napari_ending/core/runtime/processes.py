"""Work in other processes, for Python code that threads could not run at once.

`multiprocessing` is of no use here. On Windows and macOS it runs the caller's script again in
each child, and a notebook or a short script has no `if __name__ == "__main__"` to stop it.
"""

import io
import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, closing, suppress
from queue import SimpleQueue
from typing import Any, TypeVar

import torch

from napari_ending.core.runtime.threads import ahead

T = TypeVar("T")
R = TypeVar("R")
logger = logging.getLogger(__name__)


def in_processes(
    work: Callable[[T], R], items: Iterable[T], count: int
) -> Generator[R, None, None]:
    """Like `map`, in `count` processes, which last until the generator ends or is closed.

    `work` must be a function of a module. What a process cannot do is done by the caller.
    """
    if not count:
        yield from map(work, items)
        return
    idle = SimpleQueue[_Worker]()

    def send(item: T) -> Callable[[], R]:
        worker = idle.get()
        try:
            result = worker.call(work, item)
        except (OSError, ValueError, EOFError, pickle.UnpicklingError) as error:
            logger.info("A worker process failed: %r", error)
            return lambda: work(item)
        finally:
            idle.put(worker)
        return lambda: result

    # The processes are stopped first, so that no thread is left waiting for one.
    with closing(ahead(send, items, count)) as results, ExitStack() as workers:
        for _ in range(count):
            idle.put(workers.enter_context(closing(_Worker())))
        for result in results:
            yield result()


class _Worker:
    """One child process, which answers calls through its standard input and output."""

    def __init__(self) -> None:
        command = [sys.executable, "-P", "-m", __name__]
        settings = {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
        self._process = None
        with suppress(OSError):
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | settings,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )

    def call(self, work: Callable[[T], R], item: T) -> R:
        if not (self._process and self._process.stdin and self._process.stdout):
            raise OSError("it could not be started")
        try:
            _send((work, item), self._process.stdin)
            return pickle.load(self._process.stdout)
        except BaseException:
            self._process.kill()  # What is left in its pipes can no longer be trusted.
            raise

    def close(self) -> None:
        if self._process:
            with suppress(OSError), self._process:
                self._process.kill()


class _Pickler(pickle.Pickler):
    """Sends a tensor as an array. torch's own way is slow, and sends all that is behind a view."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return torch.as_tensor, (value.contiguous().numpy(),)
        return NotImplemented


def _send(value: object, pipe: Any) -> None:
    message = io.BytesIO()
    _Pickler(message, pickle.HIGHEST_PROTOCOL).dump(value)
    pipe.write(message.getbuffer())
    pipe.flush()


def _serve() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # So that a stray print is not an answer.
    while True:  # Until the parent ends, and reading fails.
        work, item = pickle.load(sys.stdin.buffer)
        _send(work(item), answers)


if __name__ == "__main__":
    _serve()
