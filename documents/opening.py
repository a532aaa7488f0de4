"""Has the reader open a message's PDFs and images. Whatever goes wrong costs only their evidence.

Starting a reader costs ten times what reading a file does, so one serves a process and its forks
for as long as any of them lives.
"""

import asyncio
import atexit
import json
import logging
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from .choice import MAX_BYTES, Chosen

log = logging.getLogger(__name__)

READ_TIME = 4.0  # seconds on the clock for all the files of a message
MAX_OPEN = 4  # files at once, for one process that scans
_GRACE = 5.0  # for a reader to start on a busy machine
_LONGEST_ANSWER = 1024 * 1024  # bytes
_READER = Path(__file__).with_name("reader.py")
_waiters = ThreadPoolExecutor(MAX_OPEN, "documents")  # it starts threads only when used


@dataclass(slots=True)
class Document:
    kind: str
    text: str = ""
    links: list[str] = field(default_factory=list)
    codes: list[str] = field(default_factory=list)  # what its QR codes say


class _Reader:
    """Starts the reader at first use, and again if it has died."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def connect(self, kind: str) -> socket.socket:
        """To a process that reads one file of this kind. Raises OSError."""
        ours, theirs = socket.socketpair()
        request = [kind[0].encode()], [theirs.fileno()]
        with theirs, self._lock:
            if self._running:
                with suppress(ConnectionError):
                    socket.send_fds(self._running[1], *request)
                    return ours
            self.end()
            requests, its_end = socket.socketpair()
            requests.settimeout(_GRACE)
            with its_end:
                socket.send_fds(requests, *request)
                command = [sys.executable, "-P", str(_READER)]
                process = subprocess.Popen(
                    command, stdin=its_end.fileno(), stdout=subprocess.DEVNULL, process_group=0
                )
            self._running = process, requests
        return ours

    def end(self) -> None:
        if self._running:
            (process, requests), self._running = self._running, None
            with process, requests:
                process.kill()


_reader = _Reader()
end_reader = atexit.register(_reader.end)


def start_reader() -> None:
    """Have it load its libraries now, so that no message waits for that."""
    for kind in MAX_BYTES:
        with suppress(OSError):  # it is logged when a message needs the reader
            _reader.connect(kind).close()


def _read(document: Document, data: bytes, seconds: float) -> None:
    with _reader.connect(document.kind) as connection, connection.makefile("rb") as answer:
        connection.settimeout(seconds + _GRACE)
        connection.sendall(b"%f\n%s" % (seconds, data))
        connection.shutdown(socket.SHUT_WR)
        lines = answer.read(_LONGEST_ANSWER).splitlines()
    for line in lines:
        # A cap may strike in the middle of a line, and a library may print a warning.
        with suppress(ValueError, TypeError, AttributeError):
            found = json.loads(line)
            document.text += found.get("text", "")
            document.links += found.get("links", [])
            document.codes += found.get("codes", [])


def open_documents(chosen: list[Chosen], seconds: float = READ_TIME) -> list[Document]:
    """A Document for each file, which is empty if the file could not be read."""
    documents, deadline = [Document(kind) for kind, _ in chosen], time.monotonic() + seconds
    try:
        for document, (kind, part) in zip(documents, chosen, strict=True):
            if (left := deadline - time.monotonic()) > 0.001:
                _read(document, part.data(MAX_BYTES[kind]), left)
    except OSError as error:
        log.warning("cannot open a message's PDFs and images: %s: %s", _READER, error)
    return documents


async def open_apart(chosen: list[Chosen], seconds: float) -> list[Document]:
    """The same, while the event loop goes on. It gives up after `seconds`, queueing included."""
    loop = asyncio.get_running_loop()
    # The reader stops sooner, so that what it did read comes in time.
    reading = loop.run_in_executor(_waiters, open_documents, chosen, min(READ_TIME, 0.8 * seconds))
    try:
        return await asyncio.wait_for(reading, seconds)
    except TimeoutError:
        log.warning("no time to open a message's PDFs and images; it is judged without them")
    except Exception:
        log.exception("opening PDFs and images failed; the message is judged without them")
    return []
