"""The groups of features, and the hashing that turns them into one sparse binary vector.

Each group owns a range of slots, so a sorted vector lists its groups one after another. A
feature is present or absent; the learner scales each group to unit length, so that a long
body cannot outvote a short header.
"""

from dataclasses import dataclass, field
from enum import Enum
from itertools import chain
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

# Raise this with any change that moves a feature to another slot or alters its meaning.
FEATURE_VERSION = 3
# Models of this version and later still serve: since then, features were only added or mended.
OLDEST_FEATURE_VERSION = 1

Slots = NDArray[np.uint32]


class Cut(Enum):
    GRAMS = "every run of 4 bytes"
    TOKENS = "tokens between spaces"
    PAIRS = "pairs of neighbouring tokens"


class Group(NamedTuple):
    name: str
    cut: Cut
    bits: int
    meaning: str


GROUPS = (
    Group("SUBJECT", Cut.GRAMS, 18, "the wording of the subject"),
    Group("TEXT", Cut.GRAMS, 20, "the spelling and fragments of words in the text"),
    Group("PUNCTUATION", Cut.GRAMS, 16, "the pattern of punctuation and capitals"),
    Group("SENDER", Cut.GRAMS, 18, "the sender's and recipients' names and addresses"),
    Group("HEADERS", Cut.GRAMS, 18, "the marks of the program that wrote the message"),
    Group("RECEIVED", Cut.GRAMS, 18, "the servers that the message claims to have passed"),
    Group("HTML", Cut.GRAMS, 16, "the HTML markup"),
    Group("LINKS", Cut.GRAMS, 18, "where the links lead"),
    Group("WORDS", Cut.TOKENS, 19, "the words of the subject and text"),
    Group("ROUTE", Cut.TOKENS, 17, "the sending server and the route"),
    Group("STRUCTURE", Cut.TOKENS, 14, "the parts and attachments"),
    Group("IDENTITY", Cut.TOKENS, 17, "the record of the sender's address and the domains named"),
    Group("VOUCHED", Cut.TOKENS, 16, "the record of the domains that vouch for the message"),
    Group("SIGNAL_PAIRS", Cut.TOKENS, 14, "the combination of signs"),
    Group("SIGNALS", Cut.TOKENS, 16, "named signs of spam"),
    Group("PHRASES", Cut.PAIRS, 20, "the pairs of words"),
    Group("HEADER_ORDER", Cut.PAIRS, 15, "which header fields there are, and their order"),
)
INDEX = {group.name: number for number, group in enumerate(GROUPS)}
BOUNDS = np.cumsum([0, *(1 << group.bits for group in GROUPS)], dtype=np.uint32)
SIZE = int(BOUNDS[-1])

# Groups that mostly tell which program or site sent a message are turned down: they fit the
# training mail well, and say little about senders that it did not hold.
GAINS = {
    "SUBJECT": 0.6,
    "TEXT": 1.2,
    "WORDS": 1.2,
    "PHRASES": 1.2,
    "PUNCTUATION": 0.75,
    "HTML": 0.35,
    "HEADERS": 0.4,
    "HEADER_ORDER": 0.33,
    "STRUCTURE": 0.4,
    "SENDER": 0.9,
    "RECEIVED": 0.9,
    "ROUTE": 1.1,
    "SIGNAL_PAIRS": 0.7,
    "SIGNALS": 0.18,
}
GROUP_GAINS = np.array([GAINS.get(group.name, 1.0) for group in GROUPS])

_SHIFTS = np.array([32 - group.bits for group in GROUPS], np.uint32)
_PLACES = np.array([_SHIFTS, BOUNDS[:-1]])
# As arrays, since numpy would make one of a plain number at every use.
_GOLDEN = np.array(0x9E3779B1, np.uint32)
_PAIRING = np.array(0x85EBCA6B, np.uint32)
_PAD = b"\0\0\0"
_GRAMS, _TOKENS, _PAIRS = ([group.name for group in GROUPS if group.cut is cut] for cut in Cut)


@dataclass(slots=True)
class Sample:
    """What the families found in one message, by the name of each group."""

    texts: dict[str, bytes] = field(default_factory=dict)  # for groups cut into grams
    tokens: dict[str, list[bytes]] = field(default_factory=dict)  # for the others
    signals: dict[str, str] = field(default_factory=dict)  # name, and an example to quote
    kind: str = ""  # of mail, if its header was read: one of `signals.KINDS_OF_MAIL`

    def add_tokens(self, group: str, tokens: list[str]) -> None:
        self.tokens[group] = self.tokens.get(group, []) + " ".join(tokens).encode().split()

    def copy(self) -> "Sample":
        """The two share their lists of tokens, which is why none is ever changed in place."""
        return Sample(self.texts.copy(), self.tokens.copy(), self.signals.copy(), self.kind)


def _hash_tokens(tokens: list[bytes]) -> Slots:
    return np.fromiter(map(crc32, tokens), np.uint32, len(tokens))


def _paired(hashes: Slots) -> Slots:
    pairs = hashes[:-1] * _PAIRING
    pairs += hashes[1:]
    return pairs


def _placed(group: str, hashes: Slots) -> Slots:
    slots: Slots = (hashes * _GOLDEN >> _SHIFTS[INDEX[group]]) + BOUNDS[INDEX[group]]
    return slots


def slots_of(group: str, tokens: list[bytes]) -> Slots:
    """The slot of each token in a group of tokens."""
    return _placed(group, _hash_tokens(tokens))


def pair_slots(group: str, tokens: list[bytes]) -> Slots:
    """The slot of each pair of neighbouring tokens, in their order."""
    return _placed(group, _paired(_hash_tokens(tokens)))


def group_of(vector: Slots, name: str) -> Slots:
    start, end = vector.searchsorted(BOUNDS[INDEX[name] : INDEX[name] + 2])
    return vector[start:end]


def vectorise(sample: Sample) -> Slots:
    """The sorted slots of a sample's features."""
    texts = [*map(sample.texts.get, _GRAMS)]
    counts = [len(text) + 3 if text else 0 for text in texts]
    joined = _PAD.join([b"", *filter(None, texts), b""])
    grams = np.ndarray(sum(counts), "<u4", joined, 0, (1,))

    rows = [sample.tokens.get(name, ()) for name in _TOKENS]
    counts += map(len, rows)
    singles = end = sum(map(len, rows))
    spans = []
    for name in _PAIRS:
        tokens = sample.tokens.get(name, ())
        if tokens is rows[0]:  # the words come first, and need not be hashed again
            spans.append((0, len(tokens)))
        else:
            spans.append((end, end := end + len(tokens)))
            rows.append(tokens)
    hashes = _hash_tokens([*chain(*rows)])
    pairs = _paired(hashes)
    paired = [pairs[first : max(first, last - 1)] for first, last in spans]
    counts += map(len, paired)

    slots: Slots = np.concatenate((grams, hashes[:singles], *paired))
    shifts, starts = _PLACES.repeat(counts, 1)
    slots *= _GOLDEN
    slots >>= shifts
    slots += starts
    slots.sort()
    first = np.empty(len(slots), bool)
    first[:1] = True
    np.not_equal(slots[1:], slots[:-1], first[1:])
    return slots.compress(first)
