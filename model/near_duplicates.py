"""Whether a message says what a lesson's did, from a sketch of that one. This needs numpy alone.

A sketch is a few pairs of words, spread evenly over the text in their order. A near-duplicate
has most of them and lacks no stretch of them. So sharing a banner, a footer or a quotation with
the lesson is not enough, however long that is: the lesson's own words must be there too.
"""

import numpy as np
from numpy.typing import NDArray

from ..features.groups import Sample, Slots, group_of, pair_slots

SKETCH = 32  # slots
_SHARE = 0.7  # of them, which a message must have
_STRETCH = 8  # words
_FEW_PAIRS = 12  # with fewer, the sender and the links must match as well
_SCREEN = slice(2, None, 5)  # the slots that are tried first
_LOW_BITS = np.uint32(0xFFFF)


def _spread(slots: Slots, count: int) -> Slots:
    return slots[np.arange(count) * len(slots) // count] if len(slots) else slots


def sketch_of(sample: Sample, vector: Slots) -> tuple[Slots, int]:
    """The sketch, and how many of its slots in a row make a stretch."""
    pairs = pair_slots("PHRASES", sample.tokens.get("PHRASES", []))
    if len(pairs) >= _FEW_PAIRS:
        return _spread(pairs, SKETCH), max(2, -(-_STRETCH * SKETCH // len(pairs)))
    groups = [group_of(vector, name) for name in ("WORDS", "SENDER", "LINKS", "HTML", "SUBJECT")]
    some = np.concatenate([_spread(group, SKETCH) for group in groups])
    return (_spread(some, SKETCH) if len(some) else np.zeros(SKETCH, np.uint32)), SKETCH // 8


def near_duplicates(
    sketches: Slots, stretches: NDArray[np.uint8], vector: Slots
) -> NDArray[np.intp]:
    """The rows of the sketches that this message is like."""
    present = np.zeros(_LOW_BITS + 1, np.uint8)
    present[vector & _LOW_BITS] = 1
    rows = np.flatnonzero(present.take(sketches[:, _SCREEN] & _LOW_BITS).sum(axis=1) >= 3)
    if not len(rows):
        return rows
    held = vector.take(vector.searchsorted(sketches[rows]), mode="clip") == sketches[rows]
    places = np.arange(SKETCH)
    missed_in_a_row = places - np.maximum.accumulate(np.where(held, places, -1), axis=1)
    found: NDArray[np.intp] = rows[
        (held.mean(axis=1) >= _SHARE) & (missed_in_a_row.max(axis=1) < stretches[rows])
    ]
    return found
