"""Where projects live until they are named, and which were open last."""

import json
import os
import shutil
import tempfile
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from platformdirs import user_data_path

from napari_ending.core.project.database import FILE_NAME, holds_no_work
from napari_ending.core.runtime.files import replacing

_RECENT = 12


def new_unnamed_folder() -> Path:
    _unnamed().mkdir(parents=True, exist_ok=True)
    prefix = datetime.now().strftime("%Y-%m-%d %H.%M ")
    return Path(tempfile.mkdtemp(prefix=prefix, dir=_unnamed()))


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
    with suppress(OSError), replacing(_home() / "recent.json") as scratch:
        scratch.write_text(json.dumps([str(folder) for folder in folders]))


def _remembered() -> list[Path]:
    with suppress(OSError, ValueError):
        return [Path(name) for name in json.loads((_home() / "recent.json").read_text())]
    return []


def _home() -> Path:
    chosen = os.environ.get("NAPARI_ENDING_HOME")
    return Path(chosen).absolute() if chosen else user_data_path("napari-ending", appauthor=False)


def _unnamed() -> Path:
    return _home() / "unnamed"
