"""The supervisor's care of the store: it prunes it, takes its counts, and reports its faults.

Workers pass their faults up, so that one outage is one line in the log however many meet it.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable

from ..config.settings import Config
from ..store.clock import PROBATION, last_before_leap
from ..store.database import Store
from ..store.journal import prune
from ..store.labels import count_labels
from ..store.lessons import revision
from ..store.outgoing import Sender, top_senders
from .store_thread import StoreThread

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.5
SENDERS_SECONDS = 5.0
PRUNE_SECONDS = 600.0
LEAP_SECONDS = 3600.0  # a smaller step of the clock is a correction
QUIET_SECONDS = 1.5  # a fault that passes within this time is no news


class Upkeep:
    def __init__(self, config: Callable[[], Config], faults: Callable[[], Iterable[str | None]]):
        self.lessons = {"spam": 0, "ham": 0}
        self.senders: list[Sender] = []
        self._senders_due = 0.0
        self.problem: str | None = None
        self._config, self._faults = config, faults
        self._store_thread = StoreThread(config, wait=0.5)
        self.revision: object = None  # of the lessons, once it is known
        self._last_well = time.monotonic()
        self._pruned: tuple[Config | None, float] = (None, 0.0)  # under what, and when
        self._offset = time.time() - time.monotonic()
        self._steady_since = time.monotonic()
        self._held_at: float | None = None

    async def run(self) -> None:
        try:
            while True:
                fault = None
                if self._store_thread.exists():
                    await self._store_thread.run(self._look)
                    fault = self._store_thread.fault
                else:
                    self.lessons, self.revision = dict.fromkeys(self.lessons, 0), (0, 0)
                    self.senders = []
                self._report(next(filter(None, (fault, *self._faults())), None))
                await asyncio.sleep(LOOK_SECONDS)
        finally:
            await self._store_thread.close(1.0)

    def _look(self, store: Store) -> None:
        if (now := revision(store)) != self.revision:
            self.lessons, self.revision = count_labels(store), now
        if time.monotonic() >= self._senders_due:
            self.senders, self._senders_due = top_senders(store), time.monotonic() + SENDERS_SECONDS
        config, (under, when) = self._config(), self._pruned
        due = config is not under or time.monotonic() > when + PRUNE_SECONDS
        if due and not prune(store, config.learning.journal_days, self._believed_time(store)):
            self._pruned = config, time.monotonic()

    def _believed_time(self, store: Store) -> float:
        """Where no mail comes to bear the clock out, a day of our own running does."""
        now, running = time.time(), time.monotonic()
        if abs(now - running - self._offset) > LEAP_SECONDS:
            self._offset, self._steady_since = now - running, running
        proven = running > self._steady_since + PROBATION
        last = None if proven else last_before_leap(store)
        if last and not self._held_at:
            log.warning(
                "the store has a gap of %d days; in case the clock is wrong, "
                "old rows stay for another day",
                (now - last) // 86400,
            )
        self._held_at = last
        return last or now

    def _report(self, fault: str | None) -> None:
        if fault is None:
            self._last_well = time.monotonic()
        elif time.monotonic() < self._last_well + QUIET_SECONDS:
            return
        problem = fault and f"{fault}; mail goes on, but may be missing from the journal"
        if problem and not self.problem:
            log.warning("%s", problem)
        elif self.problem and not problem:
            log.info("the store works again")
        self.problem = problem
