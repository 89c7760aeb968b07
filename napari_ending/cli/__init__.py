"""The `napari-ending` command."""

from napari_ending.cli.commands import app

__all__ = ["app"]
