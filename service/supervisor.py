"""The daemon's first process. It touches no mail.

It alone reads the settings and the model, and it keeps the workers, talks to systemd, and serves
all that must exist only once: the control and lesson sockets, the metrics and the dashboard.
"""

import asyncio
import contextlib
import logging
import os
import signal
import socket
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from ..errors import MailsiftError
from ..mail.printable import printable
from .control import Control, ModelFacts, Status, WorkerFacts
from .counts import SENT, VERDICTS, Counts
from .dashboard import Dashboard
from .forker import Forker
from .incidents import Incidents
from .lesson_socket import LessonSocket
from .lesson_spool import LessonSpool
from .listeners import ENTRANCES, Listener
from .live import Live
from .logs import set_format
from .node import Node
from .notify import feed_watchdog, notify
from .pool import Pool
from .refitting import keep_refitting
from .teaching import Teaching
from .upkeep import Upkeep
from .watch import Watcher

log = logging.getLogger(__name__)

SOCKETS_SECONDS = 0.5  # between looks at whether our sockets' files are still there


class Supervisor:
    def __init__(self, live: Live, listeners: list[Listener], forker: Forker, counts: Counts):
        self._live = live
        self._listeners = listeners
        self._forker = forker
        self._counts = counts
        self._pool = Pool(forker, counts.workers)
        self._control = Control({"status": self.status})
        self._teaching = Teaching(lambda: live.pipeline)
        self._lesson_socket = LessonSocket(self._teaching)
        self._spool = LessonSpool(live.config, self._teaching)
        self._upkeep = Upkeep(
            live.config, lambda: [report.store_fault for report in self._pool.reports.values()]
        )
        self._incidents = Incidents(lambda: live.pipeline)
        self._node = Node(live, self.status)
        self._dashboards: list[Dashboard] = []
        self._started = datetime.now().astimezone().isoformat(timespec="seconds")
        self._stopping = asyncio.Event()
        self._forker_died = False

    async def serve(self, ready: Callable[[], None] | None) -> None:
        loop = asyncio.get_running_loop()
        async with contextlib.AsyncExitStack() as stack:
            watcher = stack.enter_context(contextlib.closing(Watcher(self._live.files)))
            loop.add_signal_handler(signal.SIGHUP, watcher.force)
            for number in (signal.SIGTERM, signal.SIGINT):
                loop.add_signal_handler(number, self._stopping.set)
            loop.add_reader(self._forker.requests.fileno(), self._on_forker)
            try:
                await self._pool.start(self._live.pipeline)
                log.info("started: %s; workers: %d", self._live.describe(), self._pool.size)
                await self._open_services(stack)
                for listener in self._listeners:
                    log.info("%s listening on %s", listener.name, listener.address)
                notify(f"READY=1\nSTATUS={printable(self._live.describe())}")
                if ready:
                    ready()
                stack.callback(asyncio.create_task(feed_watchdog()).cancel)
                reloading = asyncio.create_task(self._keep_reloading(watcher))
                await self._stopping.wait()
                reloading.cancel()
                log.info("stopping: finishing the messages in flight")
            finally:
                loop.remove_reader(self._forker.requests.fileno())
                notify("STOPPING=1")
                await self._pool.stop()
        if self._forker_died:
            raise MailsiftError("the process that starts workers has died")
        log.info("stopped")

    def status(self) -> Status:
        pipeline, totals = self._live.pipeline, self._counts.totals()
        model, path = pipeline.model, printable(str(pipeline.config.model_path))
        reports = sorted(self._pool.reports.items())
        dns: dict[str, bool] = {}
        for _, report in reports:
            dns |= {source: up and dns.get(source, True) for source, up in report.dns.items()}
        problems = [self._upkeep.problem, *self._node.problems(), self._lesson_socket.problem]
        problems += [self._spool.problem, *self._incidents.problems.values()]
        problems += [*self._live.problems.values(), *(each.problem for each in self._dashboards)]
        return Status(
            pid=os.getpid(),
            started=self._started,
            model=ModelFacts(path, model.starter, model.created, model.ham, model.spam),
            threshold=float(pipeline.threshold),
            listeners=[(each.name, printable(each.address)) for each in self._listeners],
            workers=[WorkerFacts(r.pid, self._counts.row(slot).messages()) for slot, r in reports],
            worker_restarts=self._pool.restarts,
            counts={kind: int(sum(totals[name, kind] for name in ENTRANCES)) for kind in VERDICTS},
            reloads=dict(self._live.reloads),
            dns=dns,
            problems=[printable(text) for text in problems if text],
            lessons=self._upkeep.lessons,
            outgoing={outcome: int(totals["sent", outcome]) for outcome in SENT},
            senders=self._upkeep.senders,
            incidents=self._incidents.latest,
        )

    async def _open_services(self, stack: contextlib.AsyncExitStack) -> None:
        """Start what the supervisor serves itself."""
        stack.callback(self._control.close)
        await self._control.listen_in(Path(self._live.config().state_dir))
        stack.push_async_callback(self._teaching.close)
        stack.callback(self._lesson_socket.close)
        await self._lesson_socket.listen(self._live.config().learning)
        chores = [
            asyncio.create_task(each.run())
            for each in (self._upkeep, self._node, self._spool, self._incidents)
        ]
        chores.append(asyncio.create_task(keep_refitting(self._live, self._upkeep)))
        chores.append(asyncio.create_task(self._keep_sockets()))
        stack.push_async_callback(asyncio.wait, chores)
        for chore in chores:
            stack.callback(chore.cancel)
        for name, sock, _, _ in self._listeners:
            if name in ("web", "portal"):
                pages = Dashboard(name, sock, lambda: self._live.pipeline, self.status)
                self._dashboards.append(pages)
                stack.push_async_callback(pages.close)
        for sock in self._sockets_of("metrics"):
            from .metrics import MetricsServer

            metrics = MetricsServer(self.status, self._counts, self._live.config)
            serving = asyncio.create_task(metrics.serve(sock))
            stack.push_async_callback(asyncio.wait, [serving])
            stack.callback(serving.cancel)

    async def _keep_sockets(self) -> None:
        while True:
            await asyncio.sleep(SOCKETS_SECONDS)
            await self._control.listen_in(Path(self._live.config().state_dir))
            if self._lesson_socket.deleted:
                await self._lesson_socket.listen(self._live.config().learning)

    def _sockets_of(self, name: str) -> list[socket.socket]:
        return [listener.sock for listener in self._listeners if listener.name == name]

    def _on_forker(self) -> None:
        # With it and its spare both gone no worker could be replaced, so stop, and say why.
        if not self._forker.hear():
            self._forker_died = True
            self._stopping.set()

    async def _keep_reloading(self, watcher: Watcher) -> None:
        while True:
            forced = await watcher.changed()
            try:
                if await asyncio.to_thread(self._live.reload, forced):
                    self._teaching.reloaded()
                    await self._pool.publish(self._live.pipeline)
                    set_format(self._live.config().log.format)
                    await self._control.listen_in(Path(self._live.config().state_dir))
                    await self._lesson_socket.listen(self._live.config().learning)
                    log.info("reloaded: %s", self._live.describe())
                    notify(f"STATUS={printable(self._live.describe())}")
            except Exception:  # no file, however odd, may put an end to reloading
                log.exception("reloading failed; keeping the last good settings and model")
