"""The SMTP and LMTP proxy: Postfix's content_filter or smtpd_proxy_filter, or Dovecot's front.

MAIL and RCPT go to the next hop verbatim, and its replies come back. The message is scanned,
tagged and passed on while the client waits, so 250 always means that the next hop has it. There
is no queue. Trouble with the next hop is 451, and a failed scan lets the message through.

Either side may speak either protocol. A client that said LHLO gets one reply to its message for
each accepted recipient, whatever happens (RFC 2033, section 4.2).

Honeypots are accepted here, and the next hop never hears of them. Outgoing mail has a server of
its own, which scans nothing and changes nothing.
"""

import asyncio
import logging
import socket
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from ..config import Config, Proxy
from ..mail.values import Envelope, Feedback, Scan
from . import xforward
from .actions import REJECT_REPLY, rejects
from .connection import SHUTTING_DOWN, Connection
from .entrance import Entrance
from .headers import tag
from .relay import HOSTNAME, Relay, RelayError, RelayPool
from .smtp import CRLF, Reply, parse_path

log = logging.getLogger(__name__)

STOP_SECONDS = 30.0  # at shutdown, how long a client may take to finish sending its message
MAX_RECIPIENTS = 10_000
# We only carry these through, so we offer them if the next hop does.
CARRIED = (b"8BITMIME", b"SMTPUTF8", b"DSN", b"ENHANCEDSTATUSCODES")

OK = b"250 2.0.0 Ok"
NEED_MAIL = b"503 5.5.1 Send MAIL first"
IN_TRANSACTION = b"503 5.5.1 A mail transaction is in progress"
NEXT_HOP_FAILED = b"451 4.4.1 mailsift cannot reach the next hop, try again later"
ACCEPTED = Reply(250, OK)
REJECTED = Reply(int(REJECT_REPLY[:3]), REJECT_REPLY)
TOO_BIG = b"552 5.3.4 Message exceeds mailsift's limits.message_size of %d bytes"


