"""A worker's verdicts on their way to the journal. Mail never waits for them.

They are written in batches. While the store fails they are kept, up to a limit past which the
oldest go.
"""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from ..config.settings import Config
from ..learning.traffic import Traffic
from ..mail.values import Copy, Envelope, Fate, Verdict
from ..store.acquaintances import Meeting, meet, meetings
from ..store.copies import Delivery, write_copies
from ..store.database import Store
from ..store.journal import Entry, write_entries
from ..store.traces import write_traces
from .store_thread import StoreThread

T = TypeVar("T")

BATCH_SECONDS, SOONEST_SECONDS = 0.5, 0.1
MOST_MET = 50  # recipients of one message
TRAFFIC_SECONDS = 60.0
STOP_SECONDS = 3.0  # for which the last batch is tried again
MOST_WAITING = 5000


class Recorder:
    def __init__(self, config: Callable[[], Config], traffic: Traffic) -> None:
        self._config, self._traffic = config, traffic
        self._saves, self._traffic_due = 0, 0.0
        self.store_thread = StoreThread(config, wait=1.0)
        self._waiting: deque[Entry] = deque(maxlen=MOST_WAITING)
        self._delivered: deque[Delivery] = deque(maxlen=MOST_WAITING)
        self._met: deque[Meeting] = deque(maxlen=MOST_WAITING)
        self._due, self._stopping = asyncio.Event(), False
        self._task = asyncio.create_task(self._keep_writing())

    def note(self, entrance: str, envelope: Envelope, verdict: Verdict, fate: Fate) -> None:
        if self._config().learning.journal_days:
            self._waiting.append(Entry(time.time(), entrance, envelope, verdict, fate))
            # With a delivery stage, the milter's recipients may be aliases.
            if not (verdict.seal or fate.outcome in ("deferred", "caught")):
                self._meet(envelope.recipients[:MOST_MET], verdict)

    def note_copy(self, queue_id: str, copy: Copy, fate: Fate) -> None:
        if self._config().learning.journal_days:
            self._delivered.append(Delivery(time.time(), queue_id, copy, fate))
            self._meet([copy.address], copy.verdict)

    def _meet(self, recipients: Sequence[str], verdict: Verdict) -> None:
        for meeting in meetings(recipients, verdict):
            self._met.append(meeting)
            if meeting.arrival.origin == "sign-up" and not meeting.junked:
                self._due.set()  # a bomb must be seen at once

    async def close(self) -> None:
        self._stopping = True
        self._due.set()
        await self._task
        # All workers stop at once, and one may hold the lock for longer than the others wait.
        deadline = time.monotonic() + STOP_SECONDS
        await self._flush()
        while (self._waiting or self._delivered) and time.monotonic() < deadline:
            await asyncio.sleep(BATCH_SECONDS)
            await self._flush()
        await self.store_thread.close(1.0)

    async def _keep_writing(self) -> None:
        while not self._stopping:
            self._due.clear()
            await self._flush()
            await self._save_traffic()
            with contextlib.suppress(TimeoutError):
                await asyncio.sleep(SOONEST_SECONDS)
                await asyncio.wait_for(self._due.wait(), BATCH_SECONDS - SOONEST_SECONDS)

    async def _save_traffic(self) -> None:
        """Soon at first, so that a new site's lessons have something to go by, and then seldom."""
        if (
            self._traffic.waiting
            and self._config().learning.journal_days
            and time.monotonic() >= self._traffic_due
        ):
            self._saves += 1
            self._traffic_due = time.monotonic() + min(TRAFFIC_SECONDS, self._saves * BATCH_SECONDS)
            await self.store_thread.run(self._traffic.save)

    async def _flush(self) -> None:
        node = self._config().node_name
        entries = await self._write(self._waiting, partial(write_entries, node=node))
        await self._write(self._delivered, write_copies)
        await self._write(self._met, meet)
        if entries and self._config().keeps_traces:
            await self.store_thread.run(lambda store: write_traces(store, entries))

    async def _write(self, waiting: deque[T], write: Callable[[Store, list[T]], None]) -> list[T]:
        """Returns what was written. What was not waits on."""
        if not (batch := [*waiting]):
            return []
        waiting.clear()

        def job(store: Store) -> bool:
            write(store, batch)
            return True

        if await self.store_thread.run(job):
            return batch
        batch += waiting
        waiting.clear()
        waiting.extend(batch)
        return []
