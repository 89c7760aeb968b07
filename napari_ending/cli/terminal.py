"""Progress bars, warnings and errors on standard error."""

import codecs
import gc
import io
import logging
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer
from rich import progress as bars
from rich.console import Console

from napari_ending.core.images.pixel_size import PixelSizeNeeded
from napari_ending.core.images.verdict import UnusableImage
from napari_ending.core.runtime.errors import EndingError, plain_words
from napari_ending.core.runtime.progress import Progress

_console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


class Application(typer.Typer):
    """Prints in any encoding. On Windows, redirected output is in the local code page."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        codecs.register_error("respell", _respell)
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="respell")
        return super().__call__(*arguments, **options)


def _respell(error: Any) -> tuple[str, int]:
    """The nearest ASCII for a character that the encoding lacks, as in "um" and "mm2"."""
    character = error.object[error.start].replace("µ", "u")
    plain = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    return plain or "?", error.start + 1


def say(message: str) -> None:
    _console.print(message)


def warn(message: str) -> None:
    _console.print(f"Warning: {message}", style="yellow")


def complain(error: EndingError | OSError) -> None:
    message = f"Error: {plain_words(error)}"
    if isinstance(error, PixelSizeNeeded):
        message += " Give it in µm with --mpp, as in --mpp 0.25 for a 40x scan."
    if isinstance(error, UnusableImage):
        message += " To use it anyway, add --include-unusable."
    _console.print(message, style="red")


class _Warnings(logging.Handler):
    """Prints the core's warnings above the progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


@contextmanager
def running() -> Iterator[Progress]:
    """A progress bar for the block. An error that the user can mend ends it with status 1."""
    gc.set_threshold(100_000, 50, 100)  # Collecting during torch's import costs a fifth of it.
    logger, handler = logging.getLogger("napari_ending"), _Warnings(logging.WARNING)
    logger.addHandler(handler)
    display = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        console=_console,
        transient=True,
        redirect_stdout=False,
        disable=not _console.is_terminal,
    )
    task = display.add_task("Starting", total=None)
    logged = [-1]

    def report(activity: str, fraction: float) -> None:
        if fraction < display.tasks[0].completed:
            display.reset(task)
        display.update(task, description=activity, total=1, completed=fraction)
        # A log file gets a line a minute instead of a bar.
        minute = int((display.get_time() - began) // 60) - 1
        if display.disable and minute > logged[0]:
            logged[0] = minute
            say(f"{activity}: {fraction:.0%}")

    began = display.get_time()
    try:
        with display:
            yield report
    except (EndingError, OSError) as error:
        complain(error)
        raise typer.Exit(1) from error
    finally:
        logger.removeHandler(handler)
