"""What every threshold would do, in steps of a tenth of a point, and the best one for a goal.

With `decision.spam_share` set, all figures are those of mail with that share of spam.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from ..config.settings import Decision
from ..errors import MailsiftError
from ..model.scorer import Floats, HeldOut
from ..model.threshold import choose_threshold, error_costs, live_weights
from .scored import Scored

Goal = Literal["cost", "f1", "recall"]

_CAUSES_NAMED = 3


class Sweep(NamedTuple):
    """Each runs over `cuts`. A ratio with nothing to divide by is NaN."""

    cuts: Floats
    precision: Floats
    recall: Floats
    f1: Floats
    false_positive_rate: Floats
    weighted_error: Floats


def _tipping_points(mail: Sequence[Scored]) -> HeldOut:
    spam = np.array([one.spam for one in mail], bool)
    points = np.array([one.tipping_point for one in mail])
    return HeldOut(points, spam, [one.category for one in mail])


def at_threshold(mail: Sequence[Scored], threshold: float) -> list[Scored]:
    return [one._replace(verdict=one.tipping_point >= threshold) for one in mail]


def sweep(mail: Sequence[Scored], decision: Decision) -> Sweep:
    scores, spam, categories = _tipping_points(mail)
    tenths = np.floor(10 * scores[np.isfinite(scores)])
    cuts = np.arange(tenths.min(initial=0) - 1, tenths.max(initial=50) + 2) / 10
    order = scores.argsort()
    passed = scores[order].searchsorted(cuts)

    def below_and_above(values: Floats) -> tuple[Floats, Floats]:
        sums = np.append(0.0, values[order].cumsum())
        return sums[passed], sums[-1] - sums[passed]

    weights = live_weights(spam, decision.spam_share)
    costs = weights * error_costs(spam, categories, decision)
    missed, caught = below_and_above(weights * spam)
    spared, tagged = below_and_above((~spam).astype(float))
    false_alarms = below_and_above(weights * ~spam)[1]
    cost = below_and_above(costs * spam)[0] + below_and_above(costs * ~spam)[1]
    with np.errstate(invalid="ignore"):
        return Sweep(
            cuts,
            caught / (caught + false_alarms),
            caught / (caught + missed),
            2 * caught / (2 * caught + false_alarms + missed),
            tagged / (tagged + spared),
            cost / len(mail),
        )


def best_threshold(mail: Sequence[Scored], decision: Decision, goal: Goal, cap: float) -> float:
    """`mail` holds both classes. `cap` is the most false positives, as a rate, for "recall"."""
    if goal == "cost":
        return choose_threshold(_tipping_points(mail), replace(decision, threshold="auto"))
    swept = sweep(mail, decision)
    merit = swept.f1
    if goal == "recall":
        merit = np.where(swept.false_positive_rate <= cap, swept.recall, -1.0)
        if merit.max() < 0:
            raise MailsiftError(f"no threshold meets the cap: {_always_tagged(mail)}")
    best = merit == merit.max()
    best &= swept.false_positive_rate == swept.false_positive_rate[best].min()
    # The middle of a gap between scores is the safest place in it.
    return float(swept.cuts[best][best.sum() // 2])


def _always_tagged(mail: Sequence[Scored]) -> str:
    ham = [one for one in mail if not one.spam]
    causes = Counter(one.tagged_by for one in ham if one.tagged_by)
    named = [f"{cause} ({count:,})" for cause, count in causes.most_common(_CAUSES_NAMED)]
    named += ["and others"] * (len(causes) > _CAUSES_NAMED)
    return (
        f"every threshold tags {causes.total():,} of the {len(ham):,} good messages. "
        f"Why: {'; '.join(named)}"
    )
