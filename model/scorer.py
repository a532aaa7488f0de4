"""The trained model, and scoring with it. This needs numpy alone.

A score is a sum: a starting point, then the points of each group of features, then those of each
named signal. So every verdict is explained exactly.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config.settings import Features
from ..features.groups import BOUNDS, GROUPS, INDEX, SIZE, Slots
from ..features.signals import SIGNAL_SLOTS
from .points import STARTING_POINTS
from .scale import EVEN
from .seen import Seen

Floats = NDArray[np.float64]
Weights = NDArray[np.float32]

_SIGNALS = INDEX["SIGNALS"]
# Added to a group's size before it is scaled, so that a handful of features stays a small voice.
_DAMPING = 10.0


class HeldOut(NamedTuple):
    """Scores of training mail, each from a fit that had not seen it."""

    scores: Floats
    spam: NDArray[np.bool_]
    categories: list[str]


NO_HELD_OUT = HeldOut(np.zeros(0), np.zeros(0, bool), [])


@dataclass(frozen=True, eq=False)
class Model:
    weights: Weights  # points, by slot
    bias: float
    features: Features
    held_out: HeldOut
    ham: int  # messages trained on
    spam: int
    created: str  # ISO 8601
    starter: bool = False
    seen: Seen | None = None  # a file need not say

    def group_points(self, slots: Slots) -> Floats:
        return group_sums(self.weights, slots)

    def score(self, slots: Slots) -> float:
        return self.bias + float(self.group_points(slots).sum())


def blank_model(features: Features) -> Model:
    """A model that has seen no mail: it has only the signals' starting points."""
    weights = np.zeros(SIZE, np.float32)
    weights[[SIGNAL_SLOTS[name] for name in STARTING_POINTS]] = [*STARTING_POINTS.values()]
    return Model(weights, EVEN, features, NO_HELD_OUT, 0, 0, "")


def group_scales(counts: NDArray[np.int64]) -> Floats:
    """The value of a feature in each group, for groups of these sizes. A signal always has 1."""
    scales: Floats = 1 / np.sqrt(counts + _DAMPING)
    scales[..., _SIGNALS] = 1.0
    return scales


def feature_values(slots: Slots) -> tuple[Floats, NDArray[np.int64]]:
    """The value of each feature of a message, and the size of each of its groups."""
    counts = np.diff(slots.searchsorted(BOUNDS))
    return group_scales(counts).repeat(counts), counts


def group_sums(weights: Weights, slots: Slots) -> Floats:
    """Each group's share of the product of these weights with a message's vector."""
    edges = slots.searchsorted(BOUNDS)
    counts = edges[1:] - edges[:-1]
    used = counts.nonzero()[0]
    sums = group_scales(counts)
    sums *= np.bincount(used, np.add.reduceat(weights.take(slots), edges.take(used)), len(GROUPS))
    return sums
