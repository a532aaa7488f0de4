"""The SMTP and LMTP proxy: Postfix's content_filter or smtpd_proxy_filter, or Dovecot's front.

MAIL and RCPT go to the next hop verbatim, and its replies come back. The message is scanned,
tagged and passed on while the client waits, so 250 always means that the next hop has it. There
is no queue. Trouble with the next hop is 451, and a failed scan lets the message through.

Either side may speak either protocol. A client that said LHLO gets one reply to its message for
each accepted recipient, whatever happens (RFC 2033, section 4.2).
"""

import asyncio
import logging
import socket
from collections.abc import Callable
from dataclasses import dataclass, field

from ..config import Config
from ..mail.values import Envelope, Scan, Verdict
from . import xforward
from .access import is_allowed
from .actions import REJECT_REPLY, rejects
from .connection import SHUTTING_DOWN, Connection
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
REJECTED = Reply(int(REJECT_REPLY[:3]), REJECT_REPLY)
TOO_BIG = b"552 5.3.4 Message exceeds mailsift's limits.message_size of %d bytes"


class ProxyServer:
    """Serves one listening socket. `config` returns the settings in force."""

    def __init__(self, scan: Scan, config: Callable[[], Config]) -> None:
        self.scan = scan
        self.config = config
        self.relays = RelayPool()
        self.sessions: set[Session] = set()
        self.stopping = False
        self._listener: asyncio.Server | None = None

    async def start(self, sock: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        listen = loop.create_unix_server if sock.family == socket.AF_UNIX else loop.create_server
        self._listener = await listen(lambda: Session(self), sock=sock, backlog=socket.SOMAXCONN)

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


@dataclass
class Transaction:
    """A message on its way, from the next hop's yes to MAIL until the final dot."""

    relay: Relay
    sender: str
    recipients: list[str] = field(default_factory=list)
    broken: bool = False  # the next hop is gone: the rest of it is deferred
    owed: int = 1  # replies to the message that the client has yet to get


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
        # A Unix socket has no address; its file's permissions say who may connect.
        local = isinstance(peer, str | bytes)
        if not local and not (peer and is_allowed(peer[0], self._server.config().allow)):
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
            onward = await self._server.relays.extensions(config.proxy)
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
            relay, reply = await self._server.relays.begin(config.proxy, self.command, self._client)
            if reply.positive:
                self._transaction = Transaction(relay, sender)
            await self._pass_back(reply)

    async def smtp_RCPT(self, arg: str | None) -> None:
        transaction = self._transaction
        if transaction is None:
            await self.push(NEED_MAIL)
        elif transaction.broken:
            await self.push(NEXT_HOP_FAILED)
        elif len(transaction.recipients) >= MAX_RECIPIENTS:
            await self.push(b"452 4.5.3 Too many recipients")
        elif transaction.recipients and transaction.relay.lmtp and not self._lmtp:
            # One SMTP reply cannot tell of mixed results: it would lose mail or double it.
            await self.push(b"452 4.5.3 One recipient at a time, or use LMTP")
        else:
            reply = await transaction.relay.command(self.command)
            if reply.positive:
                transaction.recipients.append(parse_path(self.command)[0])
            await self._pass_back(reply)

    async def smtp_DATA(self, arg: str | None) -> None:
        transaction = self._transaction
        if transaction is None:
            await self.push(NEED_MAIL)
        elif transaction.broken:
            await self.push(NEXT_HOP_FAILED)
        elif not transaction.recipients:
            await self.push(b"%d 5.5.1 No valid recipients" % (503 if self._lmtp else 554))
        else:
            await self.push(b"354 End data with <CR><LF>.<CR><LF>")
            if self._lmtp:
                transaction.owed = len(transaction.recipients)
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
        log.warning("mail deferred: next hop %s: %s", self._server.config().proxy.relay, error)
        return NEXT_HOP_FAILED.decode()

    async def _hello(self, hostname: str | None, lmtp: bool = False) -> bool:
        if not hostname:
            await self.push(b"501 5.5.4 Say who you are")
            return False
        self._reset()
        self._greeted, self._lmtp, self._failure = True, lmtp, None
        return True

    async def _carry_message(self, transaction: Transaction) -> None:
        config = self._server.config()
        message = await self.read_message(config.limits.message_size)
        if message is None:
            await self._answer_rest(transaction, _too_big(config.limits.message_size))
            return
        envelope = xforward.envelope(self._client, transaction.sender, transaction.recipients)
        verdict = await self._scan(message, envelope)
        if rejects(verdict, config.actions) and self._may_reject(config, envelope):
            # The next hop has not had DATA, and forgets the transaction when we leave.
            await self._answer_rest(transaction, REJECTED)
            return
        message = tag(message, verdict, CRLF, config.actions)
        refusal = await transaction.relay.data(message, len(transaction.recipients))
        reply = refusal or await self._outcomes(transaction)
        _log_refusal(transaction, reply)
        await self._answer_rest(transaction, reply)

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
        while relay.lmtp and transaction.owed > 1 and reply.code != 421:
            _log_refusal(transaction, reply)
            transaction.owed -= 1
            # At once: a client that gives up on a slow mailbox must know who has the message.
            await self.push_now(reply.text)
            reply = await relay.outcome()
        if reply.positive:
            self._transaction = None
            self._server.relays.release(relay)
        return reply

    async def _answer_rest(self, transaction: Transaction, reply: Reply) -> None:
        """Give this reply to all who still wait for one."""
        for _ in range(transaction.owed - 1):
            await self.push(reply.text)
        await self._pass_back(reply)

    async def _scan(self, message: bytes, envelope: Envelope) -> Verdict:
        try:
            return await self._server.scan(message, envelope)
        except Exception:
            log.exception("the scan failed, so the message goes on unscanned")
            return Verdict.failed("error", own_id=self._server.config().authentication.own_id)

    async def _pass_back(self, reply: Reply) -> None:
        if reply.code == 421:  # promises that the connection closes (RFC 5321, section 3.8)
            self.hang_up(reply.text)
        else:
            await self.push(reply.text)

    def _reset(self) -> None:
        if self._transaction:
            self._transaction.relay.close()
        self._transaction, self._client = None, {}


def _too_big(limit: int) -> Reply:
    log.warning("refused a message over limits.message_size (%d bytes)", limit)
    return Reply(552, TOO_BIG % limit)


def _log_refusal(transaction: Transaction, reply: Reply) -> None:
    if not reply.positive:
        log.warning("next hop refused mail from %r: %r", transaction.sender, reply.text[:200])
