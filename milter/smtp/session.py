"""The proxy's commands. MAIL and RCPT go to the next hop verbatim, and its replies come back."""

import asyncio
import contextlib
import logging
from collections import deque
from functools import lru_cache

from ..envelope import parse_path
from . import xforward
from .connection import SHUTTING_DOWN
from .delivery import NEXT_HOP_FAILED, OK, Carrier, Transaction
from .relay import HOSTNAME, Opening, RelayError
from .wire import MAX_COMMAND, Reply

log = logging.getLogger(__name__)

MAX_RECIPIENTS = 10_000
# We only carry these through, so we offer them if the next hop does.
CARRIED = (b"8BITMIME", b"SMTPUTF8", b"DSN", b"ENHANCEDSTATUSCODES")

NEED_MAIL = b"503 5.5.1 Send MAIL first"
IN_TRANSACTION = b"503 5.5.1 A mail transaction is in progress"
_ADDRESS_OVERHEAD = 100  # bytes that Python needs to hold a recipient, beside its text


class ProxySession(Carrier):
    """One client's commands."""

    # aiosmtpd answers that it does not know these. Its NOOP and VRFY serve as they are.
    smtp_AUTH = smtp_STARTTLS = smtp_HELP = smtp_EXPN = None  # type: ignore[assignment]

    _greeted = False
    _failure: RelayError | None = None  # met at EHLO, to be reported at MAIL

    async def _handle_client(self) -> None:
        peer = self._socket.get_extra_info("peername")
        if not self._server.admits(peer):
            log.warning("refused a connection from %s: not in `allow`", peer and peer[0])
            # Temporary, so that a slip in the settings delays mail and does not bounce it.
            self.hang_up(b"421 4.7.1 This address is not in mailsift's `allow` setting")
            return
        if self._server.stopping:
            self.hang_up(SHUTTING_DOWN)
            return
        if not self._server.budget.admit(self):
            self.evict()
            return
        try:
            # A cancelled task would keep its traceback, and the message in it, until collected.
            with contextlib.suppress(asyncio.CancelledError):
                await super()._handle_client()
        finally:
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
        sizes = tuple(onward.get(b"SIZE", ()))
        carried = tuple(filter(onward.__contains__, CARRIED))
        await self.push(_offer(config.limits.message_size, sizes, carried))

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
            await self._pass_back(self._too_big(config.limits.message_size, sender, []))
        elif self._failure:
            failure, self._failure = self._failure, None
            raise failure
        else:
            next_hop = self._server.next_hop()
            opening = Opening(self.command, self._client, self._recipient_at_hand())
            relay, reply = await self._server.relays.begin(next_hop, opening)
            if reply.positive:
                self._transaction = Transaction(relay, sender, opening.mail)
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
        elif honeypot and not (self._server.config().actions.shadow or transaction.relay.ahead):
            transaction.honeypots.append(address)
            transaction.owed.append(True)
            self._kept += len(address) + _ADDRESS_OVERHEAD
            await self.push(b"250 2.1.5 Ok")
        elif transaction.recipients and transaction.relay.lmtp and not self._lmtp:
            # One SMTP reply cannot tell of mixed results: it would lose mail or double it.
            await self.push(b"452 4.5.3 One recipient at a time, or use LMTP")
        else:
            reply = await transaction.relay.command(self.command)
            if reply.positive:
                transaction.recipients.append(address)
                transaction.rcpt_commands.append(self.command)
                (transaction.honeypots if honeypot else transaction.real).append(address)
                transaction.owed.append(False)
                self._kept += len(address) + len(self.command) + _ADDRESS_OVERHEAD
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

    def _recipient_at_hand(self) -> bytes | None:
        """The RCPT that the client has pipelined behind MAIL, if the next hop is sure to get it."""
        line = self._parser.peek()
        if not line.startswith(b"RCPT ") or len(line) > MAX_COMMAND:
            return None
        return None if self._server.is_honeypot(parse_path(line)[0]) else line

    async def _hello(self, hostname: str | None, lmtp: bool = False) -> bool:
        if not hostname:
            await self.push(b"501 5.5.4 Say who you are")
            return False
        self._reset()
        self._greeted, self._lmtp, self._failure = True, lmtp, None
        return True


@lru_cache(maxsize=8)
def _offer(limit: int, onward_sizes: tuple[bytes, ...], carried: tuple[bytes, ...]) -> bytes:
    sizes = [int(size) for size in onward_sizes if size.isdigit()]
    size = b"SIZE %d" % min(filter(None, [limit, *sizes]))
    lines = (HOSTNAME.encode(), b"PIPELINING", size, *carried)
    last = b"250 XFORWARD " + b" ".join(xforward.NAMES)
    return b"".join(b"250-%s\r\n" % line for line in lines) + last
