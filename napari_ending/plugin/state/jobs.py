"""All background work: its lanes, its device, and the one task that the user waits for."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from psygnal import Signal

from napari_ending.core.inference.detector import Detector
from napari_ending.core.inference.device_choice import choose_device
from napari_ending.core.network.network import Network
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress
from napari_ending.plugin.state.lanes import Lane, Post


class Jobs:
    """Hands out lanes, and wraps work that needs the current model's network."""

    device_changed = Signal()

    def __init__(
        self, post: Post, on_error: Callable[[Exception], None], network: Callable[[], Network]
    ) -> None:
        self.post, self._on_error, self._network = post, on_error, network
        self.device = choose_device(warn=False)
        self._detector: Detector | None = None
        self._lanes: list[Lane] = []
        self.task = self.lane()
        """For what the user starts and waits for. It has the progress bar and Cancel."""

    @property
    def idle(self) -> bool:
        return not any(lane.busy for lane in self._lanes)

    def lane(self, gives_way: bool = False) -> Lane:
        self._lanes.append(Lane(self.post, self._on_error, gives_way))
        return self._lanes[-1]

    def with_detector[T](self, work: Callable[[Detector, Progress], T]) -> Callable[[Progress], T]:
        """A job for a lane, run with the present model's network on the present device."""
        detector = self._present_detector()

        def job(progress: Progress) -> T:
            with detector.device.in_use():
                return work(detector, progress)

        return job

    def streaming[T](
        self, work: Callable[[Detector, Progress], Iterable[T]]
    ) -> Callable[[Progress], Iterator[T]]:
        detector = self._present_detector()

        def job(progress: Progress) -> Iterator[T]:
            with detector.device.in_use():
                yield from work(detector, progress)

        return job

    def start[T](self, work: Callable[[Progress], T], done: Callable[[T], Any]) -> None:
        self.require_free()
        self.task.run(work, done)

    def require_free(self) -> None:
        if self.task.busy:
            raise EndingError("Wait for the work in hand to finish, or cancel it.")

    def use_device(self, name: str) -> None:
        self.device, self._detector = choose_device(name, warn=False), None
        self.device_changed.emit()

    def cancel_all(self) -> None:
        for lane in self._lanes:
            lane.cancel()

    def close(self) -> None:
        for lane in self._lanes:
            lane.close()
        self._detector = None

    def _present_detector(self) -> Detector:
        """Shared by all jobs, so that a pan does not send the weights to the GPU again."""
        if self._detector is None or self._detector.network is not self._network():
            self._detector = Detector(self._network(), self.device)
        return self._detector
