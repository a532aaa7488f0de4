"""The control socket in the state folder, by which commands talk to the running daemon.

A request is a verb on a line, and the answer is one JSON value. The socket's mode says who may
ask. Mail does not depend on it: if it cannot be made, that is a warning.
"""

import asyncio
import contextlib
import logging
import os
import socket
import stat
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import msgspec

from ..errors import MailsiftError
from ..files import make_folder
from ..store.incidents import Summary
from ..store.outgoing import Sender
from .listeners import bind_unix

log = logging.getLogger(__name__)

NAME = "control.sock"
TIMEOUT = 5.0

_ANY_MODE = 0o7777


class ModelFacts(msgspec.Struct):
    path: str
    starter: bool
    created: str
    ham: int
    spam: int


class WorkerFacts(msgspec.Struct):
    pid: int
    messages: int


class Status(msgspec.Struct):
    """The answer to `status`. Counts are since the start."""

    pid: int
    started: str
    model: ModelFacts
    threshold: float
    listeners: list[tuple[str, str]]
    workers: list[WorkerFacts]
    worker_restarts: int
    counts: dict[str, int]
    reloads: dict[str, int]
    dns: dict[str, bool]
    problems: list[str]
    lessons: dict[str, int] = {}  # in the store, by class
    outgoing: dict[str, int] = {}
    senders: list[Sender] = []  # the top few of the last day, from the store
    incidents: list[Summary] = []  # of the last day
    running: bool = True


class Control:
    def __init__(self, verbs: Mapping[str, Callable[[], object]]) -> None:
        self._verbs = verbs
        self._folder: Path | None = None
        self._mode, self._warned = _ANY_MODE, False
        self._open = contextlib.ExitStack()

    async def listen_in(self, folder: Path) -> None:
        """Call it often: a socket or a folder that was deleted is made anew, no more open."""
        if folder != self._folder:
            self._folder, self._mode, self._warned = folder, _ANY_MODE, False
        elif self._is_in_place(folder):
            return
        self.close()
        try:
            self._make(folder)
            path = self._open.enter_context(_short_path(folder))
            server = await asyncio.start_unix_server(self._answer, sock=bind_unix(path))
        except OSError as error:
            if not self._warned:
                text = "cannot make %s (%s), so `status` will not find us"
                log.warning(text, folder / NAME, os.strerror(error.errno or 0))
            self._warned = True
            return
        self._warned = False
        self._open.callback(Path(path).unlink, missing_ok=True)
        self._open.callback(server.close)

    def _is_in_place(self, folder: Path) -> bool:
        """If so, the folder's mode is noted."""
        try:
            mode, _ = folder.stat().st_mode, (folder / NAME).stat()
        except OSError:
            return False
        self._mode = stat.S_IMODE(mode)
        return True

    def _make(self, folder: Path) -> None:
        """A worker may have made it first, and could not know the mode that it had."""
        make_folder(folder)
        mode = stat.S_IMODE(folder.stat().st_mode)
        self._mode &= mode
        if mode != self._mode:
            folder.chmod(self._mode)

    def close(self) -> None:
        with contextlib.suppress(OSError):  # a socket left behind is taken over at the next start
            self._open.close()

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
            line = await asyncio.wait_for(reader.readline(), TIMEOUT)
            if verb := self._verbs.get(line.decode().strip()):
                writer.write(msgspec.json.encode(verb()))


def ask_status(folder: Path) -> Status | None:
    """What the daemon with this state folder says of itself. None if there is none."""
    try:
        with _short_path(folder) as path, socket.socket(socket.AF_UNIX) as sock:
            sock.settimeout(TIMEOUT)
            sock.connect(path)
            sock.sendall(b"status\n")
            with sock.makefile("rb") as answer:
                return msgspec.json.decode(answer.read(), type=Status)
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
        return None
    except PermissionError:
        cause = "permission denied; run this as root or as the daemon's user"
    except TimeoutError:
        cause = f"the daemon did not answer within {TIMEOUT:.0f} seconds"
    except msgspec.DecodeError:
        cause = "the daemon's answer is not understood; restart it if mailsift was upgraded"
    raise MailsiftError(f"{folder / NAME}: {cause}")


@contextlib.contextmanager
def _short_path(folder: Path) -> Iterator[str]:
    """A name for the socket that fits in the 108 bytes of an address, however deep the folder."""
    descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{NAME}"
    finally:
        os.close(descriptor)
