"""What becomes of a message at the proxy or the milter, given its verdict and its recipients.

The decision is made here, and each protocol only carries it out. Mail for honeypots alone is
discarded once its copy is kept, and deferred until then. A real recipient gets the verdict that
they would have had alone, and never waits for a honeypot's copy to be kept on a later try.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ..mail.values import Envelope, Fate, Verdict
from .entrance import Entrance
from .smtp.mailboxes import are_mailboxes

# It does not say "honeypot", since the sender may get to read it.
NOT_KEPT_REPLY = b"451 4.3.0 mailsift cannot write to its store, try again later"
OVERLOADED_REPLY = b"451 4.3.2 mailsift is too busy to scan this message, try again later"
REJECT_REPLY = b"550 5.7.1 This message was refused as spam"
SPAM_LIMIT_REPLY = b"451 4.7.1 This account has sent too much spam, try again later"


class Action(Enum):
    DELIVER = auto()
    REJECT = auto()
    DISCARD = auto()
    DEFER = auto()  # for the honeypots' copy
    DEFER_FOR_LOAD = auto()


_FATES = {
    Action.REJECT: Fate("refused"),
    Action.DISCARD: Fate("caught"),
    Action.DEFER: Fate("deferred"),
    Action.DEFER_FOR_LOAD: Fate("deferred"),
}


@dataclass
class Decision:
    action: Action
    verdict: Verdict
    _raw: bytes
    _judged: Envelope
    _to_honeypots: Envelope
    _entrance: Entrance
    _kept: bool | None = None

    async def keep_copy(self) -> bool:
        """Store the honeypots' copy, trying once only. False if they are left without one."""
        feedback = self._entrance.feedback
        if not (feedback and self._to_honeypots.recipients):
            return True
        if self._kept is None:
            self._kept = await feedback.trap(self._raw, self._to_honeypots, self.verdict)
        return self._kept

    @property
    def fate(self) -> Fate:
        """What becomes of the message if the action is carried out."""
        tagged = self.verdict.spam and not self._entrance.config().actions.shadow
        return _FATES.get(self.action, Fate("tagged" if tagged else "passed"))

    def settle(self, fate: Fate) -> None:
        self._entrance.settled(self._judged, self.verdict, fate)


async def decide(
    entrance: Entrance,
    raw: bytes,
    envelope: Envelope,
    honeypots: Sequence[str],
    *,
    honeypots_go_on: bool,
    all_recipients_known: bool = True,
    may_reject: Callable[[], bool] = lambda: True,
) -> Decision:
    """Judge a message whose `envelope` names its real recipients, if it has any.

    `honeypots_go_on` if they get the message too, as in shadow mode. `may_reject` is asked only
    about a message that the settings would reject. After DELIVER or REJECT, the caller calls
    `keep_copy`, unless the message is deferred after all and will come again. It always calls
    `settle`.
    """
    to_honeypots = envelope._replace(recipients=tuple(honeypots))
    judged = envelope if envelope.recipients else to_honeypots
    verdict = await entrance.judge(raw, judged)
    decision = Decision(Action.DELIVER, verdict, raw, judged, to_honeypots, entrance)
    only_copy = bool(honeypots) and not (envelope.recipients or honeypots_go_on)
    if entrance.defers(verdict):
        decision.action = Action.DEFER_FOR_LOAD
    elif only_copy and not await decision.keep_copy():
        decision.action = Action.DEFER
    elif only_copy and all_recipients_known:
        decision.action = Action.DISCARD
    elif (
        all_recipients_known
        and entrance.refusal.by_all(verdict, envelope.recipients)
        and may_reject()
        and await _refused_behind_aliases(entrance, verdict, envelope.recipients)
    ):
        decision.action = Action.REJECT
    return decision


async def _refused_behind_aliases(
    entrance: Entrance, verdict: Verdict, recipients: Sequence[str]
) -> bool:
    """With a delivery stage, an alias may lead to a mailbox that wants the message."""
    delivery = entrance.config().delivery
    if not (delivery and recipients) or entrance.refusal.by_anyone(verdict):
        return True
    return await are_mailboxes(delivery, recipients)
