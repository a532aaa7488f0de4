"""The milter, for Postfix and Sendmail, on a TCP or Unix socket.

Our users' authenticated mail passes untouched. A message that is too big, or whose scan fails,
goes on marked as unscanned. A client that is not allowed, or not understood, is disconnected,
and the MTA's default action decides. Nothing but `actions.reject` gives a 5xx. Honeypots are taken
off the envelope, and a message for them alone is discarded.
"""

import asyncio
import logging
import math
import socket
from collections.abc import Callable

from ..config import Config
from ..mail.values import Feedback, Scan, Verdict
from .actions import rejects
from .dialogue import CONTINUE, MAX_RECIPIENTS, Dialogue, Mail
from .edits import DISCARD, answer, refusal, removals
from .entrance import StreamEntrance
from .packets import Decoder, ProtocolError

log = logging.getLogger(__name__)

IDLE_SECONDS = 7200.0  # the MTA is silent for as long as its client takes to send the message
STOP_SECONDS = 30.0  # at shutdown, how long an MTA may take to finish a message
STOP_IDLE_SECONDS = 1.0  # and to show that it has one, since it holds back unanswered commands
TOO_MANY_FIELDS = b"451 4.3.4 This message has more header fields than mailsift can hold"

_READ_SIZE = 256 * 1024
_QUICK_ACK = getattr(socket, "TCP_QUICKACK", None)  # Linux only


class MilterServer(StreamEntrance):
    def __init__(
        self, scan: Scan, config: Callable[[], Config], feedback: Feedback | None = None
    ) -> None:
        super().__init__(scan, config, feedback)
        self.stopped_at = math.inf
        self._sessions: set[Session] = set()

    async def stop(self) -> None:
        """Stop accepting, finish the messages in flight, and close the idle connections."""
        self.stopped_at = asyncio.get_running_loop().time()
        for session in self._sessions:
            session.wind_down()
        await self._close(None)  # each session has a deadline of its own

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = writer.get_extra_info("peername")
        if not self.admits(peer):
            log.warning("refused a milter connection from %s: not in `allow`", peer and peer[0])
            writer.close()
            return
        session = Session(self, reader, writer, local=isinstance(peer, str | bytes))
        self._sessions.add(session)
        try:
            await session.run()
        finally:
            self._sessions.discard(session)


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
        server, config = self._server, self._server.config()
        envelope = self._dialogue.envelope(mail)
        if mail.login:
            if server.feedback:
                server.feedback.sent(mail.raw(), envelope)
            return CONTINUE
        if mail.fields_lost:
            log.warning("mail deferred: queue id %s has too many header fields", mail.queue_id)
            # Among the lost fields may be forged verdicts, which we could not remove.
            return CONTINUE if config.actions.shadow else refusal(TOO_MANY_FIELDS)
        if mail.too_big:  # honeypots stay too: we drop only what we can keep
            log.warning("queue id %s goes on unscanned: over limits.message_size", mail.queue_id)
            verdict = Verdict.failed("size", own_id=config.authentication.own_id)
            return answer(mail.fields, verdict, config.actions, self._dialogue.leading_space)
        raw = mail.raw()
        mail.body.clear()
        real, trapped = server.part_recipients(mail.recipients)
        verdict = await server.judge(raw, envelope._replace(recipients=real or trapped))
        edits = answer(mail.fields, verdict, config.actions, self._dialogue.leading_space)
        if not trapped:
            return edits
        await server.trap(raw, envelope._replace(recipients=trapped), verdict)
        if config.actions.shadow:
            return edits
        if not real and len(trapped) < MAX_RECIPIENTS:  # or there may be some that we forgot
            return DISCARD
        if rejects(verdict, config.actions) or not self._dialogue.may_remove_recipients:
            return edits
        unwanted, spelled = set(trapped), zip(mail.recipients, mail.paths, strict=True)
        return removals([path for address, path in spelled if address in unwanted]) + edits
