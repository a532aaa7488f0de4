"""The program that opens attached files. Only it imports the libraries that parse them.

The files of each message are read in a process of their own, which the kernel ends at a cap on
CPU time or memory. So the reader itself never holds mail. It ends when all who could ask it have
gone. It imports little of mailsift, to stay small, and runs no script and follows no link.
"""

import ctypes
import gc
import json
import os
import resource
import select
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, NoReturn

from .formats import found, images, office, pdf
from .wire import DIED, DONE, FAILED, OFFICE

CPU_TIME = 1.0  # seconds for each file
MEMORY = 512 * 1024 * 1024

_FORMATS = {b"pdf": pdf.read, b"office": office.read, b"image": images.read}
# How a child ends when no file is to blame. A parser that is out of memory ends in many ways.
_FROM_OUTSIDE = (0, -signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT)


class _Child(NamedTuple):
    pid: int
    connection: int
    line: int  # a socket to it, which hangs up when it ends


def _findings(format: bytes, data: bytes) -> Iterator[found.Found]:
    try:
        yield from _FORMATS[format](data)
    except ImportError:
        raise
    except BaseException:  # noqa: BLE001 - the file has no more to say; Rust panics with this
        return


def _answer(connection: socket.socket) -> None:
    requests = connection.makefile("rb")
    while line := requests.readline():
        format, size = line.split()
        data = requests.read(int(size))
        signal.setitimer(signal.ITIMER_PROF, CPU_TIME)
        for each in _findings(format, data):
            connection.sendall(json.dumps(each).encode() + b"\n")
        signal.setitimer(signal.ITIMER_PROF, 0)
        connection.sendall(DONE)


def _be_child(line: socket.socket, others: list[int]) -> NoReturn:
    try:
        os.dup2(1, 0)  # in place of the socket on which other people's files come
        os.dup2(1, 2)  # to nowhere, since what a parser prints may quote the mail
        for other in others:
            os.close(other)
        with socket.socket(fileno=socket.recv_fds(line, 1, 1)[1][0]) as asker:
            try:
                _answer(asker)
            except ImportError as error:
                asker.sendall(FAILED + str(error).encode())
    finally:
        os._exit(0)


class _Children:
    """Ends a child whose asker has gone, and tells an asker whose file has ended its child."""

    def __init__(self) -> None:
        self._poll = select.poll()
        self._poll.register(0, select.POLLIN)
        self._watched: dict[int, _Child] = {}
        self._spare: tuple[int, socket.socket] | None = None

    def _fork(self) -> tuple[int, socket.socket]:
        line, its_end = socket.socketpair()
        with its_end:
            if not (pid := os.fork()):
                _be_child(its_end, [line.fileno(), *self._watched])
        return pid, line

    def start(self, connection: int) -> None:
        (pid, line), self._spare = self._spare or self._fork(), None
        with suppress(ConnectionError):  # that it has died is seen below
            socket.send_fds(line, [b"."], [connection])
        child = _Child(pid, connection, line.detach())
        for each in (child.connection, child.line):
            self._watched[each] = child
            self._poll.register(each, select.POLLHUP)

    def wait_for_request(self) -> None:
        while True:
            if not (self._spare or self._watched):  # now, while no message waits
                self._spare = self._fork()
            ready = [each for each, _ in self._poll.poll()]
            for child in {self._watched[each] for each in ready if each}:
                self._end(child)
            if 0 in ready:
                return

    def _end(self, child: _Child) -> None:
        os.kill(child.pid, signal.SIGKILL)  # one that is ending already keeps its status
        if os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1]) not in _FROM_OUTSIDE:
            with suppress(OSError):
                os.set_blocking(child.connection, False)
                os.write(child.connection, DIED)
        for each in (child.connection, child.line):
            self._poll.unregister(each)
            del self._watched[each]
            os.close(each)


def _prepare() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, no status could be had
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    images.warm_up()
    pdf.warm_up()
    gc.collect()
    gc.freeze()  # a collector that walked these objects would make each child copy their pages
    if sys.platform == "linux":  # macOS refuses this limit
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    with suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)


def main() -> None:
    _prepare()
    requests, children = socket.socket(fileno=0), _Children()
    while True:
        children.wait_for_request()
        word, connections, _, _ = socket.recv_fds(requests, 1, 1)
        if not connections:
            return
        children.start(connections[0])
        if word == OFFICE:
            with suppress(ImportError):  # the child reports it
                office.warm_up()


if __name__ == "__main__":
    main()
