"""A slide together with the candidates that have been found in it."""

from dataclasses import dataclass, field
from typing import Protocol

from napari_ending.core.images.slide import Slide
from napari_ending.core.nuclei.candidates import Candidates


class Cache(Protocol):
    """What a detector needs of a dict."""

    def __contains__(self, key: object, /) -> bool: ...
    def get(self, key: str, /) -> Candidates | None: ...
    def __setitem__(self, key: str, found: Candidates, /) -> None: ...


@dataclass(frozen=True)
class CachedSlide:
    """A slide, and where its candidates are kept so that no tile is run twice."""

    slide: Slide
    cache: Cache = field(default_factory=dict[str, Candidates])
    keeps: bool = True
    """False to add nothing to the cache, in one pass over more than would fit in memory."""
