"""The proxy from DATA on: the message is read, judged and passed on, and all get their reply."""

import logging
import re
from collections import deque
from dataclasses import dataclass, field

from ...mail.route import as_queued
from ...mail.tagging import has_long_head, tagged_parts
from ...mail.values import Envelope, Fate
from ...pacing import aside
from ..actions import NOT_KEPT_REPLY, OVERLOADED_REPLY, REJECT_REPLY, Action, Decision, decide
from . import xforward
from .connection import NO_MEMORY, Connection
from .lines import CRLF
from .relay import Relay, RelayError
from .relaying import RelayingEntrance
from .wire import Reply

log = logging.getLogger(__name__)

OK = b"250 2.0.0 Ok"
NEXT_HOP_FAILED = b"451 4.4.1 mailsift cannot reach the next hop, try again later"
ACCEPTED = Reply(250, OK)
REJECTED = Reply(int(REJECT_REPLY[:3]), REJECT_REPLY)
NOT_KEPT = Reply(451, NOT_KEPT_REPLY)
TOO_BIG = b"552 5.3.4 Message exceeds mailsift's limits.message_size of %d bytes"
OVERLOADED = Reply(451, OVERLOADED_REPLY)
_OWN_REPLIES = {
    Action.REJECT: REJECTED,
    Action.DISCARD: ACCEPTED,
    Action.DEFER: NOT_KEPT,
    Action.DEFER_FOR_LOAD: OVERLOADED,
}
# As Postfix, Exim and Sendmail name a message that they have taken.
_QUEUE_ID = re.compile(rb"(?:queued as | id=| (?=\w+ Message accepted))([\w-]{1,64})")


@dataclass
class Transaction:
    """A message on its way, from the next hop's yes to MAIL until the final dot."""

    relay: Relay
    sender: str
    mail_command: bytes = b""
    rcpt_commands: list[bytes] = field(default_factory=list)  # one for each of `recipients`
    recipients: list[str] = field(default_factory=list)  # that the next hop has accepted
    real: list[str] = field(default_factory=list)
    honeypots: list[str] = field(default_factory=list)  # among `recipients` only in shadow mode
    # The replies to the message that the client has yet to get: whether each is ours to give.
    owed: deque[bool] = field(default_factory=deque)
    for_honeypots: Reply | None = None  # their own reply to the message, once it is known
    answers: list[Reply] = field(default_factory=list)  # the next hop's, to the message
    broken: bool = False  # the next hop is gone: the rest of it is deferred


