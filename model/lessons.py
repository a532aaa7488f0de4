"""The user's layer of the model: what lessons add to a score. This needs numpy alone.

Each lesson leaves a mark and a step. The mark settles mail that says the same, or that comes from
the same author. The step is a correction to a few weights, and is how lessons generalise. A user's
lessons do both for that user alone, and the admin's for everyone. For other people a lesson is one
vote on mail that says the same, and one vote is worth next to nothing. But the reports of three
people make a wave, which settles that mail for everyone.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..features.groups import INDEX, Slots
from ..mail.values import Reason
from . import points
from .authors import Author
from .citing import citing
from .near_duplicates import BANNER, LONG, SKETCH, Records, Sketch, Wording
from .scorer import Floats, Weights, feature_values

SITE = ""  # the user of the admin's lessons
STEP = 64  # features that one lesson moves
_WAVE = "several users have reported mail like this"
_DOMAIN = "other mail of this domain was reported"
_OTHERS = "other users' lessons on mail like this"
_NOTHING = Reason("", 0.0, "")
_PHRASES = INDEX["PHRASES"]
_OF_WORDS = np.isin([*INDEX], ("TEXT", "WORDS", "PHRASES", "PUNCTUATION"))

# These two are stored. A change to either needs a new EFFECT_VERSION. A mark grows only at its end,
# and by fields that may be 0, since a lesson without a body keeps the mark that it was given with.
EFFECT_VERSION = 2
MARK = np.dtype(
    [
        ("lesson", "<i8"),
        ("owner", "<u8"),
        *((name, "<u8") for name in ("vouched", "path", "domain")),
        ("sketch", "<u4", SKETCH),
        ("score", "<f4"),  # that the model gave it
        ("stretch", "u1"),
        ("spam", "?"),
        ("newsletter", "<u8"),
        ("subject", "<u8"),
        ("length", "<u2"),
        ("in_subject", "u1"),
        ("strict", "?"),  # a report that spares its sender, whose other mail may look much the same
        ("quiet", "?"),  # a report that makes no wave
    ],
    align=True,
)
EFFECT = np.dtype([("mark", MARK), ("slots", "<u4", STEP), ("points", "<f2", STEP)])


def likeness_of(sketch: Sketch, author: Author) -> bytes:
    """A mark that has only what the message itself gives: its sketch and its author."""
    mark = np.zeros(1, MARK)
    for name, value in (sketch._asdict() | author._asdict()).items():
        mark[name] = value
    return mark.tobytes()


def mark_from(likeness: bytes) -> Records:
    return np.frombuffer(likeness.ljust(MARK.itemsize, b"\0"), MARK).copy()


def likeness_in(effect: Records) -> bytes:
    mark = effect["mark"].copy()
    mark["lesson"] = mark["owner"] = 0
    return bytes(mark.tobytes())


def author_in(mark: Records) -> Author:
    return Author(*(int(mark[name][0]) for name in Author._fields))


class Values(NamedTuple):
    """Those of a message's features, as steps count them.

    A short note may share one report's words by a banner or by padding. So there a word counts
    only as far as further reports have moved it too.
    """

    vector: Slots
    every: Floats
    doubted: Floats

    @staticmethod
    def of(vector: Slots) -> "Values":
        values, counts = feature_values(vector)
        shortness = np.interp(counts[_PHRASES], (BANNER, LONG), (1, 0))
        return Values(vector, values, values * (shortness * _OF_WORDS).repeat(counts))


class Layer(NamedTuple):
    """Some lessons' marks, and the sum of their steps. Adding to it makes another."""

    marks: Records = np.zeros(0, MARK)
    slots: Slots = np.zeros(0, np.uint32)
    weights: Weights = np.zeros(0, np.float32)
    largest: Weights = np.zeros(0, np.float32)  # of the steps toward spam in each weight

    def plus(self, effects: Records, steps: bool = True) -> "Layer":
        marks = np.concatenate((self.marks, effects["mark"]), dtype=MARK)
        if not steps:
            return Layer(marks)
        moved = effects["points"] != 0
        new, where = np.unique(effects["slots"][moved], return_inverse=True)
        absent = new[self.slots.searchsorted(new) == self.slots.searchsorted(new, "right")]
        places = self.slots.searchsorted(absent)
        slots, weights = np.insert(self.slots, places, absent), np.insert(self.weights, places, 0)
        largest, changed = np.insert(self.largest, places, 0), slots.searchsorted(new)
        weights[changed] += np.bincount(where, effects["points"][moved], len(new))
        np.maximum.at(largest, changed[where], effects["points"][moved].astype(np.float32))
        return Layer(marks, slots, weights, largest)

    def at(self, vector: Slots) -> Floats:
        """The weight of each of these features."""
        if not len(self.slots):
            return np.zeros(len(vector))
        places = self.slots.searchsorted(vector).clip(max=len(self.slots) - 1)
        found: Floats = self.weights[places] * (self.slots[places] == vector)
        return found

    def score(self, values: Values) -> float:
        if not len(self.slots):
            return 0.0
        places = self.slots.searchsorted(values.vector)
        rows = np.flatnonzero(self.slots.take(places, mode="clip") == values.vector)
        weights = self.weights[places[rows]]
        of_one_report = np.minimum(self.largest[places[rows]], np.maximum(weights, 0))
        return float(weights @ values.every[rows] - of_one_report @ values.doubted[rows])

    def matching(self, wording: Wording, author: Author) -> tuple[NDArray[np.bool_], ...]:
        """Which lessons this message says the same as, and which hold for its author."""
        marks, spam = self.marks, self.marks["spam"]
        same = np.zeros(len(marks), bool)
        same[wording.is_like(marks)] = True
        vouched = _is(marks["vouched"], author.vouched) | _is(
            marks["newsletter"], author.newsletter
        )
        # A report rests on nothing less. A rescue also holds for mail that comes the same way.
        by_author = vouched | (~spam & _is(marks["path"], author.path))
        # Anyone can copy the text of good mail.
        return same & (spam | by_author | (marks["path"] == author.path)), by_author


