"""Two pieces of work at once, each on half the cores.

Much of a tile's work is serial, so this is faster than giving every core to one tile. More than
two would gain little on a laptop, and each holds a few hundred megabytes.
"""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")

_WORKERS = 2
_NAME = "napari-ending worker"


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Like `map`, working a few items ahead. Within such work, it is `map`."""
    cores = torch.get_num_threads()
    if min(len(items), cores) < _WORKERS or threading.current_thread().name.startswith(_NAME):
        yield from map(work, items)
        return

    def take_a_share() -> None:
        _set_own_threads(cores // _WORKERS, default=cores)

    pool = ThreadPoolExecutor(_WORKERS, _NAME, take_a_share)
    try:
        take_a_share()  # The caller too, or its idle threads would spin against the workers.
        futures = (pool.submit(work, item) for item in items)
        ahead = deque(itertools.islice(futures, _WORKERS + 1))
        while ahead:
            result = ahead.popleft().result()
            ahead.extend(itertools.islice(futures, 1))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def _set_own_threads(count: int, default: int) -> None:
    """torch also gives the number to threads that first use it later, so that is put back."""
    torch.get_num_threads()  # Or torch would set this thread's number again on first use.
    torch.set_num_threads(count)
    other = threading.Thread(target=torch.set_num_threads, args=[default])
    other.start()
    other.join()
