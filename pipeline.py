"""A message and its envelope in, a verdict out. Every entrance goes through here.

There is one sequence: read, ask DNS, score the main view, open documents, score the other views,
decide. `scan` runs it among other mail. `judge` runs it at once, for stored mail, and takes its
evidence from what our own servers wrote at the time.
"""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from .config.settings import Config
from .documents.choice import Choice, worth_opening
from .documents.opening import Document, open_apart, open_documents
from .documents.views import code_reasons, unread_remarks, views_of
from .features.extract import sample_from, shared_sample, view_sample
from .features.groups import Sample, Slots, vectorise
from .features.signals import signals_in
from .mail.evidence import Evidence
from .mail.isolation import attempt
from .mail.links import link_domains
from .mail.reading import Reading, read
from .mail.values import OVERLOADED, Envelope, Heading, Reason, Verdict, total_points
from .mail.views import View
from .model.explain import explain as reasons_for
from .model.file import load_or_starter
from .model.lessons import likeness_of
from .model.near_duplicates import Wording
from .model.points import SURELY_GOOD, SURELY_SPAM
from .model.scale import probability_of
from .model.scorer import Model
from .model.second_look import second_look
from .model.threshold import choose_threshold
from .pacing import Overloaded, Pace, PacedWork, Stuck, Work
from .policy.aliases import audience_of
from .policy.case import Case, case_of, packed_case
from .policy.decision import Hearing, Learned, Policy
from .policy.places import Places
from .policy.recipients import Thresholds
from .policy.tracing import trace_of
from .policy.users import Audience
from .store.serialise import address_of, message_key

if TYPE_CHECKING:
    from .lookups.checker import Checker

log = logging.getLogger(__name__)

NO_ENVELOPE = Envelope()


class Examined(NamedTuple):
    """A verdict, and what was read on the way to it."""

    verdict: Verdict
    reading: Reading
    sample: Sample
    vector: Slots
    case: Case

    def wording(self) -> Wording:
        return Wording(self.vector, self.reading.subject)


class _FirstLook(NamedTuple):
    """What the model makes of the main view."""

    shared: Sample | None
    sample: Sample
    vector: Slots
    reasons: list[Reason]


def open_model(config: Config) -> Model:
    """The trained model, or the starter model until there is one."""
    return load_or_starter(config)


