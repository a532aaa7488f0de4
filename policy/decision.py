"""From the model's reasons to a decision: forced actions go first, then lists, lessons and points.

Each step is worked out after those that it outranks, and takes as many points as it needs to
overrule them. So the reasons always add up to a score that agrees with the decision.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from ..config.settings import Action, Config, Protected, Senders
from ..features.groups import Slots
from ..mail.values import Reason, total_points
from ..model.authors import author_of
from ..model.lessons import Taught
from ..model.points import GTUBE_SCORE, LISTED
from .case import Case
from .correspondents import Correspondents
from .floors import with_floor
from .protected import Protection
from .recipients import Thresholds
from .rules import Findings, Rules
from .senders import Ruling, SenderLists
from .users import user_of


class Learned(NamedTuple):
    """What the store held at one moment."""

    taught: Taught | None = None
    correspondents: Correspondents | None = None


class Scored(NamedTuple):
    """What the model made of a message."""

    reasons: list[Reason]
    vector: Slots
    signals: Mapping[str, str]


class Outcome(NamedTuple):
    reasons: list[Reason]
    threshold: float
    action: Action | None = None


def _overruling(name: str, text: str, spam: bool, gap: float) -> Reason:
    """`gap` is how far the score is under the threshold so far."""
    return Reason(name, max(gap, 0) + LISTED if spam else min(gap, 0) - LISTED, text)


def _with_standing(
    case: Case, scored: Scored, correspondents: Correspondents | None, explain: bool
) -> list[Reason]:
    """The model's reasons with a correspondent's credit, and then with the floor."""
    reading = case.reading
    credit, sender, known = [], reading.sender, reading.route.relay is None
    if correspondents and sender.vouched:
        credit = correspondents.reasons(reading, case.envelope.recipients)
        known = known or bool(credit) or correspondents.written_to(case.users, sender.address)
    return with_floor(scored.reasons + credit, scored.signals, not known, explain)


class Policy:
    def __init__(self, config: Config, thresholds: Thresholds, site_threshold: float) -> None:
        self._thresholds, self._site_threshold = thresholds, site_threshold
        listed = config.recipients or config.senders != Senders()
        self._senders = SenderLists(config) if listed else None
        self._rules = Rules(config.rules) if config.rules else None
        self._protection = Protection(config.protected) if config.protected != Protected() else None
        self.reads_links = bool(self._rules and self._rules.read_links)

    def decide(self, case: Case, scored: Scored, learned: Learned, explain: bool) -> Outcome:
        """With `explain`, whatever matched and was passed over has a reason of no points."""
        threshold = self._thresholds.of(case.users)
        if threshold is None:
            points = min(0, self._site_threshold - LISTED)
            reason = Reason("NOT_FILTERED", points, "filter = false")
            return Outcome([reason], self._site_threshold, "accept")
        found = self._rules.apply(case) if self._rules else Findings([], None, [])
        forced, ruling = found.forced, Ruling(None, [])
        if case.reading.is_test_spam:
            points = max(GTUBE_SCORE, threshold)
            reasons = [Reason("GTUBE", points, "the standard test string for spam filters")]
            # It is always spam, yet must not be a way round a refusal.
            forced = forced if forced and forced.action != "accept" else None
        else:
            reasons = _with_standing(case, scored, learned.correspondents, explain) + found.reasons
            reasons += self._personal(case, scored.vector, learned, reasons, threshold)
            ruling = self._senders.rule(case) if self._senders else ruling

        gap, match = threshold - total_points(reasons), ruling.match
        if forced:
            reasons.append(_overruling(forced.name, forced.text, forced.action != "accept", gap))
            if match:
                found.passed_over.append(f"{match}, but {forced.text}")
        elif match:
            name = "SENDER_ALLOWED" if match.allowed else "SENDER_BLOCKED"
            reasons.append(_overruling(name, str(match), not match.allowed, gap))
        reasons.sort(key=lambda reason: -abs(reason.points))

        notes = [(each.allowed, f"{each}, but {each.doubt}") for each in ruling.passed_over]
        if unheeded := next((note for note in notes if note[0] and not (match or forced)), None):
            notes.remove(unheeded)
            # Near the top, since the header, the log and the journal keep only the first reasons.
            reasons.insert(1, Reason("ALLOW_PASSED_OVER", 0.0, unheeded[1]))
        if explain:
            texts = (*found.passed_over, *(text for _, text in notes))
            reasons += [Reason("PASSED_OVER", 0.0, text) for text in texts]
        return Outcome(reasons, threshold, forced.action if forced else None)

    def _personal(
        self, case: Case, vector: Slots, learned: Learned, others: list[Reason], threshold: float
    ) -> list[Reason]:
        """Protected names, and then lessons, which those may not outvote."""
        reading, (taught, correspondents), reasons = case.reading, learned, []
        if self._protection:
            known = partial((correspondents or Correspondents()).written_to, case.users)
            reasons += self._protection.reasons(reading, known, threshold - total_points(others))
        if taught:
            author, user = author_of(reading), user_of(case.envelope.recipients, reading.message)
            so_far = total_points(others + reasons)
            reasons += taught.reasons(vector, author, user, so_far, threshold)
        return reasons
