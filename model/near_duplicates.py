"""Whether a message says what another did, from a sketch of that one. This needs numpy alone.

A sketch is a few pairs of words, spread evenly over the text in their order. A near-duplicate
has most of them and lacks no stretch of them. So sharing a banner, a footer or a quotation is not
enough, however long that is: the other's own words must be there too.

A few words of its own could be missed beside a banner. So a short text must also have much the same
subject, or else be there whole with nothing added.
"""

from functools import cached_property
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ..features.body import split_words
from ..features.extract import MAX_SUBJECT
from ..features.groups import Sample, Slots, group_of, pair_slots
from ..mail.replies import without_prefixes

SKETCH = 32  # slots
_SHARE = 0.7  # of them, which a message must have
_STRETCH = 8  # words
_FEW_PAIRS = 12  # with fewer, the sender and the links must match as well
BANNER = 50  # pairs of words, as many as a usual one has
LONG = 100  # and more than any has
_SLACK = 25  # of so many words, one more or less leaves a text as long as it was
_SCREEN = slice(2, None, 5)  # the slots that are tried first
_LOW_BITS = np.uint32(0xFFFF)
_PLACES = np.arange(SKETCH)

Records = NDArray[Any]


class Sketch(NamedTuple):
    sketch: Slots
    stretch: int  # so many of its slots in a row
    subject: int = 0  # as a `Wording` has it
    length: int = 0  # of the text, if a message with another subject must have the same
    in_subject: int = 0  # its first slots, which a message with another subject need not have


class Wording:
    """A message, ready to be compared with sketches."""

    def __init__(self, vector: Slots, subject: str) -> None:
        self.vector, self._subject = vector, subject[:MAX_SUBJECT].lower()

    @cached_property
    def _present(self) -> NDArray[np.uint8]:
        present = np.zeros(_LOW_BITS + 1, np.uint8)
        present[self.vector & _LOW_BITS] = 1
        return present

    @cached_property
    def _measures(self) -> tuple[int, int, int]:
        """The subject as two bits for each word that is no number; its length; and the text's."""
        words = split_words(without_prefixes(self._subject))
        hashes = [crc32(word) for word in words if word.isalpha() or not word.isascii()]
        bits = {1 << at for each in hashes for at in (each % 32, 32 + each // 32 % 32)}
        count = len(split_words(self._subject))
        return sum(bits), count, max(1, len(group_of(self.vector, "PHRASES")) - count)

    def sketch(self, sample: Sample) -> Sketch:
        pairs = pair_slots("PHRASES", sample.tokens.get("PHRASES", []))
        if len(pairs) >= _FEW_PAIRS:
            subject, count, length = self._measures
            stretch = max(2, -(-_STRETCH * SKETCH // len(pairs)))
            in_subject = min(SKETCH, -(-count * SKETCH // len(pairs)))
            if length < BANNER and not len(group_of(self.vector, "LINKS")):
                in_subject = 0  # the subject may be all that it has of its own
            return Sketch(_spread(pairs), stretch, subject, length, in_subject)
        names = ("WORDS", "SENDER", "LINKS", "HTML", "SUBJECT")
        some = np.concatenate([_spread(group_of(self.vector, name)) for name in names])
        return Sketch(_spread(some) if len(some) else np.zeros(SKETCH, np.uint32), SKETCH // 8)

    def is_like(self, sketches: Records) -> NDArray[np.intp]:
        """The rows that it is a near-duplicate of. They have a `Sketch`'s fields, and `strict`.

        However long a `strict` one is, it is held to the test for a short text.
        """
        vector = self.vector
        screened = self._present.take(sketches["sketch"][:, _SCREEN] & _LOW_BITS)
        if not len(rows := np.flatnonzero(screened.sum(axis=1) >= 3)):
            return rows
        own = sketches[rows]
        held = vector.take(vector.searchsorted(own["sketch"]), mode="clip") == own["sketch"]
        missed_in_a_row = _PLACES - np.maximum.accumulate(np.where(held, _PLACES, -1), axis=1)
        alike = (held.mean(axis=1) >= _SHARE) & (missed_in_a_row.max(axis=1) < own["stretch"])

        subject, _, length = self._measures
        subjects, lengths = own["subject"], own["length"].astype(int)
        shared = np.bitwise_count(subjects & np.uint64(subject))
        titled = (shared > 1) & (2 * shared >= np.bitwise_count(subjects | np.uint64(subject)))
        whole = (held | (own["in_subject"][:, None] > _PLACES)).all(axis=1)
        whole &= abs(lengths - length) <= lengths // _SLACK
        long = (lengths >= LONG) & ~own["strict"]
        found: NDArray[np.intp] = rows[alike & (titled | whole | long | (lengths == 0))]
        return found


def _spread(slots: Slots) -> Slots:
    return slots[_PLACES * len(slots) // SKETCH] if len(slots) else slots