class Pipeline:
    """One model under one set of settings. A reload makes another.

    It reads no store. What users have taught is handed to it, whole, as `learned`.
    """

    def __init__(
        self,
        config: Config,
        model: Model,
        before: "Pipeline | None" = None,
        threshold: float | None = None,
        on_timing: Callable[[tuple[float, float, float]], None] | None = None,
        headings: bool = False,
        on_scored: Callable[[Slots, float], None] | None = None,
    ) -> None:
        """The DNS cache of the pipeline `before` is kept if its settings still hold.

        `threshold` is one that was chosen already. `on_timing` hears the seconds that each
        `scan` spent on reading, on DNS and on scoring. With `headings`, the verdicts of `scan`
        have what the journal needs. `on_scored` hears each message's features and score.
        """
        self.config = config
        self.model = model
        if threshold is None:
            threshold = choose_threshold(model.held_out, config.decision)
        self.threshold = threshold
        self._on_timing, self._on_scored = on_timing, on_scored
        self._own_id = config.authentication.own_id
        self._headings = headings and bool(config.learning.journal_days)
        self._asks_of_links = bool(config.dns.domain_blocklists or config.dns.blocklists)
        # What was taught stays in force across a reload, until it has been worked out anew.
        same_features = before and before.model.features == model.features
        self.learned: Learned = before.learned if before else Learned()
        if not same_features:
            self.learned = self.learned._replace(taught=None)
        self._policy = Policy(config, Thresholds(config, model.held_out, threshold), threshold)
        self._checker: Checker | None = None
        if before and (before.config.dns, before.config.authentication) == (
            config.dns,
            config.authentication,
        ):
            self._checker = before._checker

    @property
    def checker(self) -> "Checker | None":
        """None if DNS is off. Made at first use, since stored mail needs none."""
        if self._checker is None and self.config.dns.enabled:
            from .lookups.checker import Checker

            self._checker = Checker(self.config.dns, self.config.authentication.arc_sealers)
        return self._checker

    def heard_by(self, on_scored: Callable[[Slots, float], None]) -> "Pipeline":
        """Another like this one, with that `on_scored`."""
        return Pipeline(self.config, self.model, self, self.threshold, on_scored=on_scored)

    def failed(self, why: str) -> Verdict:
        return Verdict.failed(why, self.threshold, self._own_id)

    def judge(
        self,
        raw: bytes,
        envelope: Envelope = NO_ENVELOPE,
        explain: bool = False,
        evidence: Evidence | None = None,
        vector: Slots | None = None,
    ) -> Verdict:
        """Never raises. With `explain`, the reasons quote the message.

        `evidence` is what was found at delivery, if the message's own header does not say.
        `vector` saves work, if training has made it already with the features of this model.
        """
        examined = self.examine(raw, envelope, explain, evidence, vector)
        return examined.verdict if examined else self.failed("error")

    def examine(
        self,
        raw: bytes,
        envelope: Envelope = NO_ENVELOPE,
        explain: bool = False,
        evidence: Evidence | None = None,
        vector: Slots | None = None,
    ) -> Examined | None:
        """As `judge`, for those who study the message too. None if it could not be scored."""
        try:
            # Without DNS or other mail to wait for, the sequence runs through in one go.
            self._examine(Work(), raw, envelope, evidence, False, explain, vector).send(None)
        except StopIteration as end:
            examined: Examined = end.value
            return examined
        except Exception:
            log.exception("scoring failed")
        return None

    async def scan(
        self, raw: bytes, envelope: Envelope, pace: Pace | None = None, arriving: bool = True
    ) -> Verdict:
        """Never raises. DNS is asked only about mail that is `arriving`.

        With a `pace`, it takes turns with other scans, within `limits.scan_time`.
        """
        found = await self.study(raw, envelope, pace, arriving)
        return found.verdict if isinstance(found, Examined) else found

    async def study(
        self, raw: bytes, envelope: Envelope, pace: Pace | None = None, arriving: bool = True
    ) -> Examined | Verdict:
        """As `scan`, with what was read. A bare verdict says why the message is unscanned."""
        work = PacedWork(pace, len(raw), self.config.limits.scan_time) if pace else Work()
        try:
            return await self._examine(work, raw, envelope, None, arriving)
        except Overloaded:
            return self.failed(OVERLOADED)
        except Stuck:
            return self.failed("timeout")
        except Exception:
            log.exception("scoring failed; the message goes on unscanned")
            return self.failed("error")

    async def wording_of(
        self, raw: bytes, envelope: Envelope, evidence: Evidence | None, pace: Pace
    ) -> Wording | None:
        """What lessons are compared with, if there are any. Raises Overloaded."""

        def wording() -> Wording:
            reading = read(raw, envelope, self.config, evidence)
            return Wording(vectorise(sample_from(reading, self.model.features)), reading.subject)

        if not self.learned.taught:
            return None
        try:
            work = PacedWork(pace, len(raw), self.config.limits.scan_time)
            return await work.step(lambda: attempt(wording))
        except Stuck:
            return None

    def hearing(self, case: Case, wording: Wording | None, explain: bool = False) -> Hearing:
        return Hearing(self._policy, self.learned, case, wording, explain)

    def verdict_of(
        self, hearing: Hearing, audience: Audience, site_threshold: float | None = None
    ) -> Verdict:
        """What they get, or what they would get if the site had that threshold."""
        reasons, threshold, action, banned = hearing.decide(audience, site_threshold)
        score = total_points(reasons)
        return Verdict(
            score >= threshold,
            score,
            probability_of(score),
            threshold,
            tuple(reasons),
            evidence=hearing.case.evidence,
            own_id=self._own_id,
            action=action,
            banned=banned,
        )

    async def look_up(self, reading: Reading, work: Work) -> Reading:
        """With what today's DNS says of it. What its evidence holds is not asked again."""
        if not (checker := self.checker):
            return reading
        domains = []
        if self._asks_of_links:
            domains = await work.step(lambda: attempt(link_domains, reading.views) or [])
        return reading.given(await checker.check(reading, domains))

    async def _examine(
        self,
        work: Work,
        raw: bytes,
        envelope: Envelope,
        evidence: Evidence | None,
        arriving: bool,
        explain: bool = False,
        vector: Slots | None = None,
    ) -> Examined:
        began = time.perf_counter()
        reading = await work.step(read, raw, envelope, self.config, evidence, arriving)
        was_read = time.perf_counter()
        if arriving:
            reading = await self.look_up(reading, work)
        checked = time.perf_counter()
        first = await work.step(self._first_look, reading, explain, vector)
        unscored: list[View] = []
        if reading.files and (chosen := await work.step(self._worth_opening, reading, first)):
            documents = await _opened(chosen, work)
            views, known = await work.step(views_of, documents, reading), reading.evidence
            found = unread_remarks(chosen, documents)
            if self._scores_documents(first):
                reading = reading._replace(views=(*reading.views, *views))
                if views and arriving and self._asks_of_links:
                    reading = await self.look_up(reading, work)
                if reading.evidence != known:
                    first = await work.step(self._first_look, reading, explain, None)
                found = code_reasons(documents, reading, explain) + found
            else:
                unscored = views
            first = first._replace(reasons=first.reasons + found)
        examined = await work.step(
            self._decide, reading, unscored, envelope, first, arriving, explain
        )
        if self._on_timing and arriving:
            self._on_timing((was_read - began, checked - was_read, time.perf_counter() - checked))
        if self._on_scored and examined.verdict.action is None:
            self._on_scored(examined.vector, examined.verdict.score)
        return examined

    def _first_look(self, reading: Reading, explain: bool, vector: Slots | None) -> _FirstLook:
        shared, settings = None, self.model.features
        if vector is None:
            shared = shared_sample(reading, settings)
            vector = vectorise(sample := view_sample(shared, reading, reading.views[0], settings))
        else:
            sample = signals_in(vector)
        return _FirstLook(shared, sample, vector, reasons_for(self.model, sample, vector, explain))

    def _scores_documents(self, first: _FirstLook) -> bool:
        in_doubt = SURELY_GOOD <= total_points(first.reasons) < SURELY_SPAM
        return in_doubt and self.model.features.attachments

    def _worth_opening(self, reading: Reading, first: _FirstLook) -> Choice | None:
        """Nothing, unless the verdict is in doubt or a rule asks what documents say."""
        asked = self._policy.rules.places if self._policy.rules else frozenset()
        images = "link" in asked or self._scores_documents(first)  # a code has no text
        if not (images or "text" in asked):
            return None
        choice = attempt(worth_opening, reading.message, images)
        return choice if choice and (choice.files or not choice.complete) else None

    def _decide(
        self,
        reading: Reading,
        unscored: list[View],
        envelope: Envelope,
        first: _FirstLook,
        arriving: bool,
        explain: bool,
    ) -> Examined:
        """`unscored` are for the rules alone, so that one that does not match changes nothing."""
        shared, sample, vector, reasons = first
        if not reading.is_test_spam:
            worst = attempt(second_look, self.model, reading, shared, reasons, explain)
            reasons = reasons + (worst or [])
        matched: frozenset[int] = frozenset()
        if rules := self._policy.rules:
            whole = reading._replace(views=(*reading.views, *unscored))
            matched = rules.match(Places(whole, envelope, self._own_id))
        case = case_of(reading, reasons, sample.signals, matched, self.learned.secret)
        wording = Wording(vector, reading.subject)
        audience = audience_of(envelope.recipients, reading, arriving)
        verdict = self.verdict_of(self.hearing(case, wording, explain), audience)
        if self._headings:
            heading = _heading_of(reading, case, likeness_of(wording.sketch(sample), case.author))
            verdict = verdict._replace(heading=heading)
            if self.config.keeps_traces and not reading.is_test_spam:
                trace = attempt(trace_of, self.model, case, audience, sample, vector, verdict)
                verdict = verdict._replace(trace=trace)
        if self.config.delivery:
            verdict = verdict._replace(case=packed_case(case))
        return Examined(verdict, reading, sample, vector, case)


async def _opened(chosen: Choice, work: Work) -> list[Document]:
    try:
        if isinstance(work, PacedWork):
            return await work.in_lane(partial(open_apart, chosen.files))
        return open_documents(chosen.files)
    except OSError as error:
        log.warning("cannot open a message's documents, so it is judged without them: %s", error)
        return []


def _heading_of(reading: Reading, case: Case, likeness: bytes) -> Heading:
    message = reading.message
    author, message_id = message.header("from")[:200], message.header("message-id").strip()[:200]
    subject, address = reading.subject[:200], address_of(reading.sender)
    return Heading(
        message_key(message), author, subject, message_id, address, likeness, case.arrival
    )
