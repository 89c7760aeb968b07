"""The failures that a user can act on."""

from pydantic import ValidationError


class EndingError(Exception):
    """Something the user can put right. The message is a plain sentence, ready to be shown."""


def as_skipped(error: EndingError | OSError) -> EndingError:
    """An error to keep while other images are run: without its traceback, which holds pixels."""
    if isinstance(error, EndingError):
        return type(error)(*error.args)
    return EndingError(plain_words(error))


def describe(error: ValidationError) -> str:
    """What is wrong with a file's fields, on one line."""
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
        for problem in error.errors()
    )


def first_line(error: Exception) -> str:
    """A driver's error, without the pages of advice for programmers that follow."""
    return str(error).strip().partition("\n")[0][:200].rstrip(".") or type(error).__name__


def plain_words(error: EndingError | OSError) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)
