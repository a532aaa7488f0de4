"""The entrance for Rspamd's clients: rspamc, Exim, and the plugins of OpenSMTPD, Haraka and maddy.

Mail is decided on as at the milter, and the client is told what to do with it. Nothing is kept,
so no mail can be lost here.
"""

import asyncio
import hmac
from http import HTTPStatus
from pathlib import Path

from ...config.settings import Rspamd, Signing
from ...mail.mime import MAX_HEADER_BYTES
from ...mail.tagging import has_long_head
from ...mail.values import Envelope, Verdict
from ...pacing import aside
from ..actions import OVERLOADED_REPLY, REJECT_REPLY, SPAM_LIMIT_REPLY, Action, decide
from ..entrance import Entrance
from ..signing import is_local, not_signed, signatures
from .replies import END_OF_HEAD, Result, delivery, fields_of, outgoing, result
from .requests import (
    LESSONS,
    SCANS,
    Request,
    RequestError,
    open_envelope,
    password_of,
    teacher_of,
    too_big,
)
from .session import RspamdSession


class RspamdServer(Entrance):
    def _client(self) -> RspamdSession:
        return RspamdSession(self, self._answer)

    async def _answer(self, request: Request) -> Result | bytes:
        """Raises `RequestError`."""
        if request.path == "/ping":
            return b"pong\r\n"
        if request.path in SCANS:
            return await self._check(request)
        if request.path in LESSONS:
            return await self._learn(request)
        text = "mailsift answers /checkv2, /ping, /learnspam and /learnham"
        raise RequestError(HTTPStatus.NOT_FOUND, text)

    async def _check(self, request: Request) -> Result:
        config = self.config()
        message, envelope = open_envelope(request)
        if request.first("user") or _began_here(config.signing, message, envelope):
            return await self._check_own(request, message, envelope)
        if request.whole:
            real, trapped = self.part_recipients(list(envelope.recipients))
            # The protocol has no way to drop a recipient.
            decision = await decide(
                self, message, envelope._replace(recipients=real), trapped, honeypots_go_on=True
            )
            verdict = decision.verdict
            if decision.action is Action.DEFER_FOR_LOAD:
                decision.settle(decision.fate)
                return result(verdict, "soft reject", OVERLOADED_REPLY)
            await decision.keep_copy()
            decision.settle(decision.fate)
            if decision.action is Action.REJECT:
                return result(verdict, "reject", REJECT_REPLY)
        elif END_OF_HEAD.search(message):
            verdict = self.too_big_to_scan(envelope, request.size)
        else:  # among the lost fields may be forged verdicts
            raise too_big(config.limits.message_size)
        return await aside(has_long_head(message), delivery, message, verdict, config.actions)

    async def _check_own(self, request: Request, message: bytes, envelope: Envelope) -> Result:
        """Our own senders' mail gets only its DKIM signatures."""
        signing, login = self.config().signing, request.first("user") or None
        user = login or envelope.sender or ""
        if await self.defers_user(user, envelope, request.size):
            return result(Verdict.failed("spam_limit"), "soft reject", SPAM_LIMIT_REPLY)
        await self.sent(user, message, envelope, request.whole)
        if not signing.keys or request.legacy:  # Exim signs for itself
            values = []
        elif request.whole:
            values = await asyncio.to_thread(signatures, signing, message, envelope, login)
        else:
            values = not_signed(envelope, "it is too big to hold")
        return outgoing(values, request.from_haraka)

    async def _learn(self, request: Request) -> Result:
        password = _password(self.config().rspamd or Rspamd())
        if not (password and self.feedback):
            text = "lessons are not enabled: set rspamd.password or rspamd.password_file"
            raise RequestError(HTTPStatus.FORBIDDEN, text)
        if not hmac.compare_digest(password_of(request).encode(), password.encode()):
            raise RequestError(HTTPStatus.UNAUTHORIZED, "the password is wrong or missing")
        if not request.whole:
            raise too_big(self.config().limits.message_size)
        if not request.message.strip():
            raise RequestError(HTTPStatus.BAD_REQUEST, "the message is empty")
        user = await aside(has_long_head(request.message), teacher_of, request)
        if not await self.feedback.tell(request.message, LESSONS[request.path], user, "rspamc"):
            text = "the lesson was not stored: see mailsift's log"
            raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, text)
        return {"success": True}


def _began_here(signing: Signing, message: bytes, envelope: Envelope) -> bool:
    if not is_local(signing, envelope.client_address, ()):
        return False
    end = END_OF_HEAD.search(message, 0, MAX_HEADER_BYTES)
    received = (value for name, value in fields_of(message) if name.strip().lower() == b"received")
    return end is not None and is_local(signing, envelope.client_address, received)


def _password(settings: Rspamd) -> str:
    """The file is read for each lesson, so a new password needs no reload."""
    if settings.password_file is None:
        return (settings.password or "").strip()
    try:
        return Path(settings.password_file).read_text("utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        text = f"mailsift cannot read rspamd.password_file: {cause}"
        raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, text) from None
