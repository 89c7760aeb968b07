"""The folder for what belongs to the user, and to no one project."""

import os
from pathlib import Path

from platformdirs import user_data_path


def home() -> Path:
    chosen = os.environ.get("NAPARI_ENDING_HOME")
    return Path(chosen).absolute() if chosen else user_data_path("napari-ending", appauthor=False)
