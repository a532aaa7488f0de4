"""The supervisor's watch on incidents: it notes waves, recalls their copies, and tells the admin.

Each has a thread of its own, so that a slow Dovecot or mail server holds up neither of the others.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import cached_property

from ..errors import MailsiftError
from ..learning.follower import Follower
from ..learning.waves import note_waves
from ..pipeline import Pipeline
from ..store import history, incidents, outgoing, recalled
from ..store.database import Store, StoreError
from ..store.engine import Row
from .alerts import send_alerts, title_of
from .store_thread import StoreThread

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.5
RETRY_SECONDS = 30.0
LEASE_SECONDS = 900.0  # after which another node takes over a recall
_DAY = 86400


class _Lessons:
    """A pipeline of one's own under the settings in force, and its follower."""

    def __init__(self, served: Pipeline) -> None:
        self.served, self.follower = served, Follower(prompt=True)

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline(self.served.config, self.served.model, threshold=self.served.threshold)


class Incidents:
    def __init__(self, pipeline: Callable[[], Pipeline]) -> None:
        self.latest: list[incidents.Summary] = []
        self.problems: dict[str, str] = {}
        self._pipeline, self._started = pipeline, time.time()
        self._lessons = _Lessons(pipeline())

    async def run(self) -> None:
        await asyncio.gather(*map(self._keep, (self._note, self._recall, self._alert)))

    async def _keep(self, job: Callable[[Store], None]) -> None:
        thread = StoreThread(lambda: self._pipeline().config, wait=3.0, deadline=30.0)
        try:
            while True:
                if thread.exists():
                    await thread.run(job)
                failed = job == self._alert and "alerts" in self.problems
                await asyncio.sleep(RETRY_SECONDS if failed else LOOK_SECONDS)
        finally:
            await thread.close(1.0)

    def _note(self, store: Store) -> None:
        if self._lessons.served is not self._pipeline():
            self._lessons = _Lessons(self._pipeline())
        if store.rows("SELECT 1 FROM lessons WHERE wave IS NULL LIMIT 1"):
            note_waves(store, self._lessons.pipeline, self._lessons.follower)
        for user in outgoing.deferred_lately(store):
            incidents.note_once(store, "account", user, time.time() - _DAY)
        for when, note in history.refusals_since(store, time.time() - _DAY):
            incidents.note_once(store, "retraining", note, when)
        known, self.latest = {each.id for each in self.latest}, incidents.of_last_day(store)
        for each in self.latest:
            if each.id not in known and each.time > self._started:
                log.warning("incident %d: %s", each.id, title_of(each.kind, each.name))

    def _alert(self, store: Store) -> None:
        try:
            send_alerts(store, self._pipeline().config)
            self.problems.pop("alerts", None)
        except StoreError:
            raise
        except MailsiftError as error:
            self._failed("alerts", f"alerts are not being sent: {error}")

    def _recall(self, store: Store) -> None:
        config = self._pipeline().config
        if config.recall is None:
            self.problems.pop("recall", None)
            return
        while incident := incidents.claim_task(store, config.node_name, LEASE_SECONDS):
            try:
                again, fault = self._carry_out(store, incident), ""
                self.problems.pop("recall", None)
            except StoreError:
                raise
            except MailsiftError as error:
                again, fault = RETRY_SECONDS, str(error)
                self._failed("recall", f"recall is failing: {error}")
            incidents.change(store, incident["id"], tries=incident["tries"] + 1)
            incidents.end_task(store, incident, again, fault)

    def _carry_out(self, store: Store, incident: Row) -> float | None:
        """Returns the seconds after which it is to be done again."""
        from ..recall import recalls
        from ..recall.agent import mailboxes_of

        own, number = _Lessons(self._pipeline()), incident["id"]
        config = own.served.config
        mailboxes = mailboxes_of(config)
        if incident["task"] == "undo":
            count = recalls.put_back(store, mailboxes, recalled.of_incident(store, number))
            log.info("incident %d: put %d copies back", number, count)
            return None
        found = recalls.wave_findings(store, own.pipeline, own.follower, mailboxes, number)
        if count := recalls.carry_out(store, mailboxes, number, found):
            log.info("incident %d: moved %d copies to Junk", number, count)
        # Once more, for the copies that were on their way.
        return None if incident["tries"] else RETRY_SECONDS

    def _failed(self, name: str, problem: str) -> None:
        if self.problems.get(name) != problem:
            log.warning("%s", problem)
        self.problems[name] = problem
