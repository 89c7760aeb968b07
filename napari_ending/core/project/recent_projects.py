"""Where projects live until they are named, and which were open last."""

import json
import shutil
import uuid
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from napari_ending.core.project.database import FILE_NAME, holds_no_work
from napari_ending.core.runtime.files import replacing
from napari_ending.core.runtime.home import home

_RECENT = 12


def new_unnamed_folder() -> Path:
    # Not mkdtemp, which on Windows tries without end in a folder that refuses it.
    folder = _unnamed() / f"{datetime.now():%Y-%m-%d %H.%M} {uuid.uuid4().hex[:8]}"
    folder.mkdir(mode=0o700, parents=True)
    return folder


def clear_unused() -> None:
    """Delete the unnamed projects in which images were only looked at."""
    for folder in filter(holds_no_work, _unnamed().glob("*")):
        shutil.rmtree(folder, ignore_errors=True)


def is_unnamed(folder: Path) -> bool:
    return folder.parent == _unnamed()


def title(folder: Path) -> str:
    return f"Unnamed, {folder.name.rpartition(' ')[0]}" if is_unnamed(folder) else folder.name


def latest_first() -> list[Path]:
    """Latest first. Every unnamed project is listed, since nothing else leads to one."""
    folders = {*_remembered(), *_unnamed().glob("*")}
    found = [folder for folder in folders if (folder / FILE_NAME).is_file()]
    return sorted(found, key=lambda folder: (folder / FILE_NAME).stat().st_mtime_ns, reverse=True)


def remember(folder: Path) -> None:
    folders = list(dict.fromkeys([folder, *_remembered()]))[:_RECENT]
    with suppress(OSError), replacing(home() / "recent.json") as scratch:
        scratch.write_text(json.dumps([str(folder) for folder in folders]))


def _remembered() -> list[Path]:
    with suppress(OSError, ValueError):
        return [Path(name) for name in json.loads((home() / "recent.json").read_text())]
    return []


def _unnamed() -> Path:
    return home() / "unnamed"
