"""The delivery stage: LMTP in front of Dovecot, where each user gets their own verdict.

Aliases are resolved by now. Each recipient's copy goes on in a transaction of its own, so one
mailbox's failure is no other's. A message that its `scan` gives no copies goes on as it came.
Nothing is refused as spam here, since the mail is queued.
"""

import logging

from ...config.settings import Delivery, Proxy
from ...mail.tagging import has_long_head, tagged_parts
from ...mail.values import Copy, Fate, Verdict
from ...pacing import aside
from . import xforward
from .delivery import NEXT_HOP_FAILED, OVERLOADED, Transaction, fate_after
from .lines import CRLF
from .proxy import ProxyServer
from .relay import Opening, RelayError
from .session import ProxySession
from .wire import Reply

log = logging.getLogger(__name__)

# Users' own rules see spam, whose sender may be forged. Dovecot's `vacation` heeds this field.
NO_ABSENCE_NOTICE = b"X-Auto-Response-Suppress: All\r\n"

Parts = tuple[bytes | memoryview, ...]


class DeliveryServer(ProxyServer):
    first_to_meet_mail = False
    _relay = Delivery().relay

    def next_hop(self) -> Proxy:
        config = self.config()
        # A reload may drop the table, but the listener stays until a restart.
        if config.delivery:
            self._relay = config.delivery.relay
        return Proxy(relay=self._relay, relay_protocol="lmtp", timeout=config.proxy.timeout)

    def is_honeypot(self, recipient: str) -> bool:
        return False

    def _client(self) -> ProxySession:
        return DeliverySession(self)


class DeliverySession(ProxySession):
    async def _deliver(self, transaction: Transaction, message: bytes) -> Reply:
        envelope = xforward.envelope(self._client, transaction.sender, transaction.recipients)
        verdict = await self._server.judge(message, envelope)
        if self._server.defers(verdict):
            return OVERLOADED
        commands, queue_id = transaction.rcpt_commands, envelope.queue_id or ""
        if len(commands) > 1:
            transaction.relay.close()  # it has served to check the recipients
        parts: Parts = (message,)
        last = None
        for number, copy in enumerate(verdict.copies or [None] * len(commands)):
            if copy and copy.verdict is not last:
                parts = await self._tagged(message, last := copy.verdict)
            if len(commands) == 1:
                reply = await self._pass_on(transaction, *parts)
            else:
                reply = await self._deliver_alone(transaction, number, parts)
            if copy:
                self._note(queue_id, copy, reply)
            if reply.code == 421 or number == len(commands) - 1:
                break
            transaction.owed.popleft()
            # At once: a client that gives up on a slow mailbox must know who has the message.
            await self.push_now(reply.text)
        return reply

    async def _tagged(self, message: bytes, verdict: Verdict) -> Parts:
        actions = self._server.config().actions
        parts = await aside(has_long_head(message), tagged_parts, message, verdict, CRLF, actions)
        return (NO_ABSENCE_NOTICE, *parts) if verdict.spam and not actions.shadow else parts

    async def _deliver_alone(self, shared: Transaction, number: int, parts: Parts) -> Reply:
        relays, next_hop = self._server.relays, self._server.next_hop()
        try:
            relay, reply = await relays.begin(next_hop, Opening(shared.mail_command, self._client))
            if not reply.positive:
                return reply
            # As the session's own, it is closed if the client leaves.
            own = Transaction(relay, shared.sender, recipients=[shared.recipients[number]])
            self._transaction = own
            if (reply := await relay.command(shared.rcpt_commands[number])).positive:
                reply = await self._pass_on(own, *parts)
            return reply
        except RelayError as error:
            log.warning("mail deferred: next hop %s: %s", next_hop.relay, error)
            return Reply(451, NEXT_HOP_FAILED)
        finally:
            if self._transaction:
                self._transaction.relay.close()
            self._transaction = shared

    def _note(self, queue_id: str, copy: Copy, reply: Reply) -> None:
        tagged = copy.verdict.spam and not self._server.config().actions.shadow
        if self._server.counters:
            fate = fate_after(Fate("tagged" if tagged else "passed"), [reply])
            self._server.counters.delivered(queue_id, copy, fate)
