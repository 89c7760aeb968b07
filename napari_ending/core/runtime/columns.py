"""Tables kept as one array for each column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Columns:
    """For dataclasses whose array fields have a row for each item. Other fields are shared."""

    def __len__(self) -> int:
        return len(next(iter(self._arrays().values())))

    def __getitem__(self, index: Any) -> Self:
        rows: Any = {name: array[index] for name, array in self._arrays().items()}
        return replace(self, **rows)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        names = parts[0]._arrays()
        rows: Any = {n: np.concatenate([getattr(part, n) for part in parts]) for n in names}
        return replace(parts[0], **rows)

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
