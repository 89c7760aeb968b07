import queue
import threading

from napari_ending.plugin.state.lanes import Lane


def test_a_newer_job_drops_an_older_ones_result_and_an_error_is_reported():
    posted, results, errors = queue.Queue(), [], []
    lane = Lane(posted.put, errors.append)
    started, release = threading.Event(), threading.Event()

    def finish():
        while lane.busy:
            posted.get(timeout=30)()

    def slow(progress):
        started.set()
        release.wait(30)
        return "older"

    lane.run(slow, results.append)
    started.wait(30)
    lane.run(lambda progress: "newer", results.append)
    release.set()
    finish()
    lane.run(lambda progress: 1 / 0, results.append)
    finish()
    lane.close()
    assert results == ["newer"]
    assert [type(error) for error in errors] == [ZeroDivisionError]
