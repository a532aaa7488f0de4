"""The process that forks the workers.

The supervisor has threads and a running event loop, and neither survives a fork. So this process
is split off before they exist, and does nothing else. Workers share its imported code.
It leaves its log lines to the supervisor, since a stalled log would keep it from forking.
Nor could the supervisor replace it, so it keeps a sleeping copy of itself: each replaces the other.
"""

import contextlib
import logging
import os
import selectors
import signal
import socket
import time
from collections.abc import Callable
from functools import partial

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0

Work = Callable[[int, socket.socket], None]


class Forker:
    """Runs `work(slot, channel)` in a new process on request.

    It takes the `sockets` over from the caller, and calls `let_go` to be rid of the rest.
    """

    def __init__(self, work: Work, sockets: list[socket.socket], let_go: Callable[[], None]):
        self.requests, theirs = _pair()

        def serve() -> None:
            self.requests.close()
            let_go()
            _fork_on_request(theirs, work, sockets)

        self._pid = _fork(serve)
        for sock in (theirs, *sockets):
            sock.close()

    def spawn(self, slot: int) -> socket.socket:
        """Our end of the channel to a new worker. It ends when the worker does."""
        ours, theirs = _pair()
        with theirs:
            socket.send_fds(self.requests, [b"%d" % slot], [theirs.fileno()])
        ours.setblocking(False)
        return ours

    def hear(self) -> bool:
        """Log what it has to say, once `requests` is readable. False if it and its spare ended."""
        with contextlib.suppress(ConnectionError):
            if text := self.requests.recv(1024):
                log.error("%s", text.decode())
                return True
        return False

    def close(self) -> None:
        """Wait until it and all the workers have ended."""
        self.requests.close()
        os.waitpid(self._pid, 0)


def _pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def _fork(job: Callable[[], None]) -> int:
    if pid := os.fork():
        return pid
    status = 1
    try:
        job()
        status = 0
    except Exception:
        log.exception("process %d failed", os.getpid())
    finally:
        os._exit(status)  # the parent's sockets and pid file are not ours to clean up


def _fork_on_request(requests: socket.socket, work: Work, sockets: list[socket.socket]) -> None:
    def as_worker(slot: int, channel: socket.socket) -> None:
        requests.close()
        spare.close()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        work(slot, channel)

    # These may be sent to the whole group, and are the supervisor's to act on.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, lambda *_: _reap(requests, os.WNOHANG))
    spare = _fork_spare(requests)
    while True:
        with selectors.PollSelector() as waiting:
            for sock in (requests, spare):
                waiting.register(sock, selectors.EVENT_READ)
            ready = [key.fileobj for key, _ in waiting.select()]
        if requests not in ready:  # the spare says nothing, so it has ended
            spare.close()
            spare = _fork_spare(requests)
            continue
        try:
            slot, descriptors, _, _ = socket.recv_fds(requests, 32, 1)
        except ConnectionError:  # the supervisor has left with a complaint unread
            break
        if not descriptors:
            break
        with socket.socket(fileno=descriptors[0]) as channel:
            try:
                _fork(partial(as_worker, int(slot), channel))
            except OSError as error:
                _complain(requests, f"cannot start a worker: {error.strerror}")
    with contextlib.suppress(ConnectionError):
        spare.send(b"end")
    for sock in sockets:
        sock.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _reap(requests, 0)


def _fork_spare(requests: socket.socket) -> socket.socket:
    """Our tie to a new spare. If we die, this call returns in the spare, with a tie to its own."""
    while True:
        ours, theirs = _pair()
        with theirs:
            try:
                if os.fork():
                    return ours
            except OSError as error:
                _complain(requests, f"cannot start a spare forker: {error.strerror}")
                time.sleep(RETRY_SECONDS)
                return ours  # as if it had died
            ours.close()
            if theirs.recv(8):
                os._exit(0)
        _complain(requests, "the process that starts workers has died; its spare takes over")


def _complain(requests: socket.socket, text: str) -> None:
    try:
        requests.send(text.encode(), socket.MSG_DONTWAIT)
    except OSError:  # the supervisor is stopping, or gone
        log.error("%s", text)


def _reap(requests: socket.socket, options: int) -> None:
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, options))[0]:
            if (code := os.waitstatus_to_exitcode(ended[1])) < 0:
                _complain(requests, f"worker {ended[0]} died: {signal.strsignal(-code)}")
