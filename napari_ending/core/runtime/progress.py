"""The one way in which long operations report progress and are cancelled.

An operation calls its `Progress` between pieces of work. To cancel, the callback raises
`Cancelled`. Operations return new objects and change none, so nothing needs undoing.
"""

from collections.abc import Callable, Collection, Iterator

Progress = Callable[[str, float], None]
"""Called with what is being done and the fraction of it that is finished."""


class Cancelled(Exception):
    """Raised by a `Progress` callback to stop the operation that called it."""


def silent(activity: str, fraction: float) -> None:
    """The default `Progress`."""


def part(progress: Progress, index: int, count: int) -> Progress:
    """A `Progress` for the `index`th of `count` equal pieces of work."""
    return lambda activity, fraction: progress(activity, (index + fraction) / count)


def track[T](items: Collection[T], activity: str, progress: Progress) -> Iterator[T]:
    for done, item in enumerate(items):
        progress(activity, done / len(items))
        yield item
    progress(activity, 1.0)
