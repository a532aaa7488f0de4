"""The spamd entrance, for spamc and for Exim's `spam` condition.

A failed scan is answered as ham. A request that cannot be read gets an error code, on which
spamc hands back the message as it was. Nothing is kept, so no mail can be lost here.
"""

import asyncio
import logging

from .entrance import StreamEntrance
from .spamd_protocol import (
    EX_NOPERM,
    EX_TEMPFAIL,
    EX_UNAVAILABLE,
    PONG,
    Request,
    RequestError,
    RequestParser,
    open_envelope,
    read_lesson,
    reply_to,
    reply_to_lesson,
)

log = logging.getLogger(__name__)

IDLE_SECONDS = 30.0  # how long a client may send nothing
REPLY_SECONDS = 120.0  # how long it may take to read the reply
STOP_SECONDS = 30.0  # at shutdown, how long the requests in flight may take
READ_BYTES = 256 * 1024


class SpamdServer(StreamEntrance):
    async def stop(self) -> None:
        """Stop accepting, and answer those who have connected: they would not ask again."""
        await self._close(STOP_SECONDS)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            try:
                if not self.admits(peer := writer.get_extra_info("peername")):
                    text = f"{peer and peer[0]} is not in mailsift's `allow` setting"
                    raise RequestError(EX_NOPERM, text)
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
            return await self._learn(request)
        actions = self.config().actions
        return reply_to(request, await self.judge(*open_envelope(request)), actions)

    async def _learn(self, request: Request) -> bytes:
        if not (self.feedback and self.config().learning.tell):
            raise RequestError(EX_UNAVAILABLE, "TELL is not enabled: set learning.tell")
        spam, user = read_lesson(request)
        if not await self.feedback.tell(request.message, spam, user):
            raise RequestError(EX_TEMPFAIL, "the lesson was not stored: see mailsift's log")
        return reply_to_lesson(spam)


async def _hear_out(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Closing on unread input resets the connection, and the client would miss our reply."""
    if writer.is_closing():
        return
    writer.write_eof()
    async with asyncio.timeout(IDLE_SECONDS):
        while await reader.read(READ_BYTES):
            pass
