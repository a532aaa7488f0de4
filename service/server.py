"""The daemon's start: all that happens once and may fail, up to the split into processes.

supervisor ── forker ── its spare, worker, worker, ...
"""

import asyncio
import contextlib
import gc
import importlib
import os
import signal
import socket
from pathlib import Path

from ..documents.opening import start_reader
from ..files import make_folder
from .counts import Counts
from .detach import claim_pid_file, detached, write_pid
from .forker import Forker
from .listeners import Listener, open_listeners
from .live import Live
from .log_queue import LogQueue
from .logs import set_format, start_logging
from .seal import seal_key
from .supervisor import Supervisor
from .worker import work

# It needs each table of words, letters and domains.
_WARMING = "From: Some Name <a@xn--bcher-kva.example>\n\nhttp://example.example/ H3llö q x z j §"


def run(
    config_file: Path | None,
    model_file: Path | None,
    *,
    detach: bool = False,
    pid_file: Path | None = None,
    log_file: Path | None = None,
) -> None:
    """Serve until SIGTERM or SIGINT."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # an early reload must not end us
    live = Live(config_file, model_file)
    if detach and not (pid_file and log_file):
        state = Path(live.config().state_dir)
        make_folder(state)
        pid_file = pid_file or state / "mailsift.pid"
        log_file = log_file or state / "mailsift.log"
    log_file = log_file.absolute() if log_file else None
    with contextlib.ExitStack() as stack:
        pids = [stack.enter_context(claim_pid_file(pid_file.absolute()))] if pid_file else []
        listeners = stack.enter_context(open_listeners(live.config()))
        ready = None
        if detach:
            sockets = [listener.sock.fileno() for listener in listeners]
            ready = stack.enter_context(detached(pids + sockets))
        for descriptor in pids:
            write_pid(descriptor)
        start_logging(log_file)
        set_format(live.config().log.format)
        _warm_up(live)
        counts = Counts(live.config().workers or len(os.sched_getaffinity(0)))
        forker = _start_forker(live, listeners, counts, pids)
        stack.callback(forker.close)
        stack.enter_context(contextlib.closing(LogQueue()))  # its thread, only after the fork
        asyncio.run(Supervisor(live, listeners, forker, counts).serve(ready))


def _warm_up(live: Live) -> None:
    """Load what scoring loads at first use, so that the workers share one copy of it."""
    importlib.import_module("rapidfuzz.distance")
    if live.config().dns.enabled:
        importlib.import_module("..lookups.checker", __package__)
    if live.config().store:
        importlib.import_module("..store.postgres", __package__)
    if live.pipeline.model.features.attachments:
        start_reader()
    if live.config().delivery:
        seal_key(live.config().state_dir)
    live.pipeline.judge(_WARMING.encode())
    gc.freeze()  # a collector that walked these objects would make each worker copy their pages


def _start_forker(
    live: Live, listeners: list[Listener], counts: Counts, pid_files: list[int]
) -> Forker:
    entrances = [listener for listener in listeners if listener.server]
    others = [listener.sock.fileno() for listener in listeners if not listener.server]

    def in_worker(slot: int, channel: socket.socket) -> None:
        work(channel, entrances, counts.row(slot))

    def let_go() -> None:
        del live.pipeline.model  # workers get theirs in a snapshot
        for descriptor in pid_files + others:
            os.close(descriptor)

    return Forker(in_worker, [listener.sock for listener in entrances], let_go)
