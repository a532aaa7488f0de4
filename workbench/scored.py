"""Labelled mail with its scores, and all that `evaluate` says about it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..config.settings import Decision
from ..model.scorer import HeldOut, Model
from ..model.threshold import error_costs, live_weights
from .intervals import Interval, intervals, messages_to_show, paired_interval
from .metrics import Metrics, measure

CLAIM = 0.001  # the false-positive rate that a filter should be shown to stay under
ENOUGH_MISTAKES = 100  # put a 95% interval within about a fifth of the rate


class Scored(NamedTuple):
    """One message."""

    name: str
    spam: bool
    score: float
    verdict: bool
    tipping_point: float  # the highest threshold that tags it; infinite if none changes the verdict
    category: str = ""
    automatic: bool = False  # the category is the tagger's guess
    tagged_by: str = ""  # what tags it under every threshold, if anything does
    held_out: bool = False  # the model was trained on it, so its held-out score stands in
    own_lesson: bool = False  # it is a lesson, and its verdict is right only by the lessons
    unscanned: bool = False
    subject: str = ""
    facets: Mapping[str, str] = {}  # what it can be sliced by


class KnownMail(NamedTuple):
    """How much of the mail was not new to the filter."""

    held_out: int
    left_out: int  # trained on, with no held-out score that could stand in
    own_lessons: int
    recorded: bool  # the model's file says what it was trained on, or it knows no mail of the site

    @classmethod
    def among(cls, mail: Sequence[Scored], left_out: int, model: Model) -> "KnownMail":
        recorded = model.seen is not None or model.starter or not model.ham + model.spam
        held_out, lessons = sum(one.held_out for one in mail), sum(one.own_lesson for one in mail)
        return cls(held_out, left_out, lessons, recorded)


class Assessment(NamedTuple):
    metrics: Metrics
    intervals: dict[str, Interval | None]
    tag_nothing: Metrics
    gain: Interval  # by how much the weighted error is below that of tagging nothing
    live_weighted_error: float | None  # at `decision.spam_share`, if that is set

    def as_data(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self.metrics) | {
            "false_positive_rate": self.metrics.false_positive_rate,
            "intervals": self.intervals,
            "live_weighted_error": self.live_weighted_error,
            "tag_nothing": msgspec.structs.asdict(self.tag_nothing),
        }


class Shortfall(NamedTuple):
    """A claim that the mail is too little to support."""

    claim: str
    of: str  # "good messages", "spams" or "messages"
    have: int
    need: int


def columns(mail: Sequence[Scored], decision: Decision) -> tuple[np.ndarray, ...]:
    """The arguments of `measure`: labels, tipping points, verdicts and costs."""
    spam = np.array([one.spam for one in mail], bool)
    return (
        spam,
        np.array([one.tipping_point for one in mail], float),
        np.array([one.verdict for one in mail], bool),
        error_costs(spam, [one.category for one in mail], decision),
    )


def assess(mail: Sequence[Scored], decision: Decision) -> Assessment:
    spam, scores, verdicts, costs = columns(mail, decision)
    losses = costs * (spam != verdicts)
    live = None
    if decision.spam_share is not None and 0 < spam.sum() < len(spam):
        live = float(np.mean(losses * live_weights(spam, decision.spam_share)))
    return Assessment(
        measure(spam, scores, verdicts, costs),
        intervals(spam, verdicts, costs),
        measure(spam, np.zeros(len(spam)), np.zeros(len(spam)), costs),
        paired_interval(costs * spam, losses),
        live,
    )


def shortfalls(metrics: Metrics) -> list[Shortfall]:
    wanted = [
        Shortfall(
            f"show that fewer than 1 in {1 / CLAIM:,.0f} good messages are tagged, even if none is",
            "good messages",
            metrics.ham,
            messages_to_show(CLAIM),
        ),
        Shortfall(
            "show that 99% of spam is caught, even if all is",
            "spams",
            metrics.spam,
            messages_to_show(0.01),
        ),
    ]
    if mistakes := metrics.false_positives + metrics.false_negatives:
        need = -(-metrics.messages * ENOUGH_MISTAKES // mistakes)
        claim = "know the rate of mistakes to within a fifth"
        wanted.append(Shortfall(claim, "messages", metrics.messages, need))
    return [one for one in wanted if one.have < one.need]


class Slice(NamedTuple):
    value: str
    metrics: Metrics
    interval: Interval | None  # of the weighted error


class Slicing(NamedTuple):
    slices: list[Slice]  # the dearest first
    average: float  # of the weighted errors, each slice counting the same


def slice_by(mail: Sequence[Scored], decision: Decision) -> dict[str, Slicing]:
    """Every facet's slices. A message without the facet falls in "unknown"."""
    spam, scores, verdicts, costs = columns(mail, decision)
    found = {}
    for key in dict.fromkeys(key for one in mail for key in one.facets):
        members = defaultdict(list)
        for row, one in enumerate(mail):
            members[one.facets.get(key) or "unknown"].append(row)
        slices = [
            Slice(
                value,
                measure(spam[rows], scores[rows], verdicts[rows], costs[rows]),
                intervals(spam[rows], verdicts[rows], costs[rows])["weighted_error"],
            )
            for value, rows in members.items()
        ]
        slices.sort(key=lambda one: (-one.metrics.cost, -one.metrics.messages, one.value))
        found[key] = Slicing(slices, float(np.mean([one.metrics.weighted_error for one in slices])))
    return found


def held_out_mail(held_out: HeldOut, threshold: float) -> list[Scored]:
    """The scores that a model file carries; none unless they are of both classes.

    Their messages are not at hand for the policy, so each is taken to tip at its score.
    """
    scores, spam, categories = held_out
    if spam.all() or not spam.any():
        return []
    rows = zip(scores.tolist(), spam.tolist(), categories, strict=True)
    return [
        Scored("", label, score, score >= threshold, score, kind) for score, label, kind in rows
    ]
