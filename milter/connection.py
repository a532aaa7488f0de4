"""aiosmtpd, fitted for a proxy. It keeps the command loop; this class mends what lies around it.

Input goes through our parser, so message data is read in bulk at any line length, and a command
is at hand as it was sent. Replies to pipelined commands leave in one write. Neither a half-close
nor the idle timer cancels work in progress, and an exception is a temporary failure.
"""

import asyncio
import logging
from collections import defaultdict
from typing import cast

from aiosmtpd.smtp import SMTP

from .relay import HOSTNAME
from .smtp import CRLF, MAX_COMMAND, ClientParser

log = logging.getLogger(__name__)
# aiosmtpd logs every command at INFO, and a client's typing errors as warnings.
logging.getLogger("mail.log").setLevel(logging.ERROR)

IDLE_SECONDS = 300.0  # RFC 5321, section 4.5.3.2.7
QUIT_SECONDS = 0.25  # at shutdown, time for a client that has its answer to say QUIT
READ_SIZE = 256 * 1024
SHUTTING_DOWN = b"421 4.3.2 mailsift is shutting down, try again later"


class Connection(SMTP):
    """One client. A subclass gives the commands, as methods named `smtp_VERB`."""

    verbs: tuple[str, ...] = ()
    line_length_limit = READ_SIZE  # here it only sizes the stream's buffer
    command_size_limit = MAX_COMMAND
    command_size_limits = defaultdict(lambda: MAX_COMMAND)  # noqa: RUF012

    def __init__(self) -> None:
        super().__init__(
            None,
            hostname=HOSTNAME,  # or it would ask DNS at each connection
            ident="ESMTP mailsift",
            enable_SMTPUTF8=True,
            timeout=IDLE_SECONDS,
            loop=asyncio.get_running_loop(),
        )
        self.command = b""  # the line being handled, verbatim
        self.deadline: float | None = None  # set at shutdown: the end of our patience
        self._parser = ClientParser()
        self._output: list[bytes] = []
        self._waiting = False  # for the client, and not for the scan or the next hop

    def __dir__(self) -> list[str]:
        # aiosmtpd finds commands by reflection at each connection. The short list leaves out its
        # AUTH and STARTTLS, and saves a third of a millisecond.
        return [f"smtp_{verb}" for verb in self.verbs]

    @property
    def in_transaction(self) -> bool:
        return False

    @property
    def task(self) -> "asyncio.Task[None]":
        assert self._handler_coroutine is not None
        return self._handler_coroutine

    def wind_down(self, seconds: float) -> None:
        """End the session with 421, once an open transaction is over or has had this long."""
        self.deadline = self.loop.time() + seconds
        self._reset_timeout(self._patience())

    async def push(self, status: str | bytes) -> None:
        self._output += (status.encode() if isinstance(status, str) else status, CRLF)
        if isinstance(status, str):  # aiosmtpd's own, after which it may close the connection
            self._flush()

    def hang_up(self, last_words: bytes) -> None:
        if self.transport is not None:
            self._output += (last_words, CRLF)
            self._flush()
            transport, self.transport = cast(asyncio.Transport, self.transport), None
            if transport.get_write_buffer_size():
                transport.abort()  # a client that does not read would keep it open for ever
            else:
                transport.close()

    async def read_message(self, limit: int) -> bytes | None:
        """The data up to the final dot, or None if it is over the limit."""
        self._parser.begin_data(limit)
        while not self._parser.data_complete():
            await self._receive()
        return self._parser.take_message()

    async def readuntil(self) -> bytes:
        """The next command. aiosmtpd's loop calls this, taking us for its stream reader."""
        while (line := self._parser.next_command()) is None:
            await self._receive()
        self.command = line
        return line

    async def handle_exception(self, error: Exception) -> str:
        log.error("the SMTP session failed", exc_info=error)
        return "451 4.3.0 Internal error in mailsift, try again later"

    def eof_received(self) -> bool:
        # A client may close its side and still wait for the replies.
        self._stream.feed_eof()
        return True

    def _cb_client_connected(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        super()._cb_client_connected(cast(asyncio.StreamReader, self), writer)
        self._stream = reader

    def _timeout_cb(self) -> None:
        if self._waiting:
            self.hang_up(SHUTTING_DOWN if self.deadline else b"421 4.4.2 Idle for too long")

    def _patience(self) -> float:
        if self.deadline is None:
            return IDLE_SECONDS
        left = max(self.deadline - self.loop.time(), 0.001)
        return left if self.in_transaction else min(left, QUIT_SECONDS)

    def _flush(self) -> None:
        if self._output and not self._writer.is_closing():
            self._writer.write(b"".join(self._output))
        self._output.clear()

    async def _receive(self) -> None:
        """Send the replies that are due (RFC 2920, section 3.2), then wait for more input."""
        if self.deadline and self.loop.time() > self.deadline:
            self.hang_up(SHUTTING_DOWN)
        self._flush()
        self._reset_timeout(self._patience())
        self._waiting = True
        try:
            await self._writer.drain()
            data = await self._stream.read(READ_SIZE)
        except OSError:
            data = b""
        finally:
            self._waiting = False
        if not data:
            raise asyncio.CancelledError  # the one quiet way out of aiosmtpd's loop
        self._parser.feed(data)
