"""The `[outgoing]` listener: the proxy for our own senders' mail, behind Postfix's queue."""

from functools import partial

from msgspec.structs import replace

from ...config.settings import Proxy
from ...mail.tagging import has_long_head, tagged_parts
from ...pacing import aside
from ..own_mail import departed, prepare
from ..signing import FIELD
from ..submitter import UNKNOWN, fields_in, submitter_of, take_login
from . import xforward
from .delivery import Transaction
from .lines import CRLF, with_crlf
from .proxy import ProxyServer
from .session import ProxySession
from .wire import Reply


class OutgoingServer(ProxyServer):
    first_to_meet_mail = False

    def next_hop(self) -> Proxy:
        config = self.config()
        if config.outgoing and config.outgoing.relay:
            return replace(config.proxy, relay=config.outgoing.relay, relay_protocol="smtp")
        return config.proxy

    def is_honeypot(self, recipient: str) -> bool:
        return False

    def _client(self) -> ProxySession:
        return OutgoingSession(self)


class OutgoingSession(ProxySession):
    async def _deliver(self, transaction: Transaction, message: bytes) -> Reply:
        server, config = self._server, self._server.config()
        envelope = xforward.envelope(self._client, transaction.sender, transaction.recipients)
        login, message = take_login(message, envelope.queue_id)  # XFORWARD does not tell it
        client = envelope.client_address
        if by_sendmail := not client and self._client.get(b"SOURCE") == b"LOCAL":
            client = "127.0.0.1"  # as a milter sees it
        fields = partial(fields_in, message)
        submitter = submitter_of(config.signing, login, client, fields, by_sendmail)
        if submitter.kind == "earlier" and not by_sendmail:  # Postfix has not named the login
            submitter = UNKNOWN
        departure = await prepare(server, message, envelope, submitter, size=len(message))
        if departure.deferral:
            return Reply(451, departure.deferral)
        parts: tuple[bytes | memoryview, ...] = (raw := departure.folded,)
        if verdict := departure.verdict:
            slow = has_long_head(raw)
            parts = await aside(slow, tagged_parts, raw, verdict, CRLF, config.actions)
        signed = [with_crlf(b"%s:%s\n" % (FIELD, value)) for value in departure.signatures]
        reply = await self._pass_on(transaction, *signed, *parts)
        if reply.positive:  # or it would be counted again with each try
            await departed(server, departure, envelope)
        return reply
