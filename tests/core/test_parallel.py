import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from napari_ending.core.runtime.threads import ahead, in_parallel


@pytest.fixture(autouse=True)
def _two_cores():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_two_run_at_once_on_half_the_cores_and_results_keep_their_order():
    together = threading.Barrier(2, timeout=30)

    def work(item):
        together.wait()
        return item, torch.get_num_threads(), list(in_parallel(str, [1, 2]))

    assert list(in_parallel(work, range(6))) == [(item, 1, ["1", "2"]) for item in range(6)]
    seen = []
    later = threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
    later.start()
    later.join()
    assert seen == [2]


def test_stopping_early_leaves_the_rest_undone():
    started = []
    results = in_parallel(started.append, range(100))
    next(results)
    results.close()
    assert len(started) <= 4


def test_a_thread_that_first_uses_torch_meanwhile_has_every_core():
    together = threading.Barrier(2, timeout=30)

    def work(item):
        together.wait()
        with ThreadPoolExecutor(1) as newcomer:
            return newcomer.submit(torch.get_num_threads).result()

    assert list(in_parallel(work, range(2))) == [2, 2]


def test_the_stages_of_a_pipeline_and_its_caller_all_work_at_once():
    together = threading.Barrier(3, timeout=30)

    def stage(meets_at):
        def work(item):
            if item == meets_at:
                together.wait()
            return item

        return work

    results = ahead(stage(1), ahead(stage(3), range(6), threads=1), threads=1)
    assert list(map(stage(0), results)) == list(range(6))
