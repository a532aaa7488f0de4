"""The delivery stage: LMTP in front of Dovecot, where each user gets their own verdict.

Aliases are resolved by now. Each recipient's copy goes on in a transaction of its own, so one
mailbox's failure is no other's. A message that its `scan` gives no score goes on as it came.
Nothing is refused as spam here, since the mail is queued.
"""

import logging

from ...config.settings import Delivery, Proxy
from ...mail.tagging import has_long_head, tagged_parts
from ...pacing import aside
from . import xforward
from .delivery import NEXT_HOP_FAILED, OVERLOADED, Transaction
from .lines import CRLF
from .proxy import ProxyServer
from .relay import Opening, RelayError
from .session import ProxySession
from .wire import Reply

log = logging.getLogger(__name__)


class DeliveryServer(ProxyServer):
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
        *others, last = zip(transaction.recipients, transaction.rcpt_commands, strict=True)
        if not others:
            return await self._pass_copy(transaction, message)
        transaction.relay.close()  # it has served to check the recipients
        for recipient, command in others:
            reply = await self._deliver_alone(transaction, recipient, command, message)
            if reply.code == 421:
                return reply
            transaction.owed.popleft()
            # At once: a client that gives up on a slow mailbox must know who has the message.
            await self.push_now(reply.text)
        return await self._deliver_alone(transaction, *last, message)

    async def _deliver_alone(
        self, shared: Transaction, recipient: str, command: bytes, message: bytes
    ) -> Reply:
        relays, next_hop = self._server.relays, self._server.next_hop()
        try:
            relay, reply = await relays.begin(next_hop, Opening(shared.mail_command, self._client))
            if not reply.positive:
                return reply
            # As the session's own, it is closed if the client leaves.
            self._transaction = own = Transaction(relay, shared.sender, recipients=[recipient])
            if (reply := await relay.command(command)).positive:
                reply = await self._pass_copy(own, message)
            return reply
        except RelayError as error:
            log.warning("mail deferred: next hop %s: %s", next_hop.relay, error)
            return Reply(451, NEXT_HOP_FAILED)
        finally:
            if self._transaction:
                self._transaction.relay.close()
            self._transaction = shared

    async def _pass_copy(self, own: Transaction, message: bytes) -> Reply:
        envelope = xforward.envelope(self._client, own.sender, own.recipients)
        verdict = await self._server.judge(message, envelope)
        if self._server.defers(verdict):
            return OVERLOADED
        if verdict.unscanned:
            return await self._pass_on(own, message)
        actions = self._server.config().actions
        parts = await aside(has_long_head(message), tagged_parts, message, verdict, CRLF, actions)
        return await self._pass_on(own, *parts)
