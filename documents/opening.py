"""Has the reader open a message's files. A bad file costs only its own evidence.

What is found does not depend on the load: a file is bounded by caps on its own CPU time and
memory, and any failure that is not the file's raises OSError. Starting a reader costs far more
than reading a file does, so one serves a process and its forks for as long as any of them lives.
"""

import asyncio
import atexit
import json
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from .choice import Chosen
from .wire import DIED, DONE, FAILED, OFFICE

HUNG_AFTER = 120.0  # seconds on the clock for one file, which may use one second of CPU
_LONGEST_ANSWER = 2 * 1024 * 1024  # bytes
_CHUNK = 64 * 1024
_READER = f"{__package__}.reader"


@dataclass(slots=True)
class Document:
    format: str
    text: str = ""
    links: list[str] = field(default_factory=list)
    codes: list[str] = field(default_factory=list)  # what its QR codes say


class _Reader:
    """Starts the reader at first use, and again if it has died."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def connect(self, timeout: float, files: Sequence[Chosen] = ()) -> socket.socket:
        """To a new process, which ends when this is closed. Never waits. Raises OSError."""
        ours, theirs = socket.socketpair()
        with theirs, self._lock, ExitStack() as on_failure:
            on_failure.enter_context(ours).settimeout(timeout)
            self._hand_over(theirs, OFFICE if any(f.format == "office" for f in files) else b".")
            on_failure.pop_all()
        return ours

    def _hand_over(self, connection: socket.socket, word: bytes) -> None:
        request = [word], [connection.fileno()]
        if self._running:
            with suppress(ConnectionError):
                socket.send_fds(self._running[1], *request)
                return
        self.end()
        requests, its_end = socket.socketpair()
        with its_end, ExitStack() as on_failure:
            on_failure.enter_context(requests).setblocking(False)
            socket.send_fds(requests, *request)
            command = [sys.executable, "-P", "-m", _READER]
            process = subprocess.Popen(
                command, stdin=its_end.fileno(), stdout=subprocess.DEVNULL, process_group=0
            )
            on_failure.pop_all()
        self._running = process, requests

    def end(self) -> None:
        if self._running:
            (process, requests), self._running = self._running, None
            with process, requests:
                process.kill()


_reader = _Reader()
end_reader = atexit.register(_reader.end)


def start_reader() -> None:
    """Have it load its libraries now, so that no message waits for that."""
    with suppress(OSError):  # it is raised again when a message needs the reader
        _reader.connect(0).close()


class _Exchange:
    """One file and the answer to it, without the I/O."""

    def __init__(self, file: Chosen) -> None:
        data = file.data()
        self.request = b"%s %d\n%s" % (file.format.encode(), len(data), data)
        self._format = file.format
        self._answer = bytearray()

    def feed(self, received: bytes) -> bool:
        """Whether the answer is complete."""
        if not received:
            why = self._answer.partition(FAILED)[2][:200]
            raise OSError(f"{_READER} failed: {why.decode(errors='replace') or 'it has ended'}")
        self._answer += received
        return received.endswith((DONE, DIED)) or len(self._answer) > _LONGEST_ANSWER

    @property
    def survived(self) -> bool:
        return self._answer.endswith(DONE)

    def document(self) -> Document:
        document = Document(self._format)
        for line in self._answer.split(b"\n")[:-1]:  # a cap may strike in the middle of a line
            with suppress(ValueError, TypeError, AttributeError):
                found = json.loads(line)
                document.text += found.get("text", "")
                document.links += found.get("links", [])
                document.codes += found.get("codes", [])
        return document


def open_documents(chosen: Sequence[Chosen]) -> list[Document]:
    """A Document for each file, which is empty if the file is unreadable. Raises OSError."""
    documents: list[Document] = []
    while len(documents) < len(chosen):
        with _reader.connect(HUNG_AFTER, chosen) as connection:
            for exchange in map(_Exchange, chosen[len(documents) :]):
                connection.sendall(exchange.request)
                while not exchange.feed(connection.recv(_CHUNK)):
                    pass
                documents.append(exchange.document())
                if not exchange.survived:
                    break
    return documents


async def open_apart(chosen: Sequence[Chosen]) -> list[Document]:
    """The same, while the event loop goes on. Cancelling it ends the work on the files."""
    loop = asyncio.get_running_loop()
    documents: list[Document] = []
    while len(documents) < len(chosen):
        with _reader.connect(0, chosen) as connection:
            for exchange in map(_Exchange, chosen[len(documents) :]):
                async with asyncio.timeout(HUNG_AFTER):  # a TimeoutError is an OSError
                    await loop.sock_sendall(connection, exchange.request)
                    while not exchange.feed(await loop.sock_recv(connection, _CHUNK)):
                        pass
                documents.append(exchange.document())
                if not exchange.survived:
                    break
    return documents
