"""`learning.spool`: a folder where Dovecot's user leaves lessons, whether or not we are running.

A file holds a line of JSON and then the message, so that a shell script can write it. It is removed
only once its lesson is stored, and each user's lessons are taken in the order in which they were
left. Those who write there are trusted no further than at the socket: no link is followed, and no
lesson is the site's.
"""

import asyncio
import contextlib
import logging
import os
import secrets
import stat
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec

from ..config.settings import Config
from ..mail.values import LONGEST_USER
from ..sources.folders import is_for_good_mail
from .lesson_socket import MOST_BYTES

if TYPE_CHECKING:
    from .teaching import Teaching

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.25
RETRY_SECONDS = 5.0
_LONGEST_REQUEST = 4096


class Request(msgspec.Struct):
    spam: bool | None  # None forgets
    user: Annotated[str, msgspec.Meta(max_length=LONGEST_USER)]
    moved_to: str = ""  # the folder, if the mail has left Junk


def leave(folder: Path, raw: bytes, spam: bool | None, user: str) -> None:
    """Raises OSError. Writers cannot list the folder, so a name that is secret keeps it private."""
    path = folder / f"{secrets.token_hex(16)}.part"
    try:
        with path.open("xb") as file:
            os.fchmod(file.fileno(), 0o640)  # the folder gives it the daemon's group
            file.write(msgspec.json.encode(Request(spam, user)) + b"\n" + raw[:MOST_BYTES])
            file.flush()
            os.fsync(file.fileno())
        path.rename(path.with_suffix(".lesson"))
    finally:
        path.unlink(missing_ok=True)


def _read(path: Path) -> tuple[Request, bytes]:
    """Raises ValueError if it is no lesson."""
    if not stat.S_ISREG(path.lstat().st_mode):
        raise ValueError("it is not a plain file")
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        request = msgspec.json.decode(file.readline(_LONGEST_REQUEST), type=Request)
        raw = file.read(MOST_BYTES)
    if not request.user.strip():
        raise ValueError("it names no user")
    return request, raw


def _oldest_first(folder: Path) -> list[Path]:
    paths = (folder / name for name in os.listdir(folder) if name.endswith(".lesson"))
    return sorted(paths, key=lambda path: (path.lstat().st_mtime_ns, path.name))


class LessonSpool:
    def __init__(self, config: Callable[[], Config], teaching: "Teaching") -> None:
        self.problem: str | None = None
        self._config, self._teaching = config, teaching

    async def run(self) -> None:
        while True:
            learning, problem = self._config().learning, None
            try:
                if learning.socket:
                    with contextlib.suppress(FileNotFoundError):
                        problem = await self._take_in(Path(learning.spool))
            except OSError as error:
                problem = str(error)
            problem = problem and f"learning.spool: {problem}"
            if problem and problem != self.problem:
                log.warning("%s", problem)
            self.problem = problem
            await asyncio.sleep(RETRY_SECONDS if problem else LOOK_SECONDS)

    async def _take_in(self, folder: Path) -> str | None:
        """Says why some lessons still wait."""
        problem, held_up = None, set()
        for path in _oldest_first(folder):
            try:
                try:
                    request, raw = await asyncio.to_thread(_read, path)
                except (ValueError, msgspec.DecodeError) as error:
                    path.unlink()
                    log.warning("learning.spool: dropped %r: %.200r", path.name, str(error))
                    continue
                if request.user in held_up:
                    continue
                discarded = request.spam is False and not is_for_good_mail(request.moved_to)
                if discarded or await self._teaching.teach(raw, request.spam, request.user, "imap"):
                    path.unlink()
                else:
                    held_up.add(request.user)
                    problem = f"lessons are waiting: {self._teaching.fault}"
            except OSError as error:
                problem = str(error)
        return problem
