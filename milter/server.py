"""The milter, for Postfix and Sendmail, on a TCP or Unix socket.

Our users' authenticated mail passes untouched. A message that is too big, or whose scan fails,
goes on marked as unscanned. A client that is not allowed, or not understood, is disconnected,
and the MTA's default action decides. Nothing but `actions.reject` gives a 5xx.
"""

import asyncio
import logging
import math
import socket
from collections.abc import Callable

from ..config import Config
from ..mail.values import Envelope, Scan, Verdict
from .access import is_allowed
from .dialogue import CONTINUE, Dialogue, Mail
from .edits import answer, refusal
from .packets import Decoder, ProtocolError

log = logging.getLogger(__name__)

IDLE_SECONDS = 7200.0  # the MTA is silent for as long as its client takes to send the message
STOP_SECONDS = 30.0  # at shutdown, how long an MTA may take to finish a message
STOP_IDLE_SECONDS = 1.0  # and to show that it has one, since it holds back unanswered commands
TOO_MANY_FIELDS = b"451 4.3.4 This message has more header fields than mailsift can hold"

_READ_SIZE = 256 * 1024
_QUICK_ACK = getattr(socket, "TCP_QUICKACK", None)  # Linux only


class MilterServer:
    """Serves one listening socket. `config` returns the settings in force."""

    def __init__(self, scan: Scan, config: Callable[[], Config]) -> None:
        self.scan = scan
        self.config = config
        self.stopped_at = math.inf
        self._sessions: dict[Session, asyncio.Task[None]] = {}
        self._listener: asyncio.Server | None = None

    async def start(self, sock: socket.socket) -> None:
        listen = (
            asyncio.start_unix_server if sock.family == socket.AF_UNIX else asyncio.start_server
        )
        self._listener = await listen(self._accept, sock=sock, backlog=socket.SOMAXCONN)

    async def stop(self) -> None:
        """Stop accepting, finish the messages in flight, and close the idle connections."""
        self.stopped_at = asyncio.get_running_loop().time()
        if self._listener:
            self._listener.close()
        for session in self._sessions:
            session.wind_down()
        while self._sessions:
            await asyncio.wait(self._sessions.values())

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = writer.get_extra_info("peername")
        # A Unix socket has no address; its file's permissions say who may connect.
        local = isinstance(peer, str | bytes)
        if not local and not (peer and is_allowed(peer[0], self.config().allow)):
            log.warning("refused a milter connection from %s: not in `allow`", peer and peer[0])
            writer.close()
            return
        session = Session(self, reader, writer, local)
        self._sessions[session] = task = asyncio.create_task(session.run())
        task.add_done_callback(lambda _: self._sessions.pop(session))


class Session:
    """One connection from the MTA."""

    def __init__(
        self,
        server: MilterServer,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        local: bool,
    ) -> None:
        self._server, self._reader, self._writer, self._local = server, reader, writer, local
        self._dialogue = Dialogue(lambda: server.config().limits.message_size)
        self._waiting: asyncio.Timeout | None = None

    async def run(self) -> None:
        try:
            await self._converse()
        except ProtocolError as error:
            log.warning("closed a milter connection: %s", error)
        except OSError as error:  # timeouts among them
            if self._dialogue.in_message:
                log.warning("lost a milter connection in the middle of a message: %r", error)
            self._writer.transport.abort()
        except Exception:
            log.exception("closed a milter connection after a fault of ours")
        finally:
            self._writer.close()

    def wind_down(self) -> None:
        if self._waiting and not self._waiting.expired():
            self._waiting.reschedule(self._deadline())

    def _deadline(self) -> float:
        grace = STOP_SECONDS if self._dialogue.in_message else STOP_IDLE_SECONDS
        idle = asyncio.get_running_loop().time() + IDLE_SECONDS
        return min(idle, self._server.stopped_at + grace)

    async def _converse(self) -> None:
        decoder, dialogue = Decoder(), self._dialogue
        while data := await self._read():
            answered = False
            for packet in decoder.feed(data):
                reply = dialogue.handle(*packet)
                if dialogue.over:
                    return
                if isinstance(reply, Mail):
                    reply = await self._answer(reply)
                if reply:
                    if self._writer.is_closing():
                        return
                    self._writer.write(reply)
                    answered = True
            if not (answered or self._local or self._writer.is_closing()) and _QUICK_ACK:
                # With no reply to carry it, the ACK is 40 ms late, and the MTA waits for it.
                self._writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, _QUICK_ACK, 1)

    async def _read(self) -> bytes:
        try:
            async with asyncio.timeout_at(self._deadline()) as self._waiting:
                await self._writer.drain()
                return await self._reader.read(_READ_SIZE)
        finally:
            self._waiting = None

    async def _answer(self, mail: Mail) -> bytes:
        if mail.login:
            return CONTINUE
        config = self._server.config()
        if mail.fields_lost:
            log.warning("mail deferred: queue id %s has too many header fields", mail.queue_id)
            # Among the lost fields may be forged verdicts, which we could not remove.
            return CONTINUE if config.actions.shadow else refusal(TOO_MANY_FIELDS)
        verdict = await self._judge(mail, self._dialogue.envelope(mail), config)
        return answer(mail.fields, verdict, config.actions, self._dialogue.leading_space)

    async def _judge(self, mail: Mail, envelope: Envelope, config: Config) -> Verdict:
        if mail.too_big:
            log.warning("queue id %s goes on unscanned: over limits.message_size", mail.queue_id)
            return Verdict.failed("size", own_id=config.authentication.own_id)
        try:
            raw = mail.raw()
            mail.body.clear()
            return await self._server.scan(raw, envelope)
        except Exception:
            log.exception("the scan failed, so the message goes on unscanned")
            return Verdict.failed("error", own_id=config.authentication.own_id)
