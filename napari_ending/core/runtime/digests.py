"""Content hashes, which name models and images and reveal damage."""

import hashlib
from collections.abc import Collection, Iterable

import numpy as np
from pydantic import BaseModel


def digest_of(parts: Iterable[str | np.ndarray]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, str):
            digest.update(part.encode() + b"\0")
        else:
            digest.update(str(part.shape).encode())
            digest.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:32]


def number_of(parts: Iterable[str | np.ndarray]) -> int:
    """A digest as a positive number that fits in 64 signed bits."""
    return int(digest_of(parts)[:15], 16) + 1


def identity_of(record: BaseModel, always: Collection[str]) -> str:
    """A record as text for a digest, which stays the same when its class gains a field.

    The fields named in `always` always count. Any other counts only where it is not its default.
    """
    changed = record.model_dump(exclude_defaults=True)
    return record.model_dump_json(include={*always, *changed})
