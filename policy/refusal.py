"""Whether a judged message may be refused. One reply serves all recipients, so all must agree.

Mail that is not refused keeps its verdict, and so goes to Junk.
"""

from collections.abc import Sequence
from functools import cached_property

from ..config.settings import Config
from ..mail.addresses import mailbox_of
from ..mail.values import Verdict
from .case import unpacked_case
from .recipients import Recipients
from .senders import SenderLists
from .users import Addressee

# Those whom we refuse by mistake must be able to say so (RFC 5321, section 4.5.1; RFC 2142).
_ALWAYS_OPEN = ("postmaster", "abuse")


class Refusal:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._recipients = Recipients(config)

    @cached_property
    def _lists(self) -> SenderLists:
        return SenderLists(self.config)

    def by_all(self, verdict: Verdict, recipients: Sequence[str]) -> bool:
        """Only spam is refused, however low `reject` is set. Unscanned mail is never spam."""
        if self.config.actions.shadow or verdict.action in ("accept", "junk"):
            return False
        if not (verdict.spam or verdict.action):
            return False
        return all(self._by(verdict, recipient) for recipient in recipients or [""])

    def by_anyone(self, verdict: Verdict) -> bool:
        """Whether every mailbox of the site would refuse it, wherever an alias may lead."""
        tables = self.config.recipients
        site_cost = self.config.decision.false_positive_cost
        milder = verdict.action is None and any(
            (own.threshold is not None and own.threshold > verdict.score)
            or (own.false_positive_cost or 0) > site_cost
            for own in tables.values()
        )
        excepted = any(
            "recipient" in (rule.when if rule.action == "accept" else rule.unless)
            for rule in self.config.rules
            if rule.action
        )
        case = unpacked_case(verdict.case) if verdict.case and not verdict.action else None
        wanted = case and not case.is_test_spam and self._lists.wanted_by_someone(case)
        return not (milder or excepted or wanted) and self.by_all(
            verdict, ["", *self._recipients.names]
        )

    def _by(self, verdict: Verdict, recipient: str) -> bool:
        addressee = Addressee(recipient.lower())
        if self._recipients.setting(addressee, "filter") is False:
            return False
        open_to_all = mailbox_of(recipient).partition("@")[0] in _ALWAYS_OPEN
        limit = self._recipients.setting(addressee, "reject", of_domain=not open_to_all)
        if limit is False or (limit is None and open_to_all):
            return False
        if limit is True or verdict.action == "reject":
            return True
        if limit is None:
            limit = self.config.actions.reject
        return limit is not None and verdict.score >= limit
