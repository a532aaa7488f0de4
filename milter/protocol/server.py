"""The milter, for Postfix and Sendmail, on a TCP or Unix socket.

What becomes of our own senders' mail is decided in `own_mail`.
A message that is too big, or whose scan fails, goes on marked as unscanned. A client that is not
allowed, or not understood, is disconnected, and the MTA's default action decides. Over the limit
on connections, memory or waiting, mail is deferred.

Nothing but a `reject` in the settings gives a 5xx. Honeypots are taken off the envelope, and a
message for them alone is discarded.
"""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Iterator
from operator import length_hint

from ...mail.mime import MAX_HEADER_BYTES
from ...mail.tagging import LONG_HEAD
from ...mail.values import Envelope, Verdict
from ...pacing import aside
from ..actions import NOT_KEPT_REPLY, OVERLOADED_REPLY, REJECT_REPLY, Action, decide
from ..entrance import Entrance
from ..link import Link
from ..own_mail import Departure, departed, prepare
from ..signing import FIELD
from ..submitter import UNKNOWN, Submitter, submitter_of
from .dialogue import (
    CONTINUE,
    MAX_RECIPIENTS,
    REMOVE_RECIPIENTS,
    REPLACE_BODY,
    Dialogue,
    Mail,
    negotiate,
)
from .edits import DISCARD, answer, foldings, insertions, new_body, refusal, removals
from .packets import Decoder, Packet, ProtocolError, encode

log = logging.getLogger(__name__)

IDLE_SECONDS = 7200.0  # the MTA is silent for as long as its client takes to send the message
STOP_SECONDS = 30.0  # at shutdown, how long an MTA may take to finish a message
STOP_IDLE_SECONDS = 1.0  # and to show that it has one, since it holds back unanswered commands
TOO_MANY_FIELDS = b"451 4.3.4 This message has more header fields than mailsift can hold"
NO_MEMORY = b"451 4.3.1 mailsift is at its limits.buffered_bytes, try again later"
TURN_AWAY_SECONDS = 10.0  # for an MTA over the limit on connections to ask its first question
TEMPFAIL, ACCEPT = encode(b"t"), encode(b"a")
_FINAL_ANSWERS = {
    Action.REJECT: refusal(REJECT_REPLY),
    Action.DISCARD: DISCARD,
    Action.DEFER: refusal(NOT_KEPT_REPLY),
    Action.DEFER_FOR_LOAD: refusal(OVERLOADED_REPLY),
}

_MANY_PACKETS = 2000  # that are handled in one turn
_MAX_OPENING = 4096  # bytes of a packet on such a connection
_USUAL_PACKET = 128 * 1024  # no larger one is read on after `shed`
_PACKET_OVERHEAD = 100  # bytes that Python needs to hold a packet, beside its data
_QUICK_ACK = getattr(socket, "TCP_QUICKACK", None)  # Linux only


class MilterServer(Entrance):
    def _client(self) -> "MilterSession":
        return MilterSession(self)


