"""Files of text, packed or not, in the encodings that Excel and Notepad write."""

import gzip
import zipfile
import zlib
from pathlib import Path

from napari_ending.core.runtime.errors import EndingError

MAX_FILE_BYTES = 200_000_000
"""Once unpacked."""


def read_text(path: Path) -> str:
    """By its byte-order mark, or else as UTF-8, or else as Windows-1252."""
    from bs4.dammit import UnicodeDammit  # Here, since most runs read no text.

    try:
        data = _unpacked(path)
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise EndingError(f"{path} cannot be unpacked: {error}.") from error
    check_size(path, len(data))
    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def check_size(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_FILE_BYTES:
        raise EndingError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB.")


def _unpacked(path: Path) -> bytes:
    """At most one byte more than the limit."""
    suffix = path.suffix.lower()
    if suffix != ".zip":
        with gzip.open(path) if suffix == ".gz" else path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.startswith("__MACOSX") and n[-1] != "/"]
        if len(names) != 1 or not names[0].lower().endswith("json"):
            raise EndingError(f"{path} must hold one GeoJSON file, as QuPath's zip files do.")
        with archive.open(names[0]) as member:
            return member.read(MAX_FILE_BYTES + 1)
