"""A score as a list of reasons whose points add up to it."""

import numpy as np

from ..features.groups import GROUPS, INDEX, Sample, Slots, slots_of
from ..features.signals import SIGNAL_SLOTS, SIGNALS
from ..mail.values import Reason
from .scorer import Model

_QUOTED = 5  # words


def _telling_words(model: Model, sample: Sample, toward_spam: bool) -> str:
    words = [word for word in dict.fromkeys(sample.tokens["WORDS"]) if len(word) <= 30]
    weights = model.weights[slots_of("WORDS", words)] * (1 if toward_spam else -1)
    best = [words[at].decode() for at in np.argsort(-weights)[:_QUOTED] if weights[at] > 0]
    return f", most of all: {', '.join(best)}" if best else ""


def explain(model: Model, sample: Sample, slots: Slots, quote: bool) -> list[Reason]:
    """The reasons, in no order. With `quote`, they cite the message."""
    reasons = [Reason("BASELINE", model.bias, "where every message starts")]
    points = model.group_points(slots).tolist()
    points[INDEX["SIGNALS"]] = 0.0  # they are listed one by one
    for group, share in zip(GROUPS, points, strict=True):
        if share:
            text = group.meaning
            if quote and group.name == "WORDS":
                text += _telling_words(model, sample, share > 0)
            reasons.append(Reason(group.name, share, text))
    for name, example in sample.signals.items():
        if share := model.weights.item(SIGNAL_SLOTS[name]):
            text = SIGNALS[name].meaning + (f": {example[:80]}" if quote and example else "")
            reasons.append(Reason(name, share, text))
    return reasons
