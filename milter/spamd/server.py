"""The spamd entrance, for spamc and for Exim's `spam` condition.

A failed scan is answered as ham. A request that cannot be read gets an error code, on which
spamc hands back the message as it was. Nothing is kept, so no mail can be lost here.
"""

import asyncio
import io
import logging

from ...mail.tagging import has_long_head
from ...mail.values import IGNORED_LESSON, Fate
from ...pacing import aside
from ..entrance import Entrance, Limit
from ..link import Link
from .protocol import (
    EX_DATAERR,
    EX_NOPERM,
    EX_TEMPFAIL,
    EX_UNAVAILABLE,
    PONG,
    SCANNING,
    Request,
    RequestError,
    RequestParser,
    TooBig,
    asks_for_orders,
    inflate,
    open_envelope,
    read_lesson,
    reply_to,
    reply_to_lesson,
)

log = logging.getLogger(__name__)

IDLE_SECONDS = 30.0  # how long a client may send nothing
REPLY_SECONDS = 120.0  # how long it may take to read the reply
STOP_SECONDS = 30.0  # at shutdown, how long the requests in flight may take


class SpamdServer(Entrance):
    def _client(self) -> "SpamdSession":
        return SpamdSession(self)


class SpamdSession(Link):
    """One request. At shutdown it is answered too, since the client would not ask again."""

    _parser: RequestParser | None = None  # while the request is being read
    _ended = _answered = _refused = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        server = self._server
        if not server.admits(peer := transport.get_extra_info("peername")):
            text = f"{peer and peer[0]} is not in mailsift's `allow` setting"
            self._refuse(RequestError(EX_NOPERM, text))
            server.budget.turn_away(self)
        elif server.budget.admit(self):
            self._parser = RequestParser(server.config().limits.message_size)
        else:
            self._defer("connections")
            server.budget.turn_away(self)

    def data_received(self, data: bytes) -> None:
        if self._parser is None:
            return
        self._heard(data)
        try:
            request = self._parser.feed(data)
        except RequestError as error:
            self._refuse(error, self._parser.opening)
            return
        self._server.budget.hold(self, self._parser.received)
        if request and not self._refused:
            self._parser = None
            self._work(self._serve(request))

    def eof_received(self) -> bool:
        self._ended = True
        if self._parser and self._parser.begun:
            self.data_received(b"")
        return self._task is not None  # a port monitor closes without a word

    def check(self, now: float) -> None:
        patience = REPLY_SECONDS if self._answered else IDLE_SECONDS
        if now >= self._server.stopped_at + STOP_SECONDS:
            self._transport.abort()
        elif now >= self._heard_at + patience and not self._task:
            if self._parser:
                self._heard_at = now
                self._refuse(RequestError(EX_TEMPFAIL, "timed out waiting for the request"))
            else:
                self._transport.abort()

    def shed(self) -> None:
        self._defer("buffered_bytes")

    def evict(self) -> None:
        if not self._refused:
            self._defer("connections")
        self._transport.close()

    def _defer(self, limit: Limit) -> None:
        self._server.refused(limit)
        self._send_refusal(RequestError(EX_TEMPFAIL, f"mailsift is at its limits.{limit}"))

    def _refuse(self, error: RequestError, opening: Request | None = None) -> None:
        if not isinstance(error, TooBig):
            log.warning("refused a spamd request: %s", error)
        elif opening and opening.verb in SCANNING:
            self._server.refused_for_size(open_envelope(opening)[1])
        else:
            self._server.refused("message_size")
        self._send_refusal(error)

    def _send_refusal(self, error: RequestError) -> None:
        self._parser, self._refused = None, True
        self._server.budget.hold(self, 0)
        if self._answered:  # the client sees that the reply is short of its Content-length
            self._transport.abort()
        elif not self._transport.is_closing():
            self._transport.write(error.reply)
            # Closing on unread input resets the connection, and the client would miss our reply.
            if self._ended:
                self._transport.close()
            else:
                self._transport.write_eof()

    async def _serve(self, request: Request) -> None:
        try:
            if "compress" in request.headers:
                request = await self._inflated(request)
            if self._refused:
                if self._ended:
                    self._transport.close()
                return
            reply = await self._answer(request)
        except RequestError as error:
            self._refuse(error, request._replace(message=b""))
            return
        if not self._transport.is_closing():
            self._answered, self.busy = True, False
            self._transport.writelines([part for part in reply if part])
            self._transport.close()
            if unread := self._transport.get_write_buffer_size():
                self._server.budget.hold(self, max(unread, self.held))

    async def _inflated(self, request: Request) -> Request:
        message = io.BytesIO()
        self.busy = False  # it grows, so it may have to give way
        for piece in inflate(request, self._server.config().limits.message_size):
            message.write(piece)
            self._server.budget.hold(self, len(request.message) + message.tell())
            await asyncio.sleep(0)
            if self._refused:
                break
        self.busy = True
        return request._replace(message=message.getvalue())

    async def _answer(self, request: Request) -> tuple[bytes | memoryview, ...]:
        if request.verb == "PING":
            return (PONG,)
        if request.verb == "SKIP":
            return ()
        if request.verb == "TELL":
            return (await self._learn(request),)
        actions = self._server.config().actions
        message, envelope = open_envelope(request)
        verdict = await self._server.judge(message, envelope)
        deferred = self._server.defers(verdict)
        self._server.settled(envelope, verdict, Fate("deferred" if deferred else "answered"))
        # Exim takes an error for a filter that is down, and would accept the message.
        if deferred and not asks_for_orders(request):
            raise RequestError(EX_TEMPFAIL, "mailsift is too busy to scan this message")
        refused = self._server.refusal.by_all(verdict, envelope.recipients)
        return await aside(has_long_head(message), reply_to, request, verdict, actions, refused)

    async def _learn(self, request: Request) -> bytes:
        feedback = self._server.feedback
        if not (feedback and self._server.config().learning.tell):
            raise RequestError(EX_UNAVAILABLE, "TELL is not enabled: set learning.tell")
        spam, user = read_lesson(request)
        told = await feedback.tell(request.message, spam, user, "spamc")
        if told == "ignored":
            raise RequestError(EX_DATAERR, IGNORED_LESSON)
        if told == "failed":
            raise RequestError(EX_TEMPFAIL, "the lesson was not stored: see mailsift's log")
        return reply_to_lesson(spam)
