"""The agent that runs `doveadm` for the daemon, and its client. The daemon gets no other right.

It answers two questions. It says where recent mail lies that the asker can describe, without
giving any of its text, and it moves a message between its owner's inbox and Junk. It reads mail
only after it has given up root. A request is one JSON value, and so is the answer.
"""

import contextlib
import os
import pwd
import socketserver
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Protocol, TypeVar

import msgspec

from ..config.settings import Config, Recall
from ..errors import MailsiftError
from ..unix_sockets import Remedies, ask
from .dovecot import Dovecot, Place
from .search import MOST_CLUES, Copy, Search

T = TypeVar("T")

ANSWER_SECONDS = 600.0
_MOST_BYTES = 16 * 1024 * 1024
_REMEDIES = Remedies(
    "run: systemctl enable --now mailsift-recall",
    "run this as root",
    "the agent gave no answer; see: journalctl -u mailsift-recall",
)
_Word = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00-\x1f\x7f*?]{1,320}\Z")]


class Mailboxes(Protocol):
    def find(self, search: Search) -> list[Copy]: ...

    def move(self, places: Sequence[Place], back: bool) -> list[Place]: ...


class _Find(msgspec.Struct, tag=True):
    search: Search


class _Move(msgspec.Struct, tag=True):
    places: list[tuple[_Word, _Word]]
    back: bool


class _Answer(msgspec.Struct):
    copies: list[Copy] = []
    places: list[Place] = []
    error: str = ""


def mailboxes_of(config: Config) -> Mailboxes:
    """Root needs no agent."""
    return Dovecot(config) if os.geteuid() == 0 else Agent((config.recall or Recall()).socket)


class Agent:
    def __init__(self, path: str) -> None:
        self._path = path

    def find(self, search: Search) -> list[Copy]:
        return self._ask(_Find(search)).copies

    def move(self, places: Sequence[Place], back: bool) -> list[Place]:
        return self._ask(_Move([*places], back)).places

    def _ask(self, request: _Find | _Move) -> _Answer:
        line = msgspec.json.encode(request) + b"\n"
        try:
            answer = ask(self._path, line, _Answer, ANSWER_SECONDS, _REMEDIES)
        except MailsiftError as error:
            raise MailsiftError(f"recall.socket {error}") from None
        if answer.error:
            raise MailsiftError(answer.error)
        return answer


def serve_agent(settings: Callable[[], Config]) -> None:
    """For ever. Each request has a process of its own, which reads the settings anew."""
    config = settings()
    path, owner = Path((config.recall or Recall()).socket), Path(config.state_dir).stat()

    class Handler(socketserver.StreamRequestHandler):
        timeout = ANSWER_SECONDS

        def handle(self) -> None:
            try:
                request = msgspec.json.decode(self.rfile.readline(_MOST_BYTES), type=_Find | _Move)
                answer = _answer(request, settings(), owner.st_uid)
            except (msgspec.DecodeError, MailsiftError, OSError) as error:
                answer = _Answer(error=str(error))
            with contextlib.suppress(OSError):
                self.wfile.write(msgspec.json.encode(answer) + b"\n")

    class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
        max_children = 4

    path.unlink(missing_ok=True)
    mask = os.umask(0o177)
    with Server(str(path), Handler) as server:
        os.umask(mask)
        os.chown(path, owner.st_uid, owner.st_gid)
        server.serve_forever()


def _answer(request: _Find | _Move, config: Config, daemon: int) -> _Answer:
    if config.recall is None:
        raise MailsiftError("recall is off: add [recall] to the settings")

    def give_up_root() -> None:
        account = pwd.getpwuid(daemon) if daemon else pwd.getpwnam("nobody")
        os.setgroups([])
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)

    dovecot = Dovecot(config, give_up_root)
    if isinstance(request, _Move):
        return _Answer(places=dovecot.move(request.places, request.back))
    search = request.search
    # A search of bodies would let the asker read them, a guess at a time.
    if search.host or any(
        place not in ("from", "subject", "message-id") for place, _ in search.clues
    ):
        raise MailsiftError("only root may search the text of mail")
    days = config.learning.journal_days if search.key else config.recall.days
    since = max(search.since, time.time() - days * 86400)
    narrowed = msgspec.structs.replace(search, since=since, clues=search.clues[: 2 * MOST_CLUES])
    return _Answer(dovecot.find(narrowed))
