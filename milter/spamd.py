"""The spamd entrance, for spamc and for Exim's `spam` condition.

A failed scan is answered as ham. A request that cannot be read gets an error code, on which
spamc hands back the message as it was. Nothing is kept, so no mail can be lost here.
"""

import asyncio
import logging
import socket
from collections.abc import Callable

from ..config import Config
from ..mail.values import Scan, Verdict
from .access import is_allowed
from .spamd_protocol import (
    EX_NOPERM,
    EX_TEMPFAIL,
    EX_UNAVAILABLE,
    PONG,
    Request,
    RequestError,
    RequestParser,
    open_envelope,
    reply_to,
)

log = logging.getLogger(__name__)

IDLE_SECONDS = 30.0  # how long a client may send nothing
REPLY_SECONDS = 120.0  # how long it may take to read the reply
STOP_SECONDS = 30.0  # at shutdown, how long the requests in flight may take
READ_BYTES = 256 * 1024


class SpamdServer:
    """Serves one listening socket. `config` returns the settings in force."""

    def __init__(self, scan: Scan, config: Callable[[], Config]) -> None:
        self.scan = scan
        self.config = config
        self._sessions: set[asyncio.Task[None]] = set()
        self._listener: asyncio.Server | None = None

    async def start(self, sock: socket.socket) -> None:
        listen = (
            asyncio.start_unix_server if sock.family == socket.AF_UNIX else asyncio.start_server
        )
        self._listener = await listen(self._accept, sock=sock, backlog=socket.SOMAXCONN)

    async def stop(self) -> None:
        """Stop accepting, and answer those who have connected: they would not ask again."""
        if self._listener:
            self._listener.close()
        await asyncio.sleep(0)  # a connection that was just accepted gets its session
        if self._sessions:
            _, late = await asyncio.wait(self._sessions, timeout=STOP_SECONDS)
            for session in late:
                session.cancel()
            await asyncio.gather(*late, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        session = asyncio.create_task(self._serve(reader, writer))
        self._sessions.add(session)
        session.add_done_callback(self._sessions.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            try:
                self._admit(writer.get_extra_info("peername"))
                if request := await self._read(reader):
                    writer.write(await self._answer(request))
            except RequestError as error:
                log.warning("refused a spamd request: %s", error)
                writer.write(error.reply)
                await _hear_out(reader, writer)
            writer.close()
            async with asyncio.timeout(REPLY_SECONDS):
                await writer.wait_closed()
        except OSError as error:
            log.debug("a spamd client left early: %r", error)
        finally:
            writer.transport.abort()

    def _admit(self, peer: tuple[str, int] | str | bytes | None) -> None:
        # A Unix socket has no address; its file's permissions say who may connect.
        if isinstance(peer, str | bytes) or (peer and is_allowed(peer[0], self.config().allow)):
            return
        raise RequestError(EX_NOPERM, f"{peer and peer[0]} is not in mailsift's `allow` setting")

    async def _read(self, reader: asyncio.StreamReader) -> Request | None:
        """None if the client closes without a word, as a port monitor does."""
        parser = RequestParser(self.config().limits.message_size)
        while True:
            try:
                async with asyncio.timeout(IDLE_SECONDS):
                    data = await reader.read(READ_BYTES)
            except TimeoutError:
                raise RequestError(EX_TEMPFAIL, "timed out waiting for the request") from None
            if not data and not parser.begun:
                return None
            if request := parser.feed(data):
                return request

    async def _answer(self, request: Request) -> bytes:
        if request.verb == "PING":
            return PONG
        if request.verb == "SKIP":
            return b""
        if request.verb == "TELL":
            raise RequestError(EX_UNAVAILABLE, "TELL is not enabled")
        config = self.config()
        try:
            verdict = await self.scan(*open_envelope(request))
        except Exception:
            log.exception("the scan failed, so the message goes on unscanned")
            verdict = Verdict.failed("error", own_id=config.authentication.own_id)
        return reply_to(request, verdict, config.actions)


async def _hear_out(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Closing on unread input resets the connection, and the client would miss our reply."""
    if writer.is_closing():
        return
    writer.write_eof()
    async with asyncio.timeout(IDLE_SECONDS):
        while await reader.read(READ_BYTES):
            pass
