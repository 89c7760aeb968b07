"""Undoing two of Dask's defaults, which suit many small tasks and slow a network down."""

import ctypes
import os
import platform
from urllib.parse import urlsplit

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_FROM_THE_HEAP = 32 * 2**20


def suit_worker_to_the_network() -> None:
    """Call this in a task. It does nothing unless a nanny, which sets the defaults, is there."""
    import distributed

    worker = distributed.get_worker()
    if not worker.nanny:
        return
    keep_freed_memory()
    if os.environ.get("OMP_NUM_THREADS") == "1":
        torch.set_num_threads(share_of_cores(worker.address, distributed.get_client().nthreads()))


def keep_freed_memory() -> None:
    """Dask's `MALLOC_TRIM_THRESHOLD_` makes glibc fetch every feature map from the system afresh.

    These are the thresholds that glibc reaches by itself when the variable is not set.
    """
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_FROM_THE_HEAP)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_FROM_THE_HEAP)


def share_of_cores(address: str, tasks_at_once: dict[str, int]) -> int:
    """The host's cores, shared among the tasks that its workers run, within the job's allowance."""
    from dask.system import cpu_count

    host = urlsplit(address).hostname
    tasks = sum(n for other, n in tasks_at_once.items() if urlsplit(other).hostname == host)
    return max(min((os.cpu_count() or 1) // max(tasks, 1), cpu_count()), 1)
