"""`learning.socket`, by which Dovecot's user hands in lessons, and its client.

A request is a line of JSON, then the message; the answer is one JSON object. It takes a user's
lesson and nothing else. The client runs while someone waits, so this module stays light.
"""

import asyncio
import contextlib
import logging
import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec

from ..config.settings import Learning
from ..errors import MailsiftError
from ..mail.values import LONGEST_USER
from ..unix_sockets import Remedies, ask
from .listeners import bind_unix

if TYPE_CHECKING:
    from .teaching import Teaching

log = logging.getLogger(__name__)

MOST_BYTES = 16 * 1024 * 1024  # the client sends no more of a message than this
MOST_CLIENTS = 16  # that are read from at once
READ_SECONDS = 5.0
ANSWER_SECONDS = 15.0

_REMEDIES = Remedies(
    "start mailsift with learning.socket set",
    "this user must be in the group learning.socket_group",
    "the answer is not that of learning.socket",
)


class Request(msgspec.Struct, forbid_unknown_fields=True):
    spam: bool | None  # None forgets
    user: Annotated[str, msgspec.Meta(max_length=LONGEST_USER)]
    size: Annotated[int, msgspec.Meta(ge=0, le=MOST_BYTES)]


class Answer(msgspec.Struct):
    outcome: str = ""
    before: float = 0.0
    after: float = 0.0
    caveat: str = ""
    error: str | None = None


def hand_in(path: Path, raw: bytes, spam: bool | None, user: str) -> Answer:
    raw = raw[:MOST_BYTES]
    request = msgspec.json.encode(Request(spam, user, len(raw))) + b"\n" + raw
    answer = ask(str(path), request, Answer, ANSWER_SECONDS, _REMEDIES)
    if answer.error is not None:
        raise MailsiftError(f"{path}: {answer.error}")
    return answer


class LessonSocket:
    """Mail does not depend on it: if it cannot be made, that is a warning."""

    def __init__(self, teaching: "Teaching") -> None:
        self.problem: str | None = None
        self._teaching = teaching
        self._wanted: tuple[str | None, str | None] = (None, None)
        self._open = contextlib.ExitStack()
        self._turn = asyncio.Semaphore(MOST_CLIENTS)

    async def listen(self, learning: Learning) -> None:
        path, group = wanted = learning.socket, learning.socket_group
        if wanted == self._wanted and not self.problem and not self.deleted:
            return
        self.close()
        self._wanted, self.problem = wanted, None
        if path is None:
            return
        step = f"make {path}"
        try:
            sock = self._open.enter_context(bind_unix(path))
            self._open.callback(os.unlink, path)
            if group:
                step = f"give {path} to the group {group}, of which we must be a member"
                shutil.chown(path, group=group)
            self._open.callback((await asyncio.start_unix_server(self._serve, sock=sock)).close)
        except (OSError, LookupError) as error:
            self.close()
            self.problem = f"learning.socket: cannot {step}: {error}"
            log.warning("%s", self.problem)

    @property
    def deleted(self) -> bool:
        path = self._wanted[0]
        return path is not None and not self.problem and not os.path.exists(path)

    def close(self) -> None:
        with contextlib.suppress(OSError):  # a socket left behind is taken over at the next start
            self._open.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
            async with self._turn:
                writer.write(msgspec.json.encode(await self._answer(reader)) + b"\n")

    async def _answer(self, reader: asyncio.StreamReader) -> Answer:
        async with asyncio.timeout(READ_SECONDS):
            try:
                request = msgspec.json.decode(await reader.readline(), type=Request)
            except (ValueError, msgspec.DecodeError) as error:
                return Answer(error=f"that is no lesson: {str(error)[:200]}")
            if not request.user.strip():  # which would be the admin, whose lessons hold for all
                return Answer(error="a lesson through the socket must name its user")
            raw = await reader.readexactly(request.size)
        receipt = await self._teaching.teach(raw, request.spam, request.user, "imap")
        if receipt is None:
            return Answer(error=self._teaching.fault)
        return Answer(receipt.outcome, float(receipt.before), float(receipt.after), receipt.caveat)
