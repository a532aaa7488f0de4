"""From the model's reasons to a decision: forced actions go first, then lists, lessons and points.

Each step is worked out after those that it outranks, and takes as many points as it needs to
overrule them. So the reasons always add up to a score that agrees with the decision.
"""

import math
from collections.abc import Hashable
from functools import partial
from itertools import chain
from typing import NamedTuple

from ..config.settings import Action, Config, Protected
from ..mail.values import Reason, total_points
from ..model.lessons import Say, Taught
from ..model.near_duplicates import Wording
from ..model.points import GTUBE_SCORE, LISTED, TRUSTED
from .aliases import Aliases
from .bombs import Bombs
from .case import Case
from .correspondents import Correspondents
from .floors import with_floor
from .protected import Protection
from .recipients import Recipients, Thresholds, keys_of
from .rules import Findings, Forced, Rules
from .senders import Match, OwnLists, Ruling, SenderLists
from .users import Addressee, Audience, users_in

_FARTHEST = 2.0**20  # points, beyond any score
_FINEST = 1e-9


class Learned(NamedTuple):
    """What the store held at one moment."""

    taught: Taught | None = None
    correspondents: Correspondents = Correspondents()
    aliases: Aliases = Aliases()
    bombs: Bombs = Bombs()
    secret: bytes = b""
    lists: OwnLists = OwnLists()


class Outcome(NamedTuple):
    reasons: list[Reason]
    threshold: float
    action: Action | None = None
    banned: bool = False  # by a rule or a block list of the admin's

    @property
    def score(self) -> float:
        return total_points(self.reasons)

    @property
    def spam(self) -> bool:
        return self.score >= self.threshold


class Policy:
    """The settings, made ready for deciding."""

    def __init__(self, config: Config, thresholds: Thresholds, site_threshold: float) -> None:
        self.thresholds, self.site_threshold = thresholds, site_threshold
        self.recipients = Recipients(config)
        self.senders = SenderLists(config)
        self.rules = Rules(config.rules) if config.rules else None
        self.protection = Protection(config.protected) if config.protected != Protected() else None


def _overruling(name: str, text: str, spam: bool, gap: float) -> Reason:
    """`gap` is how far the score is under the threshold so far."""
    return Reason(name, max(gap, 0) + LISTED if spam else min(gap, 0) - LISTED, text)


def _gives_way(match: Match, addressee: Addressee, say: Say) -> bool:
    """Whether a user's lesson or a wave says otherwise, and the list is not as close to them.

    The block lists of the site and of a domain are the admin's bans, and never give way.
    """
    users = addressee.users
    if say.spam != match.allowed or not ((say.wave and say.spam) or say.owner in users):
        return False
    closer = Addressee(
        addressee.address, addressee.aliases[: None if say.wave else users.index(say.owner)]
    )
    if match.owner in keys_of(closer, of_domain=False):
        return False
    return match.allowed or "@" in match.owner


