"""Sorts training mail into campaigns: messages whose text is nearly the same."""

from itertools import chain

import numpy as np

from ...features.groups import BOUNDS, INDEX, Slots, group_of
from .vectors import Rows, Vectors

_SHARED = 0.7  # of the pairs of words that either message has
_FEW_PAIRS = 16  # with fewer, the words and the links must be the very same
# Slots are hashes, so the first few from any place on are a MinHash sketch.
_KEY = 3  # slots
_FIRST, _END = BOUNDS[INDEX["PHRASES"] :][:2].tolist()
_PLACES = np.arange(_FIRST, _END, (_END - _FIRST) // 4, dtype=np.uint32)


def first_of_campaign(vectors: Vectors) -> Rows:
    """For each message, the first of its campaign: often itself."""
    latest: dict[int, int] = {}  # by key, the campaign that last had it
    found = np.arange(len(vectors))
    for row, vector in enumerate(vectors):
        keys = _keys(vector, pairs := group_of(vector, "PHRASES"))
        for other in sorted({latest[key] for key in keys if key in latest}):
            if len(pairs) < _FEW_PAIRS or _overlap(pairs, vectors[other]) >= _SHARED:
                found[row] = other
                break
        latest.update(dict.fromkeys(keys, int(found[row])))
    return found


def _keys(vector: Slots, pairs: Slots) -> list[int]:
    if len(pairs) >= _FEW_PAIRS:
        slots, starts = pairs.tolist(), pairs.searchsorted(_PLACES).tolist()
        return [hash((*slots[at : at + _KEY],)) for at in starts if at + _KEY <= len(slots)]
    words = group_of(vector, "WORDS")
    whole = chain(words.tolist(), pairs.tolist(), group_of(vector, "LINKS").tolist())
    return [hash((0, *whole))] if len(words) else []


def _overlap(pairs: Slots, vector: Slots) -> float:
    others = group_of(vector, "PHRASES")
    shared = len(np.intersect1d(pairs, others, assume_unique=True))
    return shared / (len(pairs) + len(others) - shared)
