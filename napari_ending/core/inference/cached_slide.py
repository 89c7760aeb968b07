"""A slide together with what has been found in it."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from numpy.typing import NDArray

from napari_ending.core.images.slide import Slide

type Arrays = dict[str, NDArray[Any]]
"""The fields of `Candidates`, or of a `Surface`."""


class Cache(Protocol):
    """What a detector needs of a dict."""

    def __contains__(self, key: object, /) -> bool: ...
    def get(self, key: str, /) -> Arrays | None: ...
    def __setitem__(self, key: str, arrays: Arrays, /) -> None: ...


@dataclass(frozen=True)
class CachedSlide:
    """A slide, and where its candidates are kept so that no tile is run twice."""

    slide: Slide
    cache: Cache = field(default_factory=dict[str, Arrays])
    keeps: bool = True
    """False to add nothing to the cache, in one pass over more than would fit in memory."""
    insisted: bool = False
    """True to count it even if it is unusable, with its blur, ink and dust left in."""
