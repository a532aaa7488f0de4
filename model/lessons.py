"""The user's layer of the model: what lessons add to a score. This needs numpy alone.

Each lesson leaves a mark and a step. The mark settles mail that says the same, or that comes from
the same author. The step is a correction to a few weights, and is how lessons generalise. A user's
lessons do both for that user alone, and the admin's for everyone. For other people a lesson is one
vote on mail that says the same, and one vote is worth next to nothing.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..features.groups import Sample, Slots
from ..mail.values import Reason
from . import points
from .authors import Author, hashed
from .near_duplicates import SKETCH, near_duplicates, sketch_of
from .scorer import Floats, Weights, feature_values

SITE = ""  # the user of the admin's lessons
STEP = 64  # features that one lesson moves
LESSON_REASONS = ("LESSONS", "REPORTED_DOMAIN", "REPORTED", "LEARNED_SPAM", "LEARNED_HAM")

# These two are stored. A change to either needs a new EFFECT_VERSION.
EFFECT_VERSION = 1
MARK = np.dtype(
    [
        ("lesson", "<i8"),
        ("owner", "<u8"),
        *((name, "<u8") for name in Author._fields),
        ("sketch", "<u4", SKETCH),
        ("score", "<f4"),  # that the model gave it
        ("stretch", "u1"),
        ("spam", "?"),
    ],
    align=True,
)
EFFECT = np.dtype([("mark", MARK), ("slots", "<u4", STEP), ("points", "<f2", STEP)])

Records = NDArray[Any]


def likeness_of(sample: Sample, vector: Slots, author: Author) -> bytes:
    """A mark that has only what the message itself gives: its sketch and its author."""
    mark = np.zeros(1, MARK)
    mark["sketch"], mark["stretch"] = sketch_of(sample, vector)
    for name, value in author._asdict().items():
        mark[name] = value
    return mark.tobytes()


class Layer(NamedTuple):
    """Some lessons' marks, and the sum of their steps. Adding to it makes another."""

    marks: Records = np.zeros(0, MARK)
    slots: Slots = np.zeros(0, np.uint32)
    weights: Weights = np.zeros(0, np.float32)

    def plus(self, effects: Records, steps: bool = True) -> "Layer":
        marks = np.concatenate((self.marks, effects["mark"]), dtype=MARK)
        if not steps:
            return Layer(marks)
        moved = effects["points"] != 0
        new, where = np.unique(effects["slots"][moved], return_inverse=True)
        absent = new[self.slots.searchsorted(new) == self.slots.searchsorted(new, "right")]
        places = self.slots.searchsorted(absent)
        slots, weights = np.insert(self.slots, places, absent), np.insert(self.weights, places, 0)
        weights[slots.searchsorted(new)] += np.bincount(where, effects["points"][moved], len(new))
        return Layer(marks, slots, weights)

    def at(self, vector: Slots) -> Floats:
        """The weight of each of these features."""
        if not len(self.slots):
            return np.zeros(len(vector))
        places = self.slots.searchsorted(vector).clip(max=len(self.slots) - 1)
        found: Floats = self.weights[places] * (self.slots[places] == vector)
        return found

    def score(self, vector: Slots) -> float:
        return float(self.at(vector) @ feature_values(vector)[0]) if len(self.slots) else 0.0

    def matching(self, vector: Slots, author: Author) -> tuple[NDArray[np.bool_], ...]:
        """Which lessons this message says the same as, and which hold for its author."""
        marks, spam = self.marks, self.marks["spam"]
        same = np.zeros(len(marks), bool)
        same[near_duplicates(marks["sketch"], marks["stretch"], vector)] = True
        vouched = _is(marks["vouched"], author.vouched)
        # A report rests on nothing less. A rescue also holds for mail that comes the same way.
        by_author = vouched | (~spam & _is(marks["path"], author.path))
        # Anyone can copy the text of good mail.
        return same & (spam | by_author | (marks["path"] == author.path)), by_author


def _is(hashes: NDArray[np.uint64], own: int) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = hashes == np.uint64(own) if own else np.zeros(len(hashes), bool)
    return found


class Taught(NamedTuple):
    """The lessons in force at one moment."""

    layers: Mapping[str, Layer]  # by owner
    recent: Layer  # everyone's latest, which vote

    def reasons(
        self, vector: Slots, author: Author, user: str, score: float, threshold: float
    ) -> list[Reason]:
        """What the lessons add, for this user, to a message that has this score without them."""
        owners = dict.fromkeys((user, SITE))  # the user's own lesson goes before the admin's
        layers = [self.layers[owner] for owner in owners if owner in self.layers]
        moved = sum(layer.score(vector) for layer in layers)
        domain = max((_against_domain(layer.marks, author) for layer in layers), default=0.0)
        votes = self._votes(vector, author, [*map(hashed, owners)])
        reasons = [
            Reason("LESSONS", moved, "what lessons on other mail have taught"),
            Reason("REPORTED_DOMAIN", domain, "other mail of this domain was reported"),
            Reason("REPORTED", votes, "other users' lessons on mail like this"),
        ]
        lead = score + moved + domain + votes - threshold
        settled = (_settle(layer, vector, author, lead, threshold) for layer in layers)
        reasons += next(filter(None, settled), [])
        return [reason for reason in reasons if reason.points]

    def _votes(self, vector: Slots, author: Author, owners: list[int]) -> float:
        if not len(self.recent.marks):
            return 0.0
        said = self.recent.marks[self.recent.matching(vector, author)[0]]
        said = said[said["lesson"].argsort()]
        latest = dict(zip(said["owner"].tolist(), said["spam"].tolist(), strict=True))
        votes = sum(2 * spam - 1 for owner, spam in latest.items() if owner not in owners)
        size = min(points.FIRST_VOTE + points.FURTHER_VOTE * (abs(votes) - 1), points.ALL_VOTES)
        return float(np.sign(votes) * size)


def _against_domain(marks: Records, author: Author) -> float:
    own = marks[_is(marks["domain"], author.domain)]
    if not (len(own) and own["spam"].all()):
        return 0.0
    return min(points.REPORTED_ADDRESS * len(set(own["vouched"].tolist())), points.REPORTED_DOMAIN)


def _settle(
    layer: Layer, vector: Slots, author: Author, lead: float, threshold: float
) -> list[Reason]:
    """The say of the latest lesson on such mail, or else of the latest on its author."""
    same, by_author = layer.matching(vector, author)
    marks = layer.marks[same if same.any() else by_author]
    if not len(marks):
        return []
    mark = marks[marks["lesson"].argmax()]
    what = "like a lesson" if same.any() else "from the sender of a lesson"
    if mark["spam"]:
        return [Reason("LEARNED_SPAM", max(0.0, points.SETTLED - lead), f"{what} in spam")]
    credit = max(0.0, points.SETTLED + lead)
    if not same.any():
        credit = min(credit, points.RESCUED_AUTHOR + max(0.0, float(mark["score"]) - threshold))
    return [Reason("LEARNED_HAM", -credit, f"{what} in ham")]