class ProxyServer(Entrance):
    def __init__(
        self, scan: Scan, config: Callable[[], Config], feedback: Feedback | None = None
    ) -> None:
        super().__init__(scan, config, feedback)
        self.relays = RelayPool()
        self.sessions: set[Session] = set()
        self.stopping = False
        self._listener: asyncio.Server | None = None

    async def start(self, sock: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        listen = loop.create_unix_server if sock.family == socket.AF_UNIX else loop.create_server
        self._listener = await listen(self._session, sock=sock, backlog=socket.SOMAXCONN)

    async def stop(self) -> None:
        """Stop accepting, finish the messages in flight, and tell idle clients 421."""
        self.stopping = True
        if self._listener:
            self._listener.close()
        for session in self.sessions:
            session.wind_down(STOP_SECONDS)
        if self.sessions:
            await asyncio.wait([session.task for session in self.sessions])
        self.relays.close()

    def next_hop(self) -> Proxy:
        return self.config().proxy

    def _session(self) -> "Session":
        return Session(self)


class OutgoingServer(ProxyServer):
    """Relays our users' mail as it is, and notes whom they wrote to."""

    def next_hop(self) -> Proxy:
        config = self.config()
        if config.outgoing and config.outgoing.relay:
            return replace(config.proxy, relay=config.outgoing.relay, relay_protocol="smtp")
        return config.proxy

    def is_honeypot(self, recipient: str) -> bool:
        return False

    def _session(self) -> "Session":
        return OutgoingSession(self)


@dataclass
class Transaction:
    """A message on its way, from the next hop's yes to MAIL until the final dot."""

    relay: Relay
    sender: str
    recipients: list[str] = field(default_factory=list)  # that the next hop has accepted
    real: list[str] = field(default_factory=list)
    honeypots: list[str] = field(default_factory=list)  # among `recipients` only in shadow mode
    # The replies to the message that the client has yet to get: whether each is ours to give.
    owed: deque[bool] = field(default_factory=deque)
    caught: bool = False  # the honeypots have their copy
    broken: bool = False  # the next hop is gone: the rest of it is deferred


class Session(Connection):
    """One client's commands."""

    verbs = (
        *("EHLO", "HELO", "LHLO", "XFORWARD", "MAIL", "RCPT", "DATA"),
        *("RSET", "NOOP", "VRFY", "QUIT"),
    )

    def __init__(self, server: ProxyServer) -> None:
        super().__init__()
        self._server = server
        self._greeted = self._lmtp = False
        self._client: xforward.Attributes = {}
        self._transaction: Transaction | None = None
        self._failure: RelayError | None = None  # met at EHLO, to be reported at MAIL

    @property
    def in_transaction(self) -> bool:
        return self._transaction is not None

    async def _handle_client(self) -> None:
        peer = self._writer.get_extra_info("peername")
        if not self._server.admits(peer):
            log.warning("refused a connection from %s: not in `allow`", peer and peer[0])
            # Temporary, so that a slip in the settings delays mail and does not bounce it.
            self.hang_up(b"421 4.7.1 This address is not in mailsift's `allow` setting")
            return
        if self._server.stopping:
            self.hang_up(SHUTTING_DOWN)
            return
        self._server.sessions.add(self)
        try:
            await super()._handle_client()
        finally:
            self._server.sessions.discard(self)
            self._reset()

    async def smtp_HELO(self, hostname: str) -> None:
        if await self._hello(hostname):
            await self.push(f"250 {HOSTNAME}")

    async def smtp_EHLO(self, hostname: str) -> None:
        if await self._hello(hostname):
            await self._offer_extensions()

    async def smtp_LHLO(self, hostname: str) -> None:
        if await self._hello(hostname, lmtp=True):
            await self._offer_extensions()

    async def _offer_extensions(self) -> None:
        config = self._server.config()
        try:
            onward = await self._server.relays.extensions(self._server.next_hop())
        except RelayError as error:
            # Offer everything: a client bounces mail that needs a missing extension.
            self._failure, onward = error, {name: [] for name in CARRIED}
        sizes = [int(size) for size in onward.get(b"SIZE", ()) if size.isdigit()]
        lines = [
            HOSTNAME.encode(),
            b"PIPELINING",
            b"SIZE %d" % min(filter(None, [config.limits.message_size, *sizes])),
            *(name for name in CARRIED if name in onward),
        ]
        last = b"250 XFORWARD " + b" ".join(xforward.NAMES)
        await self.push(b"".join(b"250-%s\r\n" % line for line in lines) + last)

    async def smtp_XFORWARD(self, arg: str | None) -> None:
        if self._transaction:
            await self.push(IN_TRANSACTION)
        elif attributes := xforward.parse(self.command):
            self._client |= attributes
            await self.push(OK)
        else:
            await self.push(b"501 5.5.4 Syntax: XFORWARD attribute=value...")

    async def smtp_MAIL(self, arg: str | None) -> None:
        config = self._server.config()
        sender, size = parse_path(self.command)
        if self._server.stopping and not self._transaction:
            self.hang_up(SHUTTING_DOWN)
        elif not self._greeted:
            await self.push(b"503 5.5.1 Send EHLO or LHLO first")
        elif self._transaction:
            await self.push(IN_TRANSACTION)
        elif size > config.limits.message_size:
            await self._pass_back(_too_big(config.limits.message_size))
        elif self._failure:
            failure, self._failure = self._failure, None
            raise failure
        else:
            next_hop = self._server.next_hop()
            relay, reply = await self._server.relays.begin(next_hop, self.command, self._client)
            if reply.positive:
                self._transaction = Transaction(relay, sender)
            await self._pass_back(reply)

    async def smtp_RCPT(self, arg: str | None) -> None:
        transaction, address = self._transaction, parse_path(self.command)[0]
        honeypot = self._server.is_honeypot(address)
        if transaction is None:
            await self.push(NEED_MAIL)
        elif transaction.broken:
            await self.push(NEXT_HOP_FAILED)
        elif len(transaction.owed) >= MAX_RECIPIENTS:
            await self.push(b"452 4.5.3 Too many recipients")
        elif honeypot and not self._server.config().actions.shadow:
            transaction.honeypots.append(address)
            transaction.owed.append(True)
            await self.push(b"250 2.1.5 Ok")
        elif transaction.recipients and transaction.relay.lmtp and not self._lmtp:
            # One SMTP reply cannot tell of mixed results: it would lose mail or double it.
            await self.push(b"452 4.5.3 One recipient at a time, or use LMTP")
        else:
            reply = await transaction.relay.command(self.command)
            if reply.positive:
                transaction.recipients.append(address)
                (transaction.honeypots if honeypot else transaction.real).append(address)
                transaction.owed.append(False)
            await self._pass_back(reply)

    async def smtp_DATA(self, arg: str | None) -> None:
        transaction = self._transaction
        if transaction is None:
            await self.push(NEED_MAIL)
        elif transaction.broken:
            await self.push(NEXT_HOP_FAILED)
        elif not transaction.owed:
            await self.push(b"%d 5.5.1 No valid recipients" % (503 if self._lmtp else 554))
        else:
            await self.push(b"354 End data with <CR><LF>.<CR><LF>")
            if not self._lmtp:
                transaction.owed = deque([False])
            try:
                await self._carry_message(transaction)
            except Exception as error:  # noqa: BLE001 (logged there; aiosmtpd would reply once)
                failure = await self.handle_exception(error)
                await self._answer_rest(transaction, Reply(451, failure.encode()))
            finally:
                self._reset()

    async def smtp_RSET(self, arg: str | None) -> None:
        self._reset()
        await self.push(OK)

    async def smtp_QUIT(self, arg: str | None) -> None:
        self.hang_up(b"221 2.0.0 Bye")

    async def handle_exception(self, error: Exception) -> str:
        if self._transaction:
            self._transaction.broken = True
            self._transaction.relay.close()
        if not isinstance(error, RelayError):
            return await super().handle_exception(error)
        log.warning("mail deferred: next hop %s: %s", self._server.next_hop().relay, error)
        return NEXT_HOP_FAILED.decode()

    async def _hello(self, hostname: str | None, lmtp: bool = False) -> bool:
        if not hostname:
            await self.push(b"501 5.5.4 Say who you are")
            return False
        self._reset()
        self._greeted, self._lmtp, self._failure = True, lmtp, None
        return True

    async def _carry_message(self, transaction: Transaction) -> None:
        limit = self._server.config().limits.message_size
        message = await self.read_message(limit)
        reply = _too_big(limit) if message is None else await self._deliver(transaction, message)
        await self._answer_rest(transaction, reply)

    async def _deliver(self, transaction: Transaction, message: bytes) -> Reply:
        """Do what is due with the message, and return the reply for those who still wait."""
        server, config = self._server, self._server.config()
        addressed = transaction.real or transaction.honeypots
        envelope = xforward.envelope(self._client, transaction.sender, addressed)
        verdict = await server.judge(message, envelope)
        trapped = envelope._replace(recipients=tuple(transaction.honeypots))
        if self._lmtp:  # a honeypot has a reply of its own, whatever becomes of the others
            await server.trap(message, trapped, verdict)
            transaction.caught = True
        # Unless it is sent DATA, the next hop forgets the transaction when we leave.
        if not transaction.recipients:
            reply = ACCEPTED
        elif rejects(verdict, config.actions) and self._may_reject(config, envelope):
            reply = REJECTED
        else:
            reply = await self._pass_on(transaction, tag(message, verdict, CRLF, config.actions))
        if not transaction.caught and reply.code // 100 != 4:  # deferred mail will come again
            await server.trap(message, trapped, verdict)
        return reply

    async def _pass_on(self, transaction: Transaction, message: bytes) -> Reply:
        refusal = await transaction.relay.data(message, len(transaction.recipients))
        reply = refusal or await self._outcomes(transaction)
        _log_refusal(transaction, reply)
        return reply

    def _may_reject(self, config: Config, envelope: Envelope) -> bool:
        """Once mail is queued, a refusal becomes a bounce to a sender who may be forged."""
        if not config.proxy.before_queue:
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
            _log_refusal(transaction, reply)
            while transaction.owed.popleft():
                await self.push(OK)
            # At once: a client that gives up on a slow mailbox must know who has the message.
            await self.push_now(reply.text)
            reply = await relay.outcome()
        if reply.positive:
            self._transaction = None
            self._server.relays.release(relay)
        return reply

    async def _answer_rest(self, transaction: Transaction, reply: Reply) -> None:
        """Give this reply to all who still wait for one."""
        settled = transaction.caught and reply.code != 421
        *others, last = (ACCEPTED if ours and settled else reply for ours in transaction.owed)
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
        self._transaction, self._client = None, {}


class OutgoingSession(Session):
    async def _deliver(self, transaction: Transaction, message: bytes) -> Reply:
        envelope = xforward.envelope(self._client, transaction.sender, transaction.recipients)
        reply = await self._pass_on(transaction, message)
        if reply.positive and self._server.feedback:
            self._server.feedback.sent(message, envelope)
        return reply


def _too_big(limit: int) -> Reply:
    log.warning("refused a message over limits.message_size (%d bytes)", limit)
    return Reply(552, TOO_BIG % limit)


def _log_refusal(transaction: Transaction, reply: Reply) -> None:
    if not reply.positive:
        log.warning("next hop refused mail from %r: %r", transaction.sender, reply.text[:200])
