"""One connection of an Rspamd client, within the limits on time, connections and memory.

It may carry many requests, which are answered in turn. An error is its last answer.
"""

import asyncio
import io
import logging
from collections.abc import Awaitable, Callable
from http import HTTPStatus

import h11

from ..entrance import Entrance, Limit
from ..link import Link
from .replies import Result, error_reply, reply
from .requests import (
    LESSONS,
    SCANS,
    Request,
    RequestError,
    RequestReader,
    decompress,
    open_envelope,
)

log = logging.getLogger(__name__)

IDLE_SECONDS = 30.0  # how long a client may send nothing
STOP_SECONDS = 30.0  # at shutdown, how long the requests in flight may take

_CONTINUE = h11.InformationalResponse(status_code=100, reason="Continue", headers=[])

Answer = Callable[[Request], Awaitable[Result | bytes]]


class RspamdSession(Link):
    _ended = _over = _clogged = _served = False

    def __init__(self, server: Entrance, answer: Answer) -> None:
        super().__init__(server)
        self._answer = answer
        self._reader = RequestReader()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        peer = transport.get_extra_info("peername")
        if not self._server.admits(peer):
            text = f"{peer and peer[0]} is not in mailsift's `allow` setting"
            self._refuse(RequestError(HTTPStatus.FORBIDDEN, text))
        elif not self._server.budget.admit(self):
            self._defer("connections")
        if self._over:
            self._server.budget.turn_away(self)

    def data_received(self, data: bytes) -> None:
        if self._over:
            return
        self._heard(data)
        self._reader.feed(data)
        if self._task or self._clogged:
            self._pause()
        else:
            self._advance()

    def eof_received(self) -> bool:
        self._ended = True
        return self._task is not None or (self._clogged and not self._over)

    def pause_writing(self) -> None:
        self._clogged = True

    def resume_writing(self) -> None:
        self._clogged = False
        self._server.loop.call_soon(self._go_on)

    def check(self, now: float) -> None:
        silent, begun = now >= self._heard_at + IDLE_SECONDS, self._reader.begun
        if now >= self._server.stopped_at + STOP_SECONDS:
            self._transport.abort()
        elif self._task:
            return
        elif silent and begun and not self._clogged:
            self._heard_at = now
            text = "timed out waiting for the request"
            self._refuse(RequestError(HTTPStatus.REQUEST_TIMEOUT, text))
        elif silent:
            self._transport.abort()
        elif self._server.stopping and self._served and not begun:
            self._transport.close()

    def shed(self) -> None:
        self._defer("buffered_bytes")

    def evict(self) -> None:
        if self._reader.begun:
            self._defer("connections")
        self._transport.abort()

    def _go_on(self) -> None:
        if self._task or self._transport.is_closing() or (self._clogged and not self._over):
            return
        if not self._over:
            self._advance()
        if self._task:
            return
        if self._ended:
            self._transport.close()
        else:
            super()._go_on()

    def _advance(self) -> None:
        reader = self._reader
        try:
            request = reader.take(self._server.config().limits.message_size)
        except RequestError as error:
            self._refuse(error)
            return
        self._hold(len(request.message) if request else 0)
        if self._over:
            return
        if request:
            self._work(self._serve(request))
        elif reader.http.they_are_waiting_for_100_continue:
            self._transport.write(reader.http.send(_CONTINUE))

    def _hold(self, size: int) -> None:
        size += self._reader.held + self._transport.get_write_buffer_size()
        self._server.budget.hold(self, size)

    async def _serve(self, request: Request) -> None:
        try:
            if request.compressed:
                request = await self._decompressed(request)
            if self._over:
                return
            answer = await self._answer(request)
        except RequestError as error:
            self._refuse(error, request)
            return
        if self._transport.is_closing():
            return
        http = self._reader.http
        self._transport.write(reply(self._reader, answer, close=self._server.stopping))
        self._server.budget.served(self)
        self._served = True
        self._hold(0)
        if http.our_state is h11.DONE:
            http.start_next_cycle()
            self._reader.path = ""
        else:
            self._over = True
            self._transport.close()

    async def _decompressed(self, request: Request) -> Request:
        message, limit = io.BytesIO(), self._server.config().limits.message_size
        self.busy = False  # it grows, so it may have to give way
        for piece in decompress(request, limit):
            message.write(piece)
            self._hold(len(request.message) + message.tell())
            await asyncio.sleep(0)
            if self._over:
                break
        self.busy, size = True, message.tell()
        message.truncate(limit)
        return request._replace(message=message.getvalue(), size=size)

    def _defer(self, limit: Limit) -> None:
        self._server.refused(limit)
        text = f"mailsift is at its limits.{limit}"
        self._send_refusal(RequestError(HTTPStatus.SERVICE_UNAVAILABLE, text))

    def _refuse(self, error: RequestError, request: Request | None = None) -> None:
        if error.status is not HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            log.warning("refused a request at rspamd.listen: %s", error)
        elif request and request.path in SCANS and not request.first("user"):
            self._server.refused_for_size(open_envelope(request)[1])
        else:  # a lesson, or a user's own mail
            self._server.refused("message_size")
        self._send_refusal(error)

    def _send_refusal(self, error: RequestError) -> None:
        reader, self._reader = self._reader, RequestReader()
        answered, self._over = self._over, True
        self._server.budget.hold(self, 0)
        if answered or self._clogged:
            self._transport.abort()
        elif not self._transport.is_closing():
            defer = reader.path not in LESSONS and not self._server.config().actions.shadow
            self._transport.write(error_reply(reader, error, defer))
            # Closing on unread input resets the connection, and the client would miss our reply.
            self._transport.write_eof()
