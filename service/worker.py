"""One worker process: an event loop that serves every entrance and scores the mail.

Its channel to the supervisor brings snapshots, and takes a report after each of them and every
second. When the channel ends, because the supervisor stops or has died, the worker finishes the
messages in flight and ends too.
"""

import asyncio
import contextlib
import functools
import os
import signal
import socket
import time
from typing import Any

import msgspec
import uvloop

from ..learning.fingerprints import digest_of
from ..learning.traffic import Traffic
from ..mail.printable import printable
from ..mail.values import Envelope, Verdict
from ..milter.budget import Budget
from ..pacing import Pace
from ..pipeline import Pipeline
from .counts import EntranceCounts, Row
from .delivery import judge_copies
from .lesson_poller import LessonPoller
from .listeners import Listener
from .log_queue import LogQueue
from .logs import set_format
from .outgoing import OutgoingWatch
from .recording import Recorder
from .seal import seal, seal_key
from .snapshot import read_snapshot
from .teaching import Teaching

REPORT_SECONDS = 1.0


class Heartbeat(msgspec.Struct):
    """A worker's sign of life."""

    pid: int
    snapshot: int
    dns: dict[str, bool]
    store_fault: str | None = None


class _Loop(uvloop.Loop):
    async def create_unix_server(self, *arguments: Any, **options: Any) -> Any:
        # From Python 3.13 on, closing would remove the path, which others still listen on.
        options["cleanup_socket"] = False
        return await super().create_unix_server(*arguments, **options)


def work(channel: socket.socket, listeners: list[Listener], row: Row) -> None:
    with contextlib.closing(LogQueue()) as log, asyncio.Runner(loop_factory=_Loop) as runner:
        runner.run(Worker(channel, row, log).serve(listeners))


class Worker:
    def __init__(self, channel: socket.socket, row: Row, log: LogQueue) -> None:
        self._channel = channel
        self._log = log
        self._row = row
        self._traffic = Traffic()
        self._pace = Pace()
        self._stopping = asyncio.Event()
        self._snapshot = 0
        self._model_digest = ""
        self._probes: asyncio.Task[None] | None = None
        self._pipeline: Pipeline
        self._teaching = Teaching(lambda: self._pipeline)
        self._watch = OutgoingWatch(lambda: self._pipeline, self._pace, row, log)
        self._poller: LessonPoller
        self._recorder: Recorder
        self._budget: Budget

    async def serve(self, listeners: list[Listener]) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._stopping.set)
        self._receive()
        if self._stopping.is_set():
            return
        self._poller = LessonPoller(lambda: self._pipeline)
        self._recorder = Recorder(lambda: self._pipeline.config, self._traffic)
        await self._poller.ready()
        self._budget = budget = Budget(lambda: self._pipeline.config)
        servers = []
        for listener in listeners:
            assert listener.server
            first = functools.partial(self._scan, listener.name)
            scan = self._judge_copies if listener.name == "delivery" else first
            counters = EntranceCounts(listener.name, self._row, self._note, self._recorder)
            servers.append(
                listener.server(
                    scan,
                    lambda: self._pipeline.config,
                    self._teaching,
                    budget,
                    counters,
                    self._watch,
                )
            )
            await servers[-1].start(listener.sock)
        loop.add_reader(self._channel.fileno(), self._on_channel)
        reports = asyncio.create_task(self._keep_reporting())
        await self._stopping.wait()
        await asyncio.gather(*(server.stop() for server in servers))
        await asyncio.gather(
            self._recorder.close(),
            self._teaching.close(),
            self._poller.close(),
            self._watch.store_thread.close(1.0),
        )
        reports.cancel()

    async def _scan(self, entrance: str, raw: bytes, envelope: Envelope) -> Verdict:
        began, model = time.perf_counter(), self._model_digest
        verdict = await self._pipeline.scan(raw, envelope, self._pace)
        if not verdict.unscanned:
            verdict = verdict._replace(model=model)
        self._note(entrance, envelope, verdict, len(raw), time.perf_counter() - began)
        config = self._pipeline.config
        if entrance == "milter" and config.delivery and envelope.queue_id:
            sealed = seal(seal_key(config.state_dir), envelope, verdict)
            return verdict._replace(seal=sealed)
        return verdict

    async def _judge_copies(self, raw: bytes, envelope: Envelope) -> Verdict:
        """Of mail that the milter has counted. Each mailbox's verdict is logged."""
        began = time.perf_counter()
        verdict = await judge_copies(self._pipeline, self._pace, raw, envelope)
        now, seconds = time.time(), time.perf_counter() - began
        for copy in verdict.copies:
            own = envelope._replace(recipients=(copy.address,))
            self._log.put((now, "delivery", own, copy.verdict, len(raw), seconds))
        return verdict

    def _note(
        self, entrance: str, envelope: Envelope, verdict: Verdict, size: int, seconds: float
    ) -> None:
        """Count and log a verdict. The journal waits until the entrance knows the fate."""
        self._row.message(entrance, verdict, seconds)
        self._log.put((time.time(), entrance, envelope, verdict, size, seconds))

    def _on_channel(self) -> None:
        self._receive()
        self._report()

    def _receive(self) -> None:
        try:
            number, descriptors, _, _ = socket.recv_fds(self._channel, 32, 1)
        except ConnectionError:
            descriptors = []
        if not descriptors:  # or we are out of descriptors, and a replacement will do better
            asyncio.get_running_loop().remove_reader(self._channel.fileno())
            self._stopping.set()
            return
        config, model, threshold = read_snapshot(descriptors[0])
        before = self._pipeline if self._snapshot else None
        self._pipeline = Pipeline(
            config,
            model,
            before,
            threshold,
            self._row.stages,
            headings=True,
            on_scored=self._traffic.note,
        )
        self._snapshot, self._model_digest = int(number), digest_of(model)
        self._teaching.reloaded()
        self._watch.reloaded()
        set_format(config.log.format)
        self._follow_checker(before)

    def _follow_checker(self, before: Pipeline | None) -> None:
        old, new = before.checker if before else None, self._pipeline.checker
        if new is old:
            return
        if old and self._probes:
            self._probes.cancel()
            # The messages in flight still use it.
            asyncio.get_running_loop().call_later(old.dns.timeout + 1, old.close)
        self._probes = asyncio.create_task(new.maintain()) if new else None

    async def _keep_reporting(self) -> None:
        while True:
            self._report()
            await asyncio.sleep(REPORT_SECONDS)

    def _report(self) -> None:
        self._row.in_use(len(self._budget.tenants), self._budget.held)
        checker = self._pipeline.checker
        fault = self._recorder.store_thread.fault or self._poller.store_thread.fault
        health = checker.health() if checker else {}
        report = Heartbeat(os.getpid(), self._snapshot, health, fault and printable(fault))
        # A supervisor that is busy or gone must not hold up mail.
        with contextlib.suppress(BlockingIOError, ConnectionError):
            self._channel.send(msgspec.json.encode(report), socket.MSG_DONTWAIT)
