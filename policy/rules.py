"""The admin's own rules: where all of a rule's conditions hold, it adds points or forces an action.

Patterns run on RE2, whose time is linear in the text whatever the pattern, so none can stall us.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

from msgspec.structs import replace

from ..config.rules import BOUNCE, LISTED, RESULTS, is_pattern
from ..config.settings import Action, Conditions, Rule, compile_pattern
from ..mail.values import Reason
from .entries import Entries
from .places import UNSEEN, Places
from .users import Addressee, Audience

_SLOW = ("attachment", "text", "link")  # asked last, so that a quicker condition may spare them


class Forced(NamedTuple):
    action: Action
    name: str  # of its reason
    text: str


class Findings(NamedTuple):
    reasons: list[Reason]  # of the rules with points
    forced: Forced | None
    passed_over: list[str]  # why a rule whose `when` held did not count
    unsettled: bool = False  # an answer from DNS might have spared it a refusal


class _Condition:
    """Holds if any of its values matches anything that stands in its place."""

    def __init__(self, place: str, values: Sequence[str]) -> None:
        self.place = place
        self._entries = Entries(values if place in LISTED or place in RESULTS else ())
        if place in LISTED:
            values = [value[1:-1] for value in values if is_pattern(value)]
        self._patterns = [] if place in RESULTS else [compile_pattern(value) for value in values]

    def matches(self, text: str) -> bool:
        if self.place == "client":
            return bool(self._entries.holding(text))
        if self._entries.naming(text or BOUNCE):
            return True
        return any(pattern.search(text.encode(errors="replace")) for pattern in self._patterns)


class _Conditions:
    """A rule's `when` or `unless`. What it asks of the message is settled once for everyone."""

    def __init__(self, conditions: Conditions) -> None:
        values = {place: [v] if isinstance(v, str) else [*v] for place, v in conditions.items()}
        wanted = values.pop("recipient", None)
        self.recipient = None if wanted is None else _Condition("recipient", wanted)
        places = sorted(values, key=lambda place: place in _SLOW)
        self.of_message = [_Condition(place, values[place]) for place in places]
        self.checksum = crc32(ascii(sorted(values.items())).encode())
        self.checksum_if_open = crc32(b"unanswered", self.checksum)

    def match(self, places: Places) -> bool:
        return all(any(map(each.matches, places.at(each.place))) for each in self.of_message)

    def is_open(self, places: Places) -> bool:
        """Whether all holds but for what DNS did not answer."""
        answered = [each for each in self.of_message if not places.is_unanswered(each.place)]
        return len(answered) < len(self.of_message) and all(
            any(map(each.matches, places.at(each.place))) for each in answered
        )

    def name(self, addressee: Addressee) -> bool:
        if self.recipient is None:
            return True
        names = {*addressee.names, *addressee.users} - {""}
        return any(map(self.recipient.matches, names))

    def hold(self, matched: frozenset[int], addressee: Addressee) -> bool:
        return (self.checksum in matched or not self.of_message) and self.name(addressee)

    def might_hold(self, matched: frozenset[int], addressee: Addressee) -> bool:
        return self.checksum_if_open in matched and self.name(addressee)


def _reason_name(rule: Rule) -> str:
    return f"RULE_{rule.name.upper()}"


def _with_doubts(rules: Sequence[Rule]) -> Iterator[Rule]:
    """The rules, and for each ban on files one that junks the mail that it cannot look into.

    Those come after every ban that may really match, but before the next rule that accepts.
    """
    doubts: list[Rule] = []
    for rule in rules:
        short: Conditions = {rule.where.lower(): rule.pattern} if rule.pattern else {}
        when = short | rule.when
        if rule.action == "accept":
            yield from doubts
            doubts.clear()
        elif rule.action and "attachment" in when:
            others = {place: values for place, values in when.items() if place != "attachment"}
            doubts.append(replace(rule, action="junk", when=others | {UNSEEN: "."}))
        yield replace(rule, when=when)
    yield from doubts


class Rules:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = [
            (rule, _Conditions(rule.when), _Conditions(rule.unless)) for rule in _with_doubts(rules)
        ]
        every = [each for _, *both in self._rules for each in both]
        self.places = frozenset(one.place for each in every for one in each.of_message)
        self._by_recipient = [each for each in every if each.recipient]

    def match(self, places: Places) -> frozenset[int]:
        """The checksums of the conditions that the message meets, whoever gets it.

        Conditions that might spare it, and that DNS has left open, have a checksum for that.
        """
        matched = set()
        for rule, when, unless in self._rules:
            if when.match(places):
                matched.add(when.checksum)
                if unless.match(places):
                    matched.add(unless.checksum)
                elif rule.action == "reject" and unless.is_open(places):
                    matched.add(unless.checksum_if_open)
            elif rule.action == "accept" and when.is_open(places):
                matched.add(when.checksum_if_open)
        return frozenset(matched)

    def naming(self, addressee: Addressee) -> tuple[bool, ...]:
        """Which conditions on the recipient they meet."""
        return tuple(each.name(addressee) for each in self._by_recipient)

    def apply(self, matched: frozenset[int], audience: Audience) -> Findings:
        """One copy serves all recipients, so a rule must hold for all of them to count in full."""
        users = set(audience) or {Addressee("")}
        reasons, passed_over, unsettled = [], [], False
        first: dict[Addressee, Rule] = {}  # the rule that forces an action, for each user
        for rule, when, unless in self._rules:
            if rule.action in ("accept", "reject"):
                sparing = when if rule.action == "accept" else unless
                unsettled |= any(sparing.might_hold(matched, user) for user in users - first.keys())
            if not (met := [user for user in users if when.hold(matched, user)]):
                continue
            held = [user for user in met if not (rule.unless and unless.hold(matched, user))]
            why = ""
            if not held:
                why = "its `unless` holds"
            elif rule.action and all(user in first for user in held):
                why = f"the rule {first[held[0]].name} comes first"
            elif len(held) < len(users) and rule.action in (None, "accept"):
                why = "not for every recipient"
            if why and UNSEEN not in rule.when:
                passed_over.append(f"the rule {rule.name} matches, but {why}")
            if rule.action:
                first = dict.fromkeys(held, rule) | first
            elif not why:
                text = f"the local rule {rule.name} matches"
                reasons.append(Reason(_reason_name(rule), rule.points or 0.0, text))
        forced = _for_all([first.get(user) for user in sorted(users)])
        return Findings(reasons, forced, passed_over, unsettled)


def _for_all(rules: list[Rule | None]) -> Forced | None:
    """Where recipients differ, junk keeps the mail out of the inbox and loses it for nobody."""
    agreed = len({rule and rule.action for rule in rules}) == 1
    for rule in rules:
        if rule and rule.action and (agreed or rule.action != "accept"):
            text = f"the local rule {rule.name} forces {rule.action}"
            if UNSEEN in rule.when:
                text = (
                    f"the local rule {rule.name} cannot see the names of all files, so it is junk"
                )
            if agreed:
                return Forced(rule.action, _reason_name(rule), text)
            return Forced("junk", _reason_name(rule), f"{text} for some recipients, so it is junk")
    return None