class MilterSession(Link):
    """One connection from the MTA."""

    _admitted = _ended = _clogged = False
    _packets: Iterator[Packet] = iter(())  # that wait behind a message
    _last_read = 0
    _ending: Mail | None = None  # while the budget decides on a message that has just ended

    def __init__(self, server: Entrance) -> None:
        super().__init__(server)
        self._decoder = Decoder()
        self._dialogue = Dialogue(lambda: server.config().limits.message_size)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        peer = transport.get_extra_info("peername")
        self._local = isinstance(peer, str | bytes)
        if not self._server.admits(peer):
            log.warning("refused a milter connection from %s: not in `allow`", peer and peer[0])
            transport.close()
        elif self._server.budget.admit(self):
            self._admitted = True
        else:
            self._server.refused("connections")
            self._server.budget.turn_away(self)

    def data_received(self, data: bytes) -> None:
        self._heard(data)
        try:
            packets = self._decoder.feed(data, _MANY_PACKETS)
            if not self._admitted:
                self._turn_away(packets)
                return
        except ProtocolError as error:
            self._give_up(error)
            return
        if self._decoder.behind:
            self._give_way()
        if length_hint(self._packets):
            packets[:0] = self._packets
        self._packets, self._last_read = iter(packets), len(data)
        if self.busy or self._clogged:
            self._server.budget.hold(self, self.held + len(data) + _PACKET_OVERHEAD * len(packets))
            self._pause()
            return
        if self._advance() or self._local or not _QUICK_ACK or self._transport.is_closing():
            return
        # With no reply to carry it, the ACK is 40 ms late, and the MTA waits for it.
        self._transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, _QUICK_ACK, 1)

    def eof_received(self) -> bool:
        self._ended = True
        return self.busy or self._clogged  # it may still wait for replies

    def pause_writing(self) -> None:
        self._clogged = True

    def resume_writing(self) -> None:
        self._clogged = False
        self._server.loop.call_soon(self._go_on)

    def connection_lost(self, exc: Exception | None) -> None:
        if exc and self._dialogue.in_message:
            log.warning("lost a milter connection in the middle of a message: %r", exc)
        super().connection_lost(exc)

    def check(self, now: float) -> None:
        in_message = self._dialogue.in_message
        idle = IDLE_SECONDS if self._admitted else TURN_AWAY_SECONDS
        grace = STOP_SECONDS if in_message else STOP_IDLE_SECONDS
        if now >= min(self._heard_at + idle, self._server.stopped_at + grace):
            if in_message:
                log.warning("lost a milter connection in the middle of a message: timed out")
            self._transport.abort()

    def shed(self) -> None:
        self._server.refused("buffered_bytes")
        (self._ending or self._dialogue.mail).drop()
        if self._clogged or self._decoder.held > _USUAL_PACKET:
            self._close_with_failure()

    def evict(self) -> None:
        if self._admitted:
            self._server.refused("connections")
        self._close_with_failure()

    def _close_with_failure(self) -> None:
        """The MTA finds the reply when it next asks, if it does not find us gone first."""
        if self._dialogue.negotiated:
            self._write(self._failure())
        self._close()

    def _failure(self) -> bytes:
        return ACCEPT if self._server.config().actions.shadow else TEMPFAIL

    def _turn_away(self, packets: list[Packet]) -> None:
        """Hanging up would leave it to the MTA's default action, which may be to accept."""
        for command, data in packets:
            if command == b"O":
                self._write(negotiate(data[:12], 0)[0])  # so that it waits for each reply
            elif command != b"D":
                self._write(self._failure())
                self._close()
        if self._clogged or self._decoder.held > _MAX_OPENING:
            self._transport.abort()

    def _go_on(self) -> None:
        if self.busy or self._clogged or self._transport.is_closing():
            return
        self._advance()
        if self.busy:
            return
        if self._decoder.behind:
            self._catch_up()
        elif self._ended:
            self._close()
        else:
            super()._go_on()

    def _catch_up(self) -> None:
        """The connection stays paused, and others have their turn before these are handled."""
        try:
            self._packets = iter(self._decoder.feed(b"", _MANY_PACKETS))
        except ProtocolError as error:
            self._give_up(error)
        else:
            self._server.take_turn(self._go_on)

    def _advance(self) -> bool:
        """Handle the packets up to the end of a message. Says whether any gets a reply."""
        dialogue = self._dialogue
        try:
            replies, mail = dialogue.advance(self._packets)
        except ProtocolError as error:
            self._give_up(error)
            return True
        if replies:
            self._write(replies)
        if dialogue.over:
            self._close()
            return True
        held = self._decoder.held + self._transport.get_write_buffer_size()
        if mail is None:
            self._server.budget.hold(self, held + dialogue.mail.held)
            return bool(replies)
        if waiting := length_hint(self._packets):
            held += self._last_read + _PACKET_OVERHEAD * waiting
        self._ending = mail
        self._server.budget.hold(self, held + mail.held)
        self._ending = None
        self._work(self._reply_to(mail))
        return True

    def _write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    def _close(self) -> None:
        if self._clogged:
            self._transport.abort()  # an MTA that does not read would keep it open
        else:
            self._transport.close()

    def _give_up(self, error: ProtocolError) -> None:
        log.warning("closed a milter connection: %s", error)
        self._close()

    async def _reply_to(self, mail: Mail) -> None:
        self._write(await self._answer(mail))
        self._server.budget.served(self)

    def _edits(self, mail: Mail, verdict: Verdict) -> Awaitable[bytes]:
        slow, actions = mail.header_memory > LONG_HEAD, self._server.config().actions
        manner = self._dialogue.leading_space, self._dialogue.stalwart
        return aside(slow, answer, mail.fields, verdict, actions, *manner)

    def _submitter(self, mail: Mail, envelope: Envelope) -> Submitter:
        return submitter_of(
            self._server.config().signing,
            mail.login,
            envelope.client_address,
            lambda: None if mail.dropped or mail.header_memory > MAX_HEADER_BYTES else mail.fields,
            self._dialogue.by_sendmail,
        )

    async def _answer_own(self, mail: Mail, envelope: Envelope, submitter: Submitter) -> bytes:
        server, dialogue = self._server, self._dialogue
        if mail.dropped and server.config().signing.keys:
            return refusal(NO_MEMORY)  # unsigned, it might bounce
        raw = b"" if mail.dropped else mail.raw()
        departure = await prepare(
            server,
            raw,
            envelope,
            submitter,
            size=mail.size,
            whole=not (mail.dropped or mail.too_big or mail.fields_lost),
            folds=bool(dialogue.allowed & REPLACE_BODY) and not dialogue.stalwart,
        )
        if departure.deferral:
            return refusal(departure.deferral)
        await departed(server, departure, envelope)
        slow = departure.folded is not raw or mail.header_memory > LONG_HEAD
        return await aside(slow, self._own_edits, mail, raw, departure)

    def _own_edits(self, mail: Mail, raw: bytes, departure: Departure) -> bytes:
        """Fields are named by their number, so they are changed before any is added or removed."""
        manner = self._dialogue.leading_space, self._dialogue.stalwart
        edits, body, fields = b"", b"", mail.fields
        if departure.folded is not raw:
            edits, fields = foldings(fields, self._dialogue.leading_space)
            body = new_body(raw, departure.folded)
        if departure.verdict:
            actions = self._server.config().actions
            edits += answer(fields, departure.verdict, actions, *manner).removesuffix(CONTINUE)
        return edits + insertions(FIELD, departure.signatures, *manner) + body + CONTINUE

    async def _answer(self, mail: Mail) -> bytes:
        server, config = self._server, self._server.config()
        envelope = self._dialogue.envelope(mail)
        if (submitter := self._submitter(mail, envelope)) != UNKNOWN:
            return await self._answer_own(mail, envelope, submitter)
        if mail.dropped:
            return CONTINUE if config.actions.shadow else refusal(NO_MEMORY)
        if mail.fields_lost:
            log.warning("mail deferred: queue id %s has too many header fields", mail.queue_id)
            # Among the lost fields may be forged verdicts, which we could not remove.
            return CONTINUE if config.actions.shadow else refusal(TOO_MANY_FIELDS)
        if mail.too_big:  # honeypots stay too: we drop only what we can keep
            return await self._edits(mail, server.too_big_to_scan(envelope, mail.size))
        real, trapped = server.part_recipients(mail.recipients)
        decision = await decide(
            server,
            mail.raw(),
            envelope._replace(recipients=real),
            trapped,
            honeypots_go_on=config.actions.shadow,
            all_recipients_known=len(mail.recipients) < MAX_RECIPIENTS,
        )
        if decision.action is not Action.DEFER_FOR_LOAD:
            await decision.keep_copy()
        decision.settle(decision.fate)
        if decision.action is not Action.DELIVER:
            return _FINAL_ANSWERS[decision.action]
        edits = await self._edits(mail, decision.verdict)
        if not trapped or config.actions.shadow or not self._dialogue.allowed & REMOVE_RECIPIENTS:
            return edits
        unwanted, spelled = set(trapped), zip(mail.recipients, mail.paths, strict=True)
        return removals([path for address, path in spelled if address in unwanted]) + edits
