"""aiosmtpd, fitted for a proxy. It keeps the command loop; this class mends what lies around it.

Input goes straight to our parser, so message data is read in bulk at any line length, and a
command is at hand as it was sent. Replies to pipelined commands leave in one write. Neither a
half-close nor the idle timer cancels work in progress, and an exception is a temporary failure.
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
SHUTTING_DOWN = b"421 4.3.2 mailsift is shutting down, try again later"


class _NoHooks:
    def __dir__(self) -> list[str]:
        return []


class Connection(SMTP):
    """One client. A subclass gives the commands, as methods named `smtp_VERB`."""

    verbs: tuple[str, ...] = ()
    command_size_limit = MAX_COMMAND
    command_size_limits = defaultdict(lambda: MAX_COMMAND)  # noqa: RUF012

    def __init__(self) -> None:
        super().__init__(
            _NoHooks(),
            hostname=HOSTNAME,  # or it would ask DNS at each connection
            ident="ESMTP mailsift",
            enable_SMTPUTF8=True,
            loop=asyncio.get_running_loop(),
        )
        self.command = b""  # the line being handled, verbatim
        self._parser = ClientParser()
        self._output: list[bytes] = []
        self._waiter: asyncio.Future[None] | None = None  # set while it is the client's turn
        self._waiting_since = 0.0
        self._deadline: float | None = None  # set at shutdown: the end of our patience
        self._ended = self._held = self._clogged = False

    def __dir__(self) -> list[str]:
        # aiosmtpd finds commands by reflection at each connection. The short list leaves out its
        # AUTH and STARTTLS, and spares the time of a search through every attribute.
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
        self._deadline = self.loop.time() + seconds
        super()._reset_timeout(QUIT_SECONDS)

    async def push(self, status: str | bytes) -> None:
        self._output += (status.encode() if isinstance(status, str) else status, CRLF)
        if isinstance(status, str):  # aiosmtpd's own, after which it may close the connection
            self._flush()

    async def push_now(self, status: bytes) -> None:
        """A reply that must not wait for those after it."""
        await self.push(status)
        self._flush()

    def hang_up(self, last_words: bytes) -> None:
        self._output += (last_words, CRLF)
        self._flush()
        self.transport = None  # ends aiosmtpd's loop
        if self._clogged:
            self._socket.abort()  # a client that does not read would keep it open for ever
        else:
            self._socket.close()

    async def read_message(self, limit: int) -> bytes | None:
        """The data up to the final dot, or None if it is over the limit."""
        self._parser.begin_data(limit)
        while not self._parser.data_complete():
            await self._more_input()
        return self._parser.take_message()

    async def readuntil(self) -> bytes:
        """The next command. aiosmtpd's loop calls this, taking us for its stream reader."""
        while (line := self._parser.next_command()) is None:
            await self._more_input()
        self.command = line
        return line

    async def handle_exception(self, error: Exception) -> str:
        log.error("the SMTP session failed", exc_info=error)
        return "451 4.3.0 Internal error in mailsift, try again later"

    def data_received(self, data: bytes) -> None:
        self._parser.feed(data)
        if not self._wake():  # we are busy: let the kernel hold the rest
            self._held = True
            self._socket.pause_reading()

    def eof_received(self) -> bool:
        self._ended = True
        self._wake()
        return True  # a client may close its side and still wait for the replies

    def pause_writing(self) -> None:
        self._clogged = True

    def resume_writing(self) -> None:
        self._clogged = False
        self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        # Without these cycles, the session is freed now and costs the garbage collector nothing.
        self._smtp_methods.clear()
        del self._reader, self._client_connected_cb  # type: ignore[attr-defined]

    def _cb_client_connected(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        super()._cb_client_connected(cast(asyncio.StreamReader, self), writer)
        self._socket = cast(asyncio.Transport, writer.transport)
        self._socket.set_write_buffer_limits(0)

    def _reset_timeout(self, duration: float | None = None) -> None:
        # One timer that looks at the clock is cheaper than a new one for each command.
        if self._timeout_handle is None:
            super()._reset_timeout(IDLE_SECONDS)

    def _timeout_cb(self) -> None:
        now = self.loop.time()
        idle = now - self._waiting_since if self._waiter else 0.0
        if self._deadline is None:
            if idle >= IDLE_SECONDS:
                self.hang_up(b"421 4.4.2 Idle for too long")
            else:
                super()._reset_timeout(IDLE_SECONDS - idle)
        elif (idle >= QUIT_SECONDS and not self.in_transaction) or (
            self._waiter and now > self._deadline
        ):
            self.hang_up(SHUTTING_DOWN)
        else:
            super()._reset_timeout(QUIT_SECONDS)

    def _flush(self) -> None:
        if self._output and not self._socket.is_closing():
            self._socket.write(b"".join(self._output))
        self._output.clear()

    def _more_input(self) -> "asyncio.Future[None]":
        """Send the replies that are due (RFC 2920, section 3.2), and wait for the client."""
        self._flush()
        if self._ended:
            raise asyncio.CancelledError  # the one quiet way out of aiosmtpd's loop
        if self._held and not self._clogged:
            self._held = False
            self._socket.resume_reading()
        self._waiting_since = self.loop.time()
        self._waiter = self.loop.create_future()
        return self._waiter

    def _wake(self) -> bool:
        """Go on with the session if it waits. Says whether it is ready for more input."""
        waiter, self._waiter = self._waiter, None
        if waiter is None or waiter.done():
            return False
        waiter.set_result(None)
        return not self._clogged
