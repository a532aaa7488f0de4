"""One lesson's correction: a step of the same fit as a site's, taken for one message alone.

The layers below are a fixed offset, and the message asks only for the margin that it lacks. As in
a site's fit, a feature moves by its group's gain and by how telling it is. But one message cannot
show that, so the site's good mail, the examples and the user's last reports stand in for a corpus.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ...features.groups import GROUP_GAINS, Slots
from ...features.signals import SIGNAL_SLOTS
from .. import points
from ..lessons import STEP, Layer, Values
from ..scorer import Floats, Model, feature_values
from .shipped import load_examples

_AT_THE_SITE, _ANYWHERE = 150.0, 30.0  # how steeply a feature's part falls as it gets common
_UNDO = 5.0  # how much rather a rescue takes back what reports gave, than gives anything new
_KNOWN_SITE = 50  # good messages, after which we can tell its banner from a spam's words
_FIXED = [SIGNAL_SLOTS[name] for name in points.FIXED_SIGNALS]


@cache
def _anywhere() -> tuple[Slots, NDArray[np.float32]]:
    """The features that several examples of good mail have, and the share that have each."""
    examples = load_examples()
    good = examples.vectors.part(np.flatnonzero(examples.ordinary & ~examples.spam))
    slots = np.flatnonzero((counts := good.frequencies()) > 2).astype(np.uint32)
    return slots, (counts[slots] / len(good)).astype(np.float32)


def step_for(
    vector: Slots,
    spam: bool,
    model: Model,
    layer: Layer,
    reported: Sequence[Slots],
    common: Floats,
    passed: int,
) -> tuple[Slots, Floats]:
    """The features to move, and their points.

    `reported` are the user's last spams. `common` is each feature's share of the `passed` good
    messages that the site has seen.
    """
    values, counts = feature_values(vector)
    own, elsewhere = layer.at(vector), Layer(layer.marks, *_anywhere()).at(vector)
    taught = layer.score(Values.of(vector))
    score = model.score(vector) + taught
    commonness = (1 + _AT_THE_SITE * common + _ANYWHERE * elsewhere) ** 2
    if spam:
        again = np.bincount(_places(vector, reported), minlength=len(vector))
        telling = (1 + again) / commonness
        most = np.interp(passed, (0, _KNOWN_SITE), points.REPORT_STEPS)
        size = float(np.clip(points.REPORT_AIM - score, 0, most))
    else:
        telling = _UNDO * (own > 0) + (model.weights[vector] <= 0) / commonness
        most = np.interp(passed, (0, _KNOWN_SITE), points.RESCUE_STEPS)
        size = -float(np.clip(score - points.RESCUE_AIM, 0, most + max(taught, 0)))
    direction = values * telling * (GROUP_GAINS**2).repeat(counts) * ~np.isin(vector, _FIXED)
    chosen = np.argsort(-direction * values, kind="stable")[:STEP]
    reach = float(direction[chosen] @ values[chosen])
    return vector[chosen], direction[chosen] * (size / reach if reach else 0.0)


def _places(vector: Slots, others: Sequence[Slots]) -> NDArray[np.intp]:
    """The place in `vector` of each feature that it shares with each of the others."""
    theirs = np.concatenate([vector[:0], *others])
    places = vector.searchsorted(theirs)
    return places[vector.take(places, mode="clip") == theirs] if len(vector) else places[:0]
