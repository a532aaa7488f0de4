"""The watch on our users' own mail, for an account that has been taken over.

The mail is scored, logged and counted, and never changed. The counts by user are in the store, so
`outgoing.spam_limit` holds across workers, nodes and restarts. If the store fails, mail passes.
"""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from ..config.settings import Config, Dns
from ..mail.addresses import mailbox_of
from ..mail.values import LONGEST_USER, Envelope, Verdict
from ..pacing import Pace
from ..pipeline import Pipeline
from ..policy.decision import Learned
from ..store import outgoing
from ..store.database import Store
from .counts import Row
from .log_queue import LogQueue
from .logs import Sent
from .store_thread import StoreThread

T = TypeVar("T")

STORE_SECONDS = 2.0  # that a message waits for the store, and only if there is a limit
MOST_JOBS = 1000
_EVERYWHERE = ("0.0.0.0/0", "::/0")


class OutgoingWatch:
    """A worker's `Watch`. Nothing here raises."""

    def __init__(
        self, pipeline: Callable[[], Pipeline], pace: Pace, row: Row, log: LogQueue
    ) -> None:
        self._incoming, self._pace, self._row, self._log = pipeline, pace, row, log
        self.store_thread = StoreThread(lambda: pipeline().config, wait=1.0)
        self._pipeline: Pipeline | None = None
        self._jobs = 0

    def reloaded(self) -> None:
        self._pipeline = None

    async def defers(self, name: str, envelope: Envelope, size: int) -> bool:
        limit, user = _limit(self._incoming().config), _user(name)
        if not limit or self._incoming().config.actions.shadow:
            return False
        spams = await self._ask(lambda store: outgoing.spam_last_hour(store, user))
        if spams is None or spams < limit:
            return False
        await self._note(user, "deferred", envelope, Verdict.failed("spam_limit"), size, 0.0)
        return True

    async def judge(self, name: str, raw: bytes | None, envelope: Envelope, size: int) -> Verdict:
        began, verdict = time.perf_counter(), Verdict.failed("size")
        if raw is not None:
            incoming = self._incoming()
            self._pipeline = pipeline = self._pipeline or _for_own_mail(incoming)
            pipeline.learned = Learned(incoming.learned.taught)  # of which the site's lessons hold
            verdict = await pipeline.scan(raw, Envelope(envelope.sender), self._pace)
        outcome: outgoing.Outcome = (
            "unscanned" if verdict.unscanned else "spam" if verdict.spam else "ham"
        )
        await self._note(_user(name), outcome, envelope, verdict, size, time.perf_counter() - began)
        return verdict

    async def _note(
        self,
        user: str,
        outcome: outgoing.Outcome,
        envelope: Envelope,
        verdict: Verdict,
        size: int,
        seconds: float,
    ) -> None:
        self._row.sent(outcome)
        self._log.put(
            Sent(user, outcome, (time.time(), "outgoing", envelope, verdict, size, seconds))
        )
        config = self._incoming().config
        if _limit(config) or config.learning.journal_days:
            # The user's next message may go to another worker, which must know of this spam.
            wait = outcome == "spam" and bool(_limit(config))
            await self._ask(lambda store: outgoing.count(store, user, outcome), wait)

    async def _ask(self, job: Callable[[Store], T], wait: bool = True) -> T | None:
        if self._jobs >= MOST_JOBS:
            return None
        self._jobs += 1
        answer = self.store_thread.run(job)
        answer.add_done_callback(self._job_done)
        if wait:
            await asyncio.wait([answer], timeout=STORE_SECONDS)
        return answer.result() if answer.done() and not answer.cancelled() else None

    def _job_done(self, _: object) -> None:
        self._jobs -= 1


def _for_own_mail(incoming: Pipeline) -> Pipeline:
    """Users write from anywhere, so no client is a stranger. Policy is for incoming mail."""
    config = Config(
        trusted_networks=_EVERYWHERE, dns=Dns(enabled=False), limits=incoming.config.limits
    )
    return Pipeline(config, incoming.model, threshold=incoming.threshold)


def _limit(config: Config) -> int | None:
    return config.outgoing.spam_limit if config.outgoing else None


def _user(name: str) -> str:
    return mailbox_of(name.strip())[:LONGEST_USER] or "<>"
