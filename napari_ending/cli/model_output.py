"""Where `learn` and `train` may write their model."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import napari_ending as ending
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.files import check_destination
from napari_ending.core.runtime.own_files import NotOurFile, is_replaceable, mark_as_ours

if TYPE_CHECKING:
    from napari_ending.core.model.model import Model


class ModelOutput:
    """A path that is free, or holds the command's starting model or its own earlier result."""

    def __init__(self, path: Path, command: Sequence[object], start: Model | None = None) -> None:
        """`command` has the arguments that make two runs the same command. It fails early."""
        self._path, self._start = path, start
        self._maker = repr([a.resolve() if isinstance(a, Path) else a for a in command])
        check_destination(path)
        if not self._is_replaceable():
            raise NotOurFile(
                f"{path} is not an earlier result of this command, so it was kept. "
                "Choose another name, or delete it."
            )

    def save(self, model: Model) -> Path:
        """If a file has appeared there during the work, the model goes beside it."""
        path = self._path if self._is_replaceable() else self._beside(model)
        ending.save_model(model, path)
        mark_as_ours(path, self._maker)
        return path

    def _beside(self, model: Model) -> Path:
        return self._path.with_stem(f"{self._path.stem}-{model.id}")

    def _is_replaceable(self) -> bool:
        if is_replaceable(self._path, self._maker):
            return True
        with suppress(EndingError):
            return bool(self._start and ending.load_model(self._path).id == self._start.id)
        return False