class Carrier(Connection):
    """The half of a session that carries messages."""

    _transaction: Transaction | None = None

    def __init__(self, server: RelayingEntrance) -> None:
        super().__init__(server)
        self._server = server
        self._lmtp = False
        self._client: xforward.Attributes = {}

    @property
    def in_transaction(self) -> bool:
        return self._transaction is not None

    async def handle_exception(self, error: Exception) -> str:
        if self._transaction:
            self._transaction.broken = True
            self._transaction.relay.close()
        if not isinstance(error, RelayError):
            return await super().handle_exception(error)
        log.warning("mail deferred: next hop %s: %s", self._server.next_hop().relay, error)
        return NEXT_HOP_FAILED.decode()

    async def _carry_message(self, transaction: Transaction) -> None:
        limit = self._server.config().limits.message_size
        message = await self.read_message(limit)
        if message is not None:
            reply = await self._deliver(transaction, message)
            self._server.budget.served(self)
        elif self._parser.too_big:
            reply = self._too_big(limit, transaction.sender, transaction.real)
        else:
            reply = Reply(452, b"452 " + NO_MEMORY)
        await self._answer_rest(transaction, reply)

    def _too_big(self, limit: int, sender: str, recipients: list[str]) -> Reply:
        self._server.refused_for_size(xforward.envelope(self._client, sender, recipients))
        return Reply(552, TOO_BIG % limit)

    async def _deliver(self, transaction: Transaction, message: bytes) -> Reply:
        """Do what is due with the message, and return the reply for those who still wait."""
        envelope = xforward.envelope(self._client, transaction.sender, transaction.real)
        decision = await decide(
            self._server,
            message,
            envelope,
            transaction.honeypots,
            honeypots_go_on=bool(transaction.recipients),
            may_reject=lambda: self._may_reject(envelope),
        )
        fate = Fate("deferred")  # if either side breaks off
        try:
            reply = await self._carry_out(transaction, decision, message)
            fate = fate_after(decision.fate, transaction.answers)
        finally:
            decision.settle(fate)
        return reply

    async def _carry_out(
        self, transaction: Transaction, decision: Decision, message: bytes
    ) -> Reply:
        actions = self._server.config().actions
        if self._lmtp:  # a honeypot has a reply of its own, whatever becomes of the others
            transaction.for_honeypots = ACCEPTED if await decision.keep_copy() else NOT_KEPT
        if decision.action is Action.DELIVER:
            if self._server.config().proxy.before_queue:
                message = as_queued(message)  # what Postfix will make the body keeps every line
            slow = has_long_head(message)
            parts = await aside(slow, tagged_parts, message, decision.verdict, CRLF, actions)
            reply = await self._pass_on(transaction, *parts)
        else:  # unless it is sent DATA, the next hop forgets the transaction when we leave
            reply = _OWN_REPLIES[decision.action]
        # Deferred mail will come again. Delivered mail is not lost if this copy fails.
        if reply.code // 100 != 4:
            await decision.keep_copy()
        return reply

    async def _pass_on(self, transaction: Transaction, *parts: bytes | memoryview) -> Reply:
        refusal = await transaction.relay.data(parts, len(transaction.recipients))
        reply = refusal or await self._outcomes(transaction)
        _note_answer(transaction, reply)
        return reply

    def _may_reject(self, envelope: Envelope) -> bool:
        """Once mail is queued, a refusal becomes a bounce to a sender who may be forged."""
        if not self._server.config().proxy.before_queue:
            return False
        if self._lmtp or envelope.queue_id:
            log.warning("tagged, not rejected: proxy.before_queue is set, but the mail is queued")
            return False
        return True

    async def _outcomes(self, transaction: Transaction) -> Reply:
        """Pass on an LMTP next hop's replies up to its last, and return the one that is left."""
        relay = transaction.relay
        reply = await relay.outcome()
        for _ in range(len(transaction.recipients) - 1 if relay.lmtp else 0):
            if reply.code == 421:
                break
            _note_answer(transaction, reply)
            while transaction.owed.popleft():
                await self.push((transaction.for_honeypots or NOT_KEPT).text)
            # At once: a client that gives up on a slow mailbox must know who has the message.
            await self.push_now(reply.text)
            reply = await relay.outcome()
        if reply.positive:
            self._transaction = None
            self._server.relays.release(relay)
        return reply

    async def _answer_rest(self, transaction: Transaction, reply: Reply) -> None:
        """Give this reply to all who still wait for one."""
        own = reply if reply.code == 421 else transaction.for_honeypots or reply
        *others, last = (own if ours else reply for ours in transaction.owed)
        for other in others:
            await self.push(other.text)
        await self._pass_back(last)

    async def _pass_back(self, reply: Reply) -> None:
        if reply.code == 421:  # promises that the connection closes (RFC 5321, section 3.8)
            self.hang_up(reply.text)
        else:
            await self.push(reply.text)

    def _reset(self) -> None:
        if self._transaction:
            self._transaction.relay.close()
        self._transaction, self._client, self._kept = None, {}, 0


def fate_after(meant: Fate, answers: list[Reply]) -> Fate:
    """A message that is deferred for any of its recipients will come again."""
    if any(answer.code // 100 == 4 for answer in answers):
        return Fate("deferred")
    if answers and not any(answer.positive for answer in answers):
        return Fate("bounced")
    named = _QUEUE_ID.search(answers[-1].text) if answers else None
    return meant._replace(next_queue_id=named[1].decode()) if named else meant


def _note_answer(transaction: Transaction, reply: Reply) -> None:
    transaction.answers.append(reply)
    if not reply.positive:
        log.warning("next hop refused mail from %r: %r", transaction.sender, reply.text[:200])
