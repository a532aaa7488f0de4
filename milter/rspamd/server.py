"""The entrance for Rspamd's clients: rspamc, Exim, and the plugins of OpenSMTPD, Haraka and maddy.

Mail is decided on as at the milter, and the client is told what to do with it. Nothing is kept,
so no mail can be lost here.
"""

import hmac
from functools import partial
from http import HTTPStatus
from pathlib import Path

from ...config.settings import Rspamd
from ...mail.raw_fields import END_OF_HEAD
from ...mail.tagging import has_long_head
from ...mail.values import IGNORED_LESSON, Envelope, Verdict
from ...pacing import aside
from ...sources.folders import is_for_good_mail
from ..actions import OVERLOADED_REPLY, REJECT_REPLY, Action, decide
from ..entrance import Entrance
from ..own_mail import departed, prepare
from ..submitter import UNKNOWN, Submitter, fields_in, submitter_of
from .replies import Result, delivery, result, signed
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
        login, fields = request.first("user"), partial(fields_in, message)
        submitter = submitter_of(config.signing, login, envelope.client_address, fields)
        if submitter != UNKNOWN:
            return await self._check_own(request, message, envelope, submitter)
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

    async def _check_own(
        self, request: Request, message: bytes, envelope: Envelope, submitter: Submitter
    ) -> Result:
        config = self.config()
        if signs := bool(config.signing.keys) and not request.legacy:  # Exim signs for itself
            self._demand_password(request, "signing is")  # any client can invent User and IP
        size, whole = request.size, request.whole
        departure = await prepare(
            self, message, envelope, submitter, size=size, whole=whole, signs=signs, folds=False
        )
        if departure.deferral:
            return result(Verdict.failed("outgoing"), "soft reject", departure.deferral)
        await departed(self, departure, envelope)
        if verdict := departure.verdict:
            answer = await aside(has_long_head(message), delivery, message, verdict, config.actions)
        else:
            answer = result(Verdict.failed("outgoing"))
        return signed(answer, departure.signatures, request.from_haraka)

    def _demand_password(self, request: Request, what: str) -> None:
        if not (password := _password(self.config().rspamd or Rspamd())):
            text = f"{what} not enabled: set rspamd.password or rspamd.password_file"
            raise RequestError(HTTPStatus.FORBIDDEN, text)
        if not hmac.compare_digest(password_of(request).encode(), password.encode()):
            raise RequestError(HTTPStatus.UNAUTHORIZED, "the password is wrong or missing")

    async def _learn(self, request: Request) -> Result:
        self._demand_password(request, "lessons are")
        if not self.feedback:
            raise RequestError(HTTPStatus.FORBIDDEN, "lessons are not enabled")
        if not request.whole:
            raise too_big(self.config().limits.message_size)
        if not request.message.strip():
            raise RequestError(HTTPStatus.BAD_REQUEST, "the message is empty")
        spam, user = LESSONS[request.path], teacher_of(request)
        if not (spam or is_for_good_mail(request.first("moved-to") or "")):
            return {"success": True}
        told = await self.feedback.tell(request.message, spam, user, "rspamc")
        if told == "ignored":
            raise RequestError(HTTPStatus.BAD_REQUEST, IGNORED_LESSON)
        if told == "failed":
            text = "the lesson was not stored: see mailsift's log"
            raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, text)
        return {"success": True}


def _password(settings: Rspamd) -> str:
    """The file is read for each request, so a new password needs no reload."""
    if settings.password_file is None:
        return (settings.password or "").strip()
    try:
        return Path(settings.password_file).read_text("utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        text = f"mailsift cannot read rspamd.password_file: {cause}"
        raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, text) from None