class Hearing:
    """Decides one message, for any number of audiences.

    Lessons count only if its `wording` is known. With `explain`, whatever matched and was passed
    over has a reason of no points.
    """

    def __init__(
        self, policy: Policy, learned: Learned, case: Case, wording: Wording | None, explain: bool
    ) -> None:
        self._policy, self._learned, self.case, self._explain = policy, learned, case, explain
        taught = learned.taught
        self._lessons = (
            taught.on(wording, case.author, learned.aliases.person) if taught and wording else None
        )

    def particulars(self, addressee: Addressee) -> Hashable:
        """All that `decide` asks about someone. People who share it get the same decision."""
        policy, users, sender = self._policy, addressee.users, self.case.sender
        written_to = partial(self._learned.correspondents.written_to, users)
        taught, members = self._learned.taught, self._learned.aliases.members(users[0])
        return (
            *policy.recipients.covering(addressee),
            policy.rules and policy.rules.naming(addressee),
            addressee if members or (taught and users[0] in taught.layers) else None,
            addressee.aliases,
            *self._learned.lists.matches(self.case, users[:1]),
            self._lessons and self._lessons.has_voted(users[0]),
            *self._credit(addressee),
            written_to(sender.address),
            self._learned.bombs.bury(users[0], self.case),
            policy.protection
            and tuple(map(written_to, (sender.reply_to.address, sender.mailing_list))),
        )

    def tipping_point(self, audience: Audience) -> float:
        """The highest threshold for the site under which it is spam for them.

        That is mostly its score. It is infinite if no threshold would change the verdict.
        """
        low, high = -_FARTHEST, _FARTHEST
        lowest, highest = self.decide(audience, low), self.decide(audience, high)
        if lowest.spam == highest.spam:
            return math.inf if lowest.spam else -math.inf
        if lowest.score == highest.score and highest.threshold - lowest.threshold == high - low:
            return lowest.score
        while low < (middle := (low + high) / 2) < high and high - low > _FINEST:
            low, high = (middle, high) if self.decide(audience, middle).spam else (low, middle)
        return low

    def decide(self, audience: Audience, site_threshold: float | None = None) -> Outcome:
        """Under the site's threshold that is in force, or under that one."""
        policy, case = self._policy, self.case
        site = policy.site_threshold if site_threshold is None else site_threshold
        threshold = policy.thresholds.of(audience, site)
        if case.is_notice:
            reason = Reason("OWN_NOTICE", -LISTED, "mailsift's own mail")
            return Outcome([reason], max(0, site), "accept")
        if threshold is None:
            points = min(0, site - LISTED)
            reason = Reason("NOT_FILTERED", points, "filter = false")
            return Outcome([reason], site, "accept")
        found = (
            policy.rules.apply(case.matched, audience) if policy.rules else Findings([], None, [])
        )
        forced, ruling = found.forced, Ruling(None, [])
        if case.is_test_spam:
            points = max(GTUBE_SCORE, threshold)
            reasons = [Reason("GTUBE", points, "the standard test string for spam filters")]
            # It is always spam, yet must not be a way round a refusal.
            forced = forced if forced and forced.action != "accept" else None
        else:
            ruling = policy.senders.rule(case, audience, self._learned.lists)
            reasons = self._with_standing(audience, ruling.match) + found.reasons
            reasons += self._protected(audience, threshold - total_points(reasons))
            lessons, ruling = self._taught(audience, ruling, total_points(reasons), threshold)
            reasons += lessons

        gap, match = threshold - total_points(reasons), ruling.match
        banned = (
            forced.action != "accept"
            if forced
            else bool(match and not (match.allowed or match.own))
        )
        if gap > 0 and not (forced or match) and self._is_buried(audience):
            forced = Forced("junk", "MAIL_BOMB", "a new sender, while this mailbox is being bombed")
        if forced:
            reasons.append(_overruling(forced.name, forced.text, forced.action != "accept", gap))
            if match:
                found.passed_over.append(f"{match}, but {forced.text}")
        elif match and match.effect != "trusted":
            name = "SENDER_ALLOWED" if match.allowed else "SENDER_BLOCKED"
            reasons.append(_overruling(name, str(match), not match.allowed, gap))
        reasons.sort(key=lambda reason: -abs(reason.points))

        notes = [(each.allowed, f"{each}, but {each.doubt}") for each in ruling.passed_over]
        if unheeded := next((note for note in notes if note[0] and not (match or forced)), None):
            notes.remove(unheeded)
            # Near the top, since the header, the log and the journal keep only the first reasons.
            reasons.insert(1, Reason("ALLOW_PASSED_OVER", 0.0, unheeded[1]))
        if self._explain:
            texts = (*found.passed_over, *(text for _, text in notes))
            reasons += [Reason("PASSED_OVER", 0.0, text) for text in texts]
        action = forced.action if forced else None
        if not (action or banned or case.is_test_spam) and gap <= 0 and self._has_taker(audience):
            action = "junk"
        refusable = action == "reject" or (not action and total_points(reasons) >= threshold)
        if refusable and (found.unsettled or (not forced and self._might_be_allowed(ruling))):
            # Not accepted either, since a forger can make some lookups fail.
            text = "DNS gave no answer, and with one a rule or a list might have let it through"
            reasons.insert(1, Reason("NOT_REFUSED", 0.0, text))
            action = "junk"
        return Outcome(reasons, threshold, action, banned)

    def _might_be_allowed(self, ruling: Ruling) -> bool:
        """Whether an entry names the sender, for whom SPF or DKIM might yet have vouched."""
        case = self.case
        if case.sender.vouched or not any(each.allowed for each in ruling.passed_over):
            return False
        return bool(case.evidence and case.evidence.unanswered() - {"dmarc"})

    def _has_taker(self, audience: Audience) -> bool:
        """Whether a member of an alias allows the sender, so that it must not be refused."""
        members = (self._learned.aliases.members(user) for user in users_in(audience))
        return any(each.allowed for each in self._learned.lists.matches(self.case, chain(*members)))

    def _is_buried(self, audience: Audience) -> bool:
        """By a mail bomb on each of them, unless they have rescued or written to its sender."""
        bombs, case = self._learned.bombs, self.case
        if not (audience and all(bombs.bury(each.users[0], case) for each in audience)):
            return False
        known = self._learned.correspondents.written_to(users_in(audience), case.sender.address)
        return not (known or any(self._say(each, 0, 0).spam is False for each in audience))

    def _credit(self, addressee: Addressee) -> list[Reason]:
        sender, correspondents = self.case.sender, self._learned.correspondents
        if not sender.vouched:
            return []
        return correspondents.reasons(addressee.users, sender.address, self.case.cited)

    def _with_standing(self, audience: Audience, match: Match | None) -> list[Reason]:
        """The model's reasons with the credit of a sender who is known, and then with the floor."""
        case, credits = self.case, [*map(self._credit, audience)]
        # One's friend is a stranger to the next.
        credit = [each for each in next(iter(credits), []) if all(each in own for own in credits)]
        if match and match.effect == "trusted":
            credit.append(Reason("SENDER_TRUSTED", TRUSTED, str(match)))
        stranger = not (case.client is None or credit or any(credits))
        return with_floor([*case.reasons, *credit], case.signs, stranger, self._explain)

    def _protected(self, audience: Audience, gap: float) -> list[Reason]:
        if not self._policy.protection:
            return []
        written_to = partial(self._learned.correspondents.written_to, users_in(audience))
        return self._policy.protection.reasons(self.case, written_to, gap)

    def _taught(
        self, audience: Audience, ruling: Ruling, score: float, threshold: float
    ) -> tuple[list[Reason], Ruling]:
        """One copy gets the mildest say of its people's lessons. A list may give way to them."""
        if not self._lessons:
            return [], ruling
        says = {each: self._say(each, score, threshold) for each in audience or [Addressee("")]}
        match = ruling.match
        if match and all(_gives_way(match, *each) for each in says.items()):
            doubt = f"such mail has been {'reported' if match.allowed else 'rescued'}"
            ruling = Ruling(None, [match._replace(doubt=doubt), *ruling.passed_over])
        return min((say.reasons for say in says.values()), key=total_points), ruling

    def _say(self, addressee: Addressee, score: float, threshold: float) -> Say:
        """Before an alias is expanded, a rescue by any of its members counts for the one copy."""
        if not self._lessons:
            return Say([])
        users = addressee.users
        # Three who tire of a newsletter must not take it from someone who writes to its sender.
        sender = self.case.sender
        reader = sender.bulk and self._learned.correspondents.written_to(users, sender.address)
        own = self._lessons.say(users, score, threshold, waves=not reader)
        members = self._learned.aliases.members(users[0])
        if members and score + total_points(own.reasons) >= threshold:
            theirs = (
                self._lessons.say((each, *users), score, threshold) for each in sorted(members)
            )
            return next((say for say in theirs if say.spam is False), own)
        return own
