"""A message and its envelope in, a verdict out. Every entrance goes through here.

`scan` is for mail that is arriving, and asks DNS. `judge` is for stored mail, and takes its
evidence from what our own servers wrote at the time.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from .config.settings import Config
from .documents.choice import Chosen, worth_opening
from .documents.opening import Document, open_apart, open_documents
from .documents.views import code_reasons, views_of
from .features.extract import Reading, read, sample_from, stored_evidence
from .features.groups import Sample, Slots, vectorise
from .features.isolation import attempt
from .features.links import domains_in, link_domains
from .features.signals import signals_in
from .mail.abridging import abridged
from .mail.evidence import Evidence
from .mail.stored_evidence import verified_in_front
from .mail.values import Envelope, Heading, Reason, Verdict, total_points
from .model.explain import explain as reasons_for
from .model.file import load_or_starter
from .model.points import SURELY_GOOD, SURELY_SPAM
from .model.scale import probability_of
from .model.scorer import Model
from .model.second_look import second_look
from .model.threshold import choose_threshold
from .pacing import IN_LINE, Pace
from .policy.case import Case
from .policy.decision import Learned, Policy, Scored
from .policy.recipients import Thresholds
from .policy.tracing import trace_of
from .store.serialise import message_key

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


class _FirstLook(NamedTuple):
    """What the model makes of a message before anything attached is opened."""

    sample: Sample
    vector: Slots
    reasons: list[Reason]
    to_open: list[Chosen]
    in_doubt: bool  # if not, documents are opened only for the rules on links


@dataclass(slots=True)
class Progress:
    """Where the steps of one scan are run, and how far it has come."""

    pace: Pace = IN_LINE
    heading: Heading | None = None
    evidence: Evidence | None = None
    first: _FirstLook | None = None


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
        self._believed_ids = config.authentication.believed_ids
        self._headings = headings
        # What was taught stays in force across a reload, until it has been worked out anew.
        same_features = before and before.model.features == model.features
        self.learned: Learned = before.learned if before else Learned()
        if not same_features:
            self.learned = self.learned._replace(taught=None)
        self._thresholds = Thresholds(config, model.held_out, threshold)
        self._policy = Policy(config, self._thresholds, threshold)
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

    def threshold_for(self, user: str) -> float:
        """The site's, for the user "" and for one whose mail is not filtered."""
        own = self._thresholds.of((user,) if user else ())
        return self.threshold if own is None else own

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
            reading = read(raw, envelope, self.config)
            evidence = evidence or stored_evidence(reading, self.config)
            first = self._first_look(reading, evidence, explain, vector)
            documents = attempt(open_documents, first.to_open) or []
            return self._heard(self._decide(reading, envelope, evidence, first, documents, explain))
        except Exception:
            log.exception("scoring failed")
            return None

    async def scan(
        self, raw: bytes, envelope: Envelope, progress: Progress | None = None
    ) -> Verdict:
        """Never raises. What it finds on the way goes into `progress`, for `cut_short`."""
        progress = progress or Progress()
        step, size = progress.pace.step, len(raw)
        try:
            began = time.perf_counter()
            reading = await step(size, read, raw, envelope, self.config)
            was_read = time.perf_counter()
            progress.heading = heading = self._heading(reading)
            progress.evidence = evidence = await self.look_up(reading, progress.pace)
            checked = time.perf_counter()
            progress.first = first = await step(size, self._first_look, reading, evidence, False)
            documents = []
            if first.to_open:
                documents = await open_apart(first.to_open)
            if documents and first.in_doubt:
                found = await self._ask_lists(reading, evidence, documents, began)
                if found:
                    evidence = found
                    first = await step(size, self._first_look, reading, found, False)
                    first = first._replace(in_doubt=True)
            examined = await step(
                size, self._decide, reading, envelope, evidence, first, documents, False, heading
            )
            if self._on_timing:
                scored = time.perf_counter()
                self._on_timing((was_read - began, checked - was_read, scored - checked))
            return self._heard(examined).verdict
        except Exception:
            log.exception("scoring failed; the message goes on unscanned")
            return self.failed("error")

    def cut_short(self, raw: bytes, envelope: Envelope, progress: Progress) -> Verdict:
        """The verdict after a `scan` ran out of time. It is quick, asks no DNS, and may raise.

        The worse counts of what that scan had scored, and of the two ends of the message.
        """
        message, _, route = reading = read(abridged(raw), envelope, self.config)
        message.exceeded.add("time")
        evidence = progress.evidence or verified_in_front(message, route, self._believed_ids)
        looks = filter(None, (progress.first, self._first_look(reading, evidence, False)))
        first = max(looks, key=lambda look: (look.sample.test_spam, total_points(look.reasons)))
        heading = progress.heading or self._heading(reading)
        return self._decide(reading, envelope, evidence, first, [], False, heading).verdict

    async def look_up(self, reading: Reading, pace: Pace = IN_LINE) -> Evidence | None:
        """What a trusted verifier and today's DNS say of a message that is arriving."""
        message, _, route = reading
        evidence = verified_in_front(message, route, self._believed_ids)
        if not (checker := self.checker):
            return evidence
        links = None
        if self.config.dns.domain_blocklists or self.config.dns.blocklists:
            links = await pace.step(len(message.raw), lambda: attempt(link_domains, message))
        return await checker.check(message, route, links or [], evidence)

    async def rescan(
        self, raw: bytes, envelope: Envelope, evidence: Evidence | None, pace: Pace = IN_LINE
    ) -> Verdict:
        """As `scan`, with the evidence that an earlier one found. It asks no DNS, and may raise."""
        size, documents = len(raw), []
        reading = await pace.step(size, read, raw, envelope, self.config)
        first = await pace.step(size, self._first_look, reading, evidence, False)
        if first.to_open:
            documents = await open_apart(first.to_open)
        decided = pace.step(
            size, self._decide, reading, envelope, evidence, first, documents, False
        )
        return self._heard(await decided).verdict

    def _heading(self, reading: Reading) -> Heading | None:
        if not (self._headings and self.config.learning.journal_days):
            return None
        message = reading.message
        author, subject = message.header("from")[:200], reading.content.subject[:200]
        message_id = message.header("message-id").strip()[:200]
        return Heading(message_key(message), author, subject, message_id)

    def _heard(self, examined: Examined) -> Examined:
        """Apart from `_decide`, which may run in a thread."""
        if self._on_scored and examined.verdict.action is None:
            self._on_scored(examined.vector, examined.verdict.score)
        return examined

    def _spare_time(self, began: float) -> float:
        """Half of what a scan has left, so that waiting for more evidence never costs a verdict."""
        return (self.config.limits.scan_time - (time.perf_counter() - began)) / 2

    async def _ask_lists(
        self, reading: Reading, evidence: Evidence | None, documents: list[Document], began: float
    ) -> Evidence | None:
        """The evidence, with what the DNS lists say of the documents' links. None if not asked."""
        dns = self.config.dns
        if self.checker and (dns.domain_blocklists or dns.blocklists):
            views = attempt(views_of, documents, reading.content) or []
            if domains := [name for view in views for name in attempt(domains_in, view) or []]:
                with suppress(TimeoutError):
                    asking = self.checker.check(reading.message, reading.route, domains, evidence)
                    return await asyncio.wait_for(asking, self._spare_time(began))
        return None

    def _first_look(
        self,
        reading: Reading,
        evidence: Evidence | None,
        explain: bool,
        vector: Slots | None = None,
    ) -> _FirstLook:
        if vector is None:
            vector = vectorise(sample := sample_from(reading, evidence, self.model.features))
        else:
            sample = signals_in(vector)
        reasons = reasons_for(self.model, sample, vector, explain)
        points = total_points(reasons)
        in_doubt = self.model.features.attachments and SURELY_GOOD <= points < SURELY_SPAM
        wanted = in_doubt or self._policy.reads_links
        to_open = attempt(worth_opening, reading.message) if wanted else None
        return _FirstLook(sample, vector, reasons, to_open.files if to_open else [], in_doubt)

    def _decide(
        self,
        reading: Reading,
        envelope: Envelope,
        evidence: Evidence | None,
        first: _FirstLook,
        documents: Sequence[Document],
        explain: bool,
        heading: Heading | None = None,
    ) -> Examined:
        sample, vector, reasons, _, in_doubt = first
        views = attempt(views_of, documents, reading.content) or []
        if not sample.test_spam:
            scored = views if in_doubt else []
            worst = attempt(second_look, self.model, reading, evidence, reasons, explain, scored)
            reasons = reasons + (worst or [])  # a copy, since `first` may be decided on again
            if documents and in_doubt:
                reasons += attempt(code_reasons, documents, reading, explain) or []
        case = Case(reading, envelope, evidence, self._own_id, views)
        reasons, threshold, action = self._policy.decide(
            case, Scored(reasons, vector, sample.test_spam), self.learned, explain
        )
        score = total_points(reasons)
        verdict = Verdict(
            score >= threshold,
            score,
            probability_of(score),
            threshold,
            tuple(reasons),
            evidence=evidence,
            own_id=self._own_id,
            heading=heading,
            action=action,
        )
        if heading and self.config.web and not sample.test_spam:
            trace = attempt(trace_of, self.model, case, sample, vector, verdict)
            verdict = verdict._replace(trace=trace)
        return Examined(verdict, reading, sample, vector)
