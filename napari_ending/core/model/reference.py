"""Reference nuclei: a sample of the tissue that the network was trained on, with true classes.

Most are the *bank*, which shows a new class what it is not when the user's own images cannot. The
rest are held out of every fit, so that forgetting is measured without any of the user's labels.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.runtime.columns import Columns
from napari_ending.core.runtime.digests import digest_of


@dataclass(frozen=True)
class Reference(Columns):
    """It belongs to a network, and is shared by every model that shares the network."""

    prototypes: NDArray[np.float16]
    context: NDArray[np.int8]
    base_class: NDArray[np.int64]
    """The true class, as an index into `Heads.first_channel`, or `UNKNOWN`."""
    held_out: NDArray[np.bool_]

    @cached_property
    def bank(self) -> Reference:
        return self[~self.held_out]

    @cached_property
    def digest(self) -> str:
        return digest_of([self.prototypes, self.context, self.base_class, self.held_out])
