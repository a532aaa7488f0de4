"""The daemon: it wires settings, model and entrances together, and lives by the signals.

`run` does what happens once and may fail at start; `serve` is one process's event loop over
sockets that are bound already.
"""

import asyncio
import contextlib
import gc
import logging
import signal
import time
from collections.abc import Callable
from pathlib import Path

import uvloop

from ..mail.values import Envelope, Verdict
from ..store.files import make_folder
from .deadline import TimedScan
from .detach import claim_pid_file, detached, write_pid
from .listeners import Listener, open_listeners
from .live import Live
from .logs import log_verdict, start_logging
from .notify import feed_watchdog, notify
from .watch import Watcher

log = logging.getLogger(__name__)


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
        gc.freeze()  # what is loaded by now stays, so the collector need not walk it again
        uvloop.run(serve(live, listeners, ready))


async def serve(live: Live, listeners: list[Listener], ready: Callable[[], None] | None) -> None:
    timed_scan = TimedScan()

    async def scan(raw: bytes, envelope: Envelope) -> Verdict:
        began = time.perf_counter()
        verdict = await timed_scan(live.pipeline, raw, envelope)
        log_verdict(verdict, envelope, len(raw), time.perf_counter() - began)
        return verdict

    loop = asyncio.get_running_loop()
    stopping = asyncio.Event()
    with contextlib.closing(Watcher(live.files)) as watcher:
        loop.add_signal_handler(signal.SIGHUP, watcher.force)
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stopping.set)
        log.info("started: %s", live.describe())
        servers = []
        for listener in listeners:
            address = listener.address
            servers.append(listener.server(scan, live.config))
            await servers[-1].start(listener.sock)
            log.info("%s listening on %s", listener.name, address)
        notify(f"READY=1\nSTATUS={live.describe()}")
        if ready:
            ready()
        chores = [asyncio.create_task(job) for job in (feed_watchdog(), _reload(live, watcher))]

        await stopping.wait()
        notify("STOPPING=1")
        log.info("stopping: finishing the messages in flight")
        await asyncio.gather(*(server.stop() for server in servers))
        for chore in chores:
            chore.cancel()
    log.info("stopped")


async def _reload(live: Live, watcher: Watcher) -> None:
    checker = live.pipeline.checker
    probes = asyncio.create_task(checker.maintain()) if checker else None
    while True:
        forced = await watcher.changed()
        before = live.pipeline
        try:
            await asyncio.to_thread(live.reload, forced)
        except Exception:  # no file, however odd, may put an end to reloading
            log.exception("reloading failed; keeping the last good settings and model")
        if live.pipeline is not before:
            notify(f"STATUS={live.describe()}")
        if live.pipeline.checker is not checker:
            if checker and probes:
                probes.cancel()
                # The messages in flight still use it.
                asyncio.get_running_loop().call_later(before.config.dns.timeout + 1, checker.close)
            checker = live.pipeline.checker
            probes = asyncio.create_task(checker.maintain()) if checker else None
