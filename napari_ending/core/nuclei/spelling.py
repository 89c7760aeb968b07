"""Catching a new class name that is an old one misspelt, before the two split one class."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache

from napari_ending.core.nuclei.class_tree import SEPARATOR
from napari_ending.core.nuclei.classes import RESERVED, class_key, with_classes
from napari_ending.core.runtime.errors import EndingError

_SHORT_WORD, _LONG_WORD = 5, 9
"""In letters. A shorter word must match exactly, and a long one may have two slips."""
_CONTRASTS = r"^(?:micro|macro|hyper|hypo|inter|intra|meta|meso)|blast|clast|ioid|ial$"
"""Names that differ in these are alike in spelling only: an osteoblast is no osteoclast."""
_NEGATIONS = ("a", "an", "in", "im", "un", "de", "ab")


def look_alike(name: str, known: Iterable[str]) -> str | None:
    """The class that a new name is probably meant for. Numbers, signs and short words all count."""
    known = [*known, *(c.name for c in RESERVED)]
    if class_key(name) in map(class_key, known):
        return None
    levels = class_key(name).split(SEPARATOR)
    for other in known:
        others = class_key(other).split(SEPARATOR)
        is_its_own_name = len(levels) == 1 and _is_slip(levels[0], others[-1])
        # A misspelt parent would make its subtype a class of its own.
        is_misspelt = len(others) <= len(levels) and levels[: len(others)] != others
        if is_its_own_name or (is_misspelt and all(map(_is_slip, levels, others, strict=False))):
            return other
    return None


def check_spelling(names: Iterable[str], known: Iterable[str]) -> None:
    """Refuse labels of which a new class looks like a known one, or like a commoner new one."""
    accepted = list(known)
    by_use = [name for name, _ in Counter(names).most_common()]
    with_classes([], by_use)  # Refuses too many names, or too long a one, before any is compared.
    for name in sorted(by_use, key=lambda name: name.count(":")):
        if other := look_alike(name, accepted):
            raise EndingError(
                f'The class "{name}" looks like "{other}", and the two would split one kind of '
                "nucleus. Spell them alike or, if they differ, give it a name that differs more."
            )
        accepted.append(name)


def _is_slip(name: str, other: str) -> bool:
    """Whether two names are the same, but for punctuation, a plural or a slip in one word."""
    words, others = _words(name), _words(other)
    if "".join(words) == "".join(others):
        return bool(words)
    if len(words) != len(others):
        return False
    differing = [(a, b) for a, b in zip(words, others, strict=True) if a != b]
    return len(differing) == 1 and _is_slip_in_word(*sorted(differing[0], key=len))


def _words(name: str) -> list[str]:
    """Without accents. A sign is a word, as in "CD4+ CD8-", unless it joins two others."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    return re.findall(r"[^\W\d_]+|\d+(?:\.\d+)?|[^\w\s.,'-]|-(?!\w)", plain)


def _is_slip_in_word(shorter: str, longer: str) -> bool:
    if len(shorter) > 2 and longer == f"{shorter}s":
        return True
    if len(longer) < _SHORT_WORD or not (shorter + longer).isalpha():
        return False
    own, other = (set(re.findall(_CONTRASTS, word)) for word in (shorter, longer))
    if any(longer == prefix + shorter for prefix in _NEGATIONS):
        return False
    if own - other and other - own:
        return False
    is_long = len(shorter) >= _LONG_WORD and shorter[0] == longer[0]
    return _edit_distance(shorter, longer) <= (2 if is_long else 1)


def _edit_distance(a: str, b: str) -> int:
    """Letters added, dropped or changed, and neighbours exchanged."""

    @cache
    def between(i: int, j: int) -> int:
        if not i or not j:
            return i + j
        options = [between(i - 1, j) + 1, between(i, j - 1) + 1]
        options.append(between(i - 1, j - 1) + (a[i - 1] != b[j - 1]))
        if i > 1 and j > 1 and a[i - 2 : i] == b[j - 2 : j][::-1]:
            options.append(between(i - 2, j - 2) + 1)
        return min(options)

    return between(len(a), len(b))
