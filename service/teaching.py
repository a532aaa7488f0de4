"""Where a process hands in lessons, honeypot mail and outgoing mail, through a bounded queue."""

import asyncio
import logging
import re
from collections.abc import Callable
from typing import TypeVar

from ..learning import honeypots
from ..learning.correspondents import note_sent
from ..learning.teacher import Receipt, Teacher
from ..mail.values import Envelope, Told, Verdict
from ..pipeline import Pipeline
from ..store.database import Store
from .store_thread import StoreThread

log = logging.getLogger(__name__)

T = TypeVar("T")

MOST_JOBS = 1000
MOST_BYTES = 64 * 1024 * 1024  # of waiting mail, past which no more is taken
LESSON_SECONDS = 8.0  # that someone waits for a receipt
TRAP_SECONDS = 2.0  # that a delivery waits for its copy to be kept; the work goes on without it
_MOST_HEADER = 256 * 1024
_END_OF_HEADER = re.compile(rb"\n\r?\n")


async def _within(seconds: float, job: "asyncio.Future[T | None]") -> T | None:
    """Its result, or None if it is late. It goes on all the same."""
    await asyncio.wait([job], timeout=seconds)
    return job.result() if job.done() and not job.cancelled() else None


class Teaching:
    """The daemon's `Feedback`. Nothing here raises."""

    def __init__(self, pipeline: Callable[[], Pipeline]) -> None:
        self._pipeline = pipeline
        self._store_thread = StoreThread(lambda: pipeline().config, wait=3.0)
        self._teacher: Teacher | None = None
        self._jobs = self._bytes = 0
        self._failing = False

    @property
    def fault(self) -> str:
        """Why a lesson had no receipt."""
        return self._store_thread.fault or "too many lessons are waiting; try again"

    async def teach(self, raw: bytes, spam: bool | None, user: str, source: str) -> Receipt | None:
        job = self._queue(raw, lambda s: self._teacher_for(s).teach(raw, spam, user, source))
        receipt = await _within(LESSON_SECONDS, job)
        if receipt and receipt.caveat:
            log.info("a lesson of %s: %s", user or "the admin", receipt.caveat)
        return receipt

    async def tell(self, raw: bytes, spam: bool | None, user: str, source: str) -> Told:
        if not (receipt := await self.teach(raw, spam, user, source)):
            return "failed"
        return "ignored" if receipt.outcome == "ignored" else "stored"

    async def trap(self, raw: bytes, envelope: Envelope, verdict: Verdict) -> bool:
        def catch(store: Store) -> bool:
            honeypots.catch(store, self._teacher_for(store), raw, envelope, verdict)
            return True

        return bool(await _within(TRAP_SECONDS, self._queue(raw, catch)))

    def sent(self, raw: bytes, envelope: Envelope) -> None:
        if self._pipeline().config.learning.correspondents:
            end = _END_OF_HEADER.search(raw, 0, _MOST_HEADER)
            header = raw[: end.end() if end else _MOST_HEADER]
            self._queue(header, lambda store: note_sent(store, header, envelope))

    def reloaded(self) -> None:
        """Let go of the last model, which would otherwise stay in memory until the next lesson."""
        self._teacher = None

    async def close(self) -> None:
        await self._store_thread.close(LESSON_SECONDS)

    def _queue(self, raw: bytes, job: Callable[[Store], T]) -> "asyncio.Future[T | None]":
        if self._jobs >= MOST_JOBS or self._bytes > MOST_BYTES:
            self._report("too much is waiting")
            refused: asyncio.Future[T | None] = asyncio.Future()
            refused.set_result(None)
            return refused

        def done(_: object) -> None:
            self._jobs -= 1
            self._bytes -= len(raw)
            if self._store_thread.fault or not self._jobs:
                self._report(self._store_thread.fault)

        self._jobs += 1
        self._bytes += len(raw)
        future = self._store_thread.deposit(job)
        future.add_done_callback(done)
        return future

    def _report(self, fault: str | None) -> None:
        if fault and not self._failing:
            log.warning("lessons, honeypot mail and correspondents are not being kept: %s", fault)
        self._failing = fault is not None

    def _teacher_for(self, store: Store) -> Teacher:
        self._teacher = teacher = Teacher.reusing(self._teacher, store, self._pipeline())
        return teacher
