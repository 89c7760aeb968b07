"""Work on other threads, a few items ahead of whoever takes the results."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from operator import length_hint

import torch

_WORKERS = 2
_NAME = "napari-ending worker"


def ahead[T, R](work: Callable[[T], R], items: Iterable[T], threads: int) -> Generator[R]:
    """Like `map`, on that many threads. Chained, the stages of a pipeline all run at once."""
    return _map_on(ThreadPoolExecutor(threads, "napari-ending stage"), work, items, threads + 1)


def in_parallel[T, R](work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, with two items at once, each on half the cores. Within such work, it is `map`.

    Much of a tile's work is serial, so this is faster than giving every core to one tile. More
    than two would gain little on a laptop, and each holds a few hundred megabytes.
    """
    cores = torch.get_num_threads()
    count = length_hint(items, _WORKERS)
    if min(count, cores) < _WORKERS or threading.current_thread().name.startswith(_NAME):
        yield from map(work, items)
        return

    def take_a_share() -> None:
        _set_own_threads(cores // _WORKERS, default=cores)

    pool = ThreadPoolExecutor(_WORKERS, _NAME, take_a_share)
    try:
        take_a_share()  # The caller too, or its idle threads would spin against the workers.
        yield from _map_on(pool, work, items, _WORKERS + 1)
    finally:
        torch.set_num_threads(cores)


def _map_on[T, R](
    pool: ThreadPoolExecutor, work: Callable[[T], R], items: Iterable[T], lead: int
) -> Generator[R]:
    try:
        futures = (pool.submit(work, item) for item in items)
        started = deque(itertools.islice(futures, lead))
        while started:
            result = started.popleft().result()
            started.extend(itertools.islice(futures, 1))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)


def _set_own_threads(count: int, default: int) -> None:
    """torch also gives the number to threads that first use it later, so that is put back."""
    torch.get_num_threads()  # Or torch would set this thread's number again on first use.
    torch.set_num_threads(count)
    other = threading.Thread(target=torch.set_num_threads, args=[default])
    other.start()
    other.join()
