"""Messages to the user, and failures put into plain words."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from psygnal import Signal

from napari_ending.core.runtime.errors import EndingError, plain_words

logger = logging.getLogger(__name__)


class Notices:
    """The line of news at the foot of the panel."""

    posted = Signal(str, bool)
    """A message, and whether it reports a failure."""

    def tell(self, message: str) -> None:
        self.posted.emit(message, False)

    def report(self, error: Exception) -> None:
        if isinstance(error, EndingError | OSError):
            self.posted.emit(plain_words(error), True)
        else:
            logger.error("Unexpected failure", exc_info=error)
            self.posted.emit(f"Something went wrong ({error!r}). Your labels are safe.", True)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """For a user's action: clears the last message, and shows a failure in plain words."""
        self.tell("")
        try:
            yield
        except (EndingError, OSError) as error:
            self.report(error)
