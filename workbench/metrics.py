"""How good a set of verdicts is. Every command counts mistakes through this module."""

import msgspec
import numpy as np
from numpy.typing import ArrayLike


class Metrics(msgspec.Struct, frozen=True):
    """A ratio is None where it has nothing to divide by."""

    messages: int
    ham: int
    spam: int
    true_positives: int
    true_negatives: int
    false_positives: int
    false_negatives: int
    precision: float | None
    recall: float | None
    f1: float | None
    auc: float | None
    cost: float
    weighted_error: float

    @property
    def false_positive_rate(self) -> float | None:
        return _ratio(self.false_positives, self.ham)

    @property
    def accuracy(self) -> float | None:
        return _ratio(self.true_positives + self.true_negatives, self.messages)


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def area_under_curve(spam: ArrayLike, scores: ArrayLike) -> float | None:
    """The chance that a spam outscores a ham, ties counting half."""
    is_spam, values = np.asarray(spam, bool), np.asarray(scores, float)
    ham, junk = np.sort(values[~is_spam]), values[is_spam]
    wins = (ham.searchsorted(junk, "left").sum() + ham.searchsorted(junk, "right").sum()) / 2
    return _ratio(float(wins), len(ham) * len(junk))


def measure(spam: ArrayLike, scores: ArrayLike, verdicts: ArrayLike, costs: ArrayLike) -> Metrics:
    """All four run over the messages; `costs` is what each would cost if its verdict were wrong."""
    is_spam, tagged = np.asarray(spam, bool), np.asarray(verdicts, bool)
    passed, false_alarms, missed, caught = np.bincount(2 * is_spam + tagged, minlength=4).tolist()
    cost = float(np.asarray(costs, float)[is_spam != tagged].sum())
    return Metrics(
        messages=len(is_spam),
        ham=passed + false_alarms,
        spam=caught + missed,
        true_positives=caught,
        true_negatives=passed,
        false_positives=false_alarms,
        false_negatives=missed,
        precision=_ratio(caught, caught + false_alarms),
        recall=_ratio(caught, caught + missed),
        f1=_ratio(2 * caught, 2 * caught + false_alarms + missed),
        auc=area_under_curve(is_spam, scores),
        cost=cost,
        weighted_error=_ratio(cost, len(is_spam)) or 0.0,
    )