def _is(hashes: NDArray[np.uint64], own: int) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = hashes == np.uint64(own) if own else np.zeros(len(hashes), bool)
    return found


Person = Callable[[str], frozenset[str]]  # who may have spoken under an owner's name


class Taught(NamedTuple):
    """The lessons in force at one moment."""

    layers: Mapping[str, Layer]  # by owner
    recent: Layer  # everyone's latest, which vote
    names: Mapping[int, str] = {}  # of those owners, by their hashes

    def on(self, wording: Wording, author: Author, person: Person) -> "Bearing":
        return Bearing(self, wording, author, person)


class Say(NamedTuple):
    """What the lessons add to a message for one person."""

    reasons: list[Reason]
    spam: bool | None = None  # the word of the lesson that settles it, if one does
    owner: str = SITE  # of that lesson
    wave: bool = False  # it is the word of several people, or the admin's, on this very campaign


class _Found(NamedTuple):
    """What one owner's lessons hold about a message."""

    moved: float
    domain: Reason
    mark: Records | None  # the latest on such mail, or else the latest on its author
    same: bool


class Bearing:
    """The lessons as they bear on one message. Each owner's are looked through once."""

    def __init__(self, taught: Taught, wording: Wording, author: Author, person: Person) -> None:
        self._taught, self._wording, self._author, self._person = taught, wording, author, person
        self._found: dict[str, _Found] = {}

    def say(self, users: Sequence[str], score: float, threshold: float, waves: bool = True) -> Say:
        """`score` is the message's without them. Earlier users go first, and the admin last."""
        owners = dict.fromkeys((*users, SITE))
        found = {owner: self._of(owner) for owner in owners if owner in self._taught.layers}
        moved = sum(each.moved for each in found.values())
        domains = (each.domain for each in found.values())
        domain = max(domains, key=lambda reason: reason.points, default=_NOTHING)
        votes = self._of_others(users) if self._votes else _NOTHING
        reasons = [
            Reason("LESSONS", moved, "what lessons on other mail have taught"),
            domain,
            votes,
        ]
        lead, say = score + moved + domain.points + votes.points - threshold, Say(reasons)
        for name, (_, _, mark, same) in found.items():
            if mark is not None:
                reasons.append(_settled(mark, same, lead, threshold))
                say = Say(reasons, bool(mark["spam"]), name, name == SITE and same)
                break
        else:
            if waves and self.is_wave:
                reasons.append(Reason("WAVE", max(0.0, points.SETTLED - lead), self._wave_text))
                say = Say(reasons, True, wave=True)
        return say._replace(reasons=[reason for reason in reasons if reason.points])

    @property
    def reports(self) -> list[int]:
        """The lessons on such mail that count toward a wave, the oldest first."""
        found: list[int] = self._said["lesson"][self._said["spam"] & ~self._said["quiet"]].tolist()
        return found

    @property
    def is_wave(self) -> bool:
        """Each rescue by someone else asks for one more report."""
        return sum(self._votes.values()) >= points.WAVE

    @cached_property
    def _wave_text(self) -> str:
        return citing(_WAVE, (lesson for spam, lesson in self._words.values() if spam))

    @cached_property
    def _values(self) -> Values:
        return Values.of(self._wording.vector)

    def _of(self, owner: str) -> _Found:
        if owner not in self._found:
            layer, author = self._taught.layers[owner], self._author
            same, by_author = layer.matching(self._wording, author)
            marks = layer.marks[same if same.any() else by_author]
            self._found[owner] = _Found(
                layer.score(self._values),
                _against_domain(layer.marks, author),
                marks[marks["lesson"].argmax()] if len(marks) else None,
                bool(same.any()),
            )
        return self._found[owner]

    @cached_property
    def _said(self) -> Records:
        """Everyone's latest lessons on such mail, the oldest first."""
        recent = self._taught.recent
        said = recent.marks[recent.matching(self._wording, self._author)[0]]
        in_order: Records = said[said["lesson"].argsort()]
        return in_order

    @cached_property
    def _words(self) -> dict[frozenset[str], tuple[bool, int]]:
        """For each person, whether their last lesson on such mail calls it spam, and its id."""
        said, names = self._said[~self._said["quiet"]], self._taught.names
        return {
            self._person(names.get(owner, SITE)): (spam, lesson)
            for owner, spam, lesson in said[["owner", "spam", "lesson"]].tolist()
        }

    @cached_property
    def _votes(self) -> dict[frozenset[str], int]:
        """For each person, 1 if their last lesson on such mail calls it spam, and -1 if not."""
        heard, votes, words = {SITE}, {}, self._words
        for people in sorted(words, key=lambda people: (len(people), sorted(people))):
            if heard.isdisjoint(people):  # an alias has no say beside one of its members
                votes[people] = 1 if words[people][0] else -1
                heard |= people
        return votes

    def has_voted(self, user: str) -> frozenset[str]:
        """Their logins that have a vote on this message, if any."""
        own = self._person(user) if self._votes else frozenset()
        return own if any(not own.isdisjoint(people) for people in self._votes) else frozenset()

    def _of_others(self, users: Sequence[str]) -> Reason:
        own = self._person(users[0])
        others = {people: vote for people, vote in self._votes.items() if own.isdisjoint(people)}
        votes = sum(others.values())
        size = min(points.FIRST_VOTE + points.FURTHER_VOTE * (abs(votes) - 1), points.ALL_VOTES)
        lessons = (self._words[people][1] for people, vote in others.items() if vote * votes > 0)
        return Reason("REPORTED", float(np.sign(votes) * size), citing(_OTHERS, lessons))


def _against_domain(marks: Records, author: Author) -> Reason:
    own = marks[_is(marks["domain"], author.domain)]
    if not (len(own) and own["spam"].all()):
        return _NOTHING
    size = min(points.REPORTED_ADDRESS * len(set(own["vouched"].tolist())), points.REPORTED_DOMAIN)
    return Reason("REPORTED_DOMAIN", size, citing(_DOMAIN, own["lesson"].tolist()))


def _settled(mark: Records, same: bool, lead: float, threshold: float) -> Reason:
    """`lead` is how far the message is past the threshold without this lesson."""
    what = "like a lesson" if same else "from the sender of a lesson"
    text = citing(f"{what} in {'spam' if mark['spam'] else 'ham'}", [int(mark["lesson"])])
    if mark["spam"]:
        return Reason("LEARNED_SPAM", max(0.0, points.SETTLED - lead), text)
    credit = max(0.0, points.SETTLED + lead)
    if not same:
        credit = min(credit, points.RESCUED_AUTHOR + max(0.0, float(mark["score"]) - threshold))
    return Reason("LEARNED_HAM", -credit, text)
