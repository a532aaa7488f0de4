"""The watch on our users' own mail, for an account that has been taken over.

The mail is scored, logged and counted, and plain spam for colleagues is tagged. The counts by user
are in the store, so `outgoing.spam_limit` holds across workers, nodes and restarts. If the store
fails, mail passes.
"""

import asyncio
import secrets
import time
from collections.abc import Callable
from typing import TypeVar

from ..config.settings import Config
from ..mail.values import LONGEST_USER, Clearance, Envelope
from ..pacing import Pace
from ..pipeline import Pipeline
from ..policy.habits import grade_of, takes_reports
from ..store import acquaintances, outgoing
from ..store.copies import mailbox_in
from ..store.database import Store
from ..store.serialise import valid_text
from .counts import Row
from .log_queue import LogQueue
from .logs import Sent
from .own_mail import Finding, OwnMail, is_at_home
from .spam_limit import Ruling, Submission, admit, note_gone
from .store_thread import StoreThread

T = TypeVar("T")

STORE_SECONDS = 2.0  # that a message waits for the store, and only if it is spam or under a limit
MOST_JOBS = 1000


class OutgoingWatch:
    """A worker's `Watch`. Nothing here raises."""

    def __init__(
        self, pipeline: Callable[[], Pipeline], pace: Pace, row: Row, log: LogQueue
    ) -> None:
        self._incoming, self._pace, self._row, self._log = pipeline, pace, row, log
        self.store_thread = StoreThread(lambda: pipeline().config, wait=1.0)
        self._own_mail: OwnMail | None = None
        self._jobs = 0

    def reloaded(self) -> None:
        self._own_mail = None

    async def examine(
        self, user: str, raw: bytes | None, envelope: Envelope, size: int
    ) -> Clearance:
        """`user` is the login, or "" for a local program's mail."""
        began, incoming = time.perf_counter(), self._incoming()
        config, finding = incoming.config, Finding(incoming.failed("size"))
        if raw is not None:
            self._own_mail = own_mail = self._own_mail or OwnMail(incoming)
            finding = await own_mail.read(raw, envelope.sender, incoming.learned, self._pace)
        # Only the mail server's name for a message is trusted: its sender writes the Message-ID.
        name = valid_text(envelope.queue_id or secrets.token_hex(8))[:LONGEST_USER]
        seconds, account = time.perf_counter() - began, _account(user, envelope)
        clearance = Clearance(account, envelope, size, finding.verdict, seconds, name=name)
        limit = None if config.actions.shadow else _limit(config)
        if limit and finding.verdict.overloaded:
            self._tell(clearance, "deferred")
            return clearance._replace(deferred="load")

        mail, ruling = _submission(clearance)._replace(text=finding.text), Ruling()
        if limit or (finding.verdict.spam and _keeps_counts(config)):
            ruling = await self._ask(lambda store: admit(store, mail, limit, time.time())) or ruling
        if ruling.deferred:
            verdict = incoming.failed("spam_limit")
            clearance = clearance._replace(verdict=verdict, deferred="spam_limit")
            self._tell(clearance, "deferred")
            await self._ask(lambda store: outgoing.count(store, account, "deferred"), wait=False)
            return clearance
        # Anyone can make spam look like a forward, so that is believed only of a few copies.
        reported = finding.forward and ruling.reach is not None and ruling.reach.is_narrow
        if not finding.fit_to_tag or reported or config.actions.shadow:
            return clearance
        names = (user, envelope.sender or "")
        return clearance._replace(tagged=await self._reaches_colleague(config, names, mail))

    async def count(self, clearance: Clearance) -> None:
        verdict, config = clearance.verdict, self._incoming().config
        outcome: outgoing.Outcome = (
            "unscanned" if verdict.unscanned else "spam" if verdict.spam else "ham"
        )
        self._tell(clearance, outcome)
        # Mail that nobody has read makes no habit.
        mail, limit = _submission(clearance), None if verdict.unscanned else _limit(config)

        def note(store: Store) -> None:
            if note_gone(store, mail, limit, time.time()):
                outgoing.count(store, mail.user, outcome)

        if _keeps_counts(config):
            await self._ask(note, wait=False)

    async def _reaches_colleague(
        self, config: Config, names: tuple[str, ...], mail: Submission
    ) -> bool:
        readers = [each for each in mail.recipients if not takes_reports(each)]
        if is_at_home(config, names, readers):
            return True
        return bool(
            config.learning.journal_days
            and await self._ask(lambda store: acquaintances.has_any(store, readers))
        )

    def _tell(self, clearance: Clearance, outcome: outgoing.Outcome) -> None:
        user, envelope, size, verdict, seconds, *_ = clearance
        self._row.sent(outcome)
        self._log.put(
            Sent(user, outcome, (time.time(), "outgoing", envelope, verdict, size, seconds))
        )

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


def _limit(config: Config) -> int | None:
    return config.outgoing.spam_limit if config.outgoing else None


def _keeps_counts(config: Config) -> bool:
    return bool(_limit(config) or config.learning.journal_days)


def _account(login: str, envelope: Envelope) -> str:
    """A local program may give any sender, so that is kept apart from logins by its brackets."""
    if login := login.strip():
        return mailbox_in(login)
    return f"<{mailbox_in(envelope.sender or '')}>"


def _submission(clearance: Clearance) -> Submission:
    verdict = clearance.verdict
    # In order, so that two transactions lock their rows the same way round.
    recipients = tuple(sorted({*map(mailbox_in, clearance.envelope.recipients)}))
    grade = grade_of(verdict.score, verdict.threshold) if verdict.spam else "good"
    return Submission(clearance.user, clearance.name, recipients, grade)
