"""Learning one message at a time, with the features and the scaling of the batch learner.

Each message that is misjudged, or judged right by too little, moves the weights part of the way
that would mend it (a passive-aggressive step). Going part of the way keeps one wrong label from
undoing much, and a feature that has been moved often moves less.
"""

import numpy as np

from ..config import Config
from ..features.extract import sample_of
from ..features.groups import GROUP_GAINS, SIZE, Slots, vectorise
from ..features.signals import SIGNAL_SLOTS, SIGNALS
from ..mail.values import Envelope, Example, Verdict
from .linear import SOFTNESS, worth
from .scale import EVEN, GTUBE_SCORE, POINTS_PER_LOGIT, probability_of
from .scorer import HeldOut, Model, feature_values
from .threshold import choose_threshold
from .training import SLOPE

_POINTS = SLOPE["svm"] * POINTS_PER_LOGIT  # to a unit of margin
_BIAS_RATE = 1.0
_SHARE = 0.4  # of the way


class OnlineLearner:
    """Starts from a copy of `model`, or from nothing."""

    def __init__(self, config: Config, model: Model | None) -> None:
        self._config = config
        self._features = model.features if model else config.features
        self._weights = model.weights / _POINTS if model else np.zeros(SIZE, np.float32)
        if model is None:
            self._weights[list(SIGNAL_SLOTS.values())] = [
                s.start / _POINTS for s in SIGNALS.values()
            ]
        self._bias = (model.bias - EVEN) / _POINTS if model else 0.0
        self._holding = np.zeros((2, SIZE), np.int32)  # messages with each feature: ham, spam
        self._seen = [0, 0]
        self._moves = np.zeros(SIZE, np.float32)
        self._slack = config.training.regularisation / (2 * SOFTNESS["svm"])
        nothing = HeldOut(np.zeros(0), np.zeros(0, bool), [])
        self.threshold = choose_threshold(nothing, config.decision)

    def judge_then_learn(self, example: Example) -> Verdict:
        """The verdict from before the label was known."""
        sample = sample_of(example.raw, Envelope(), self._features, self._config)
        if sample.test_spam:
            return Verdict(True, max(GTUBE_SCORE, self.threshold), 1.0, self.threshold)
        score = EVEN + _POINTS * self._step(vectorise(sample), example.spam)
        return Verdict(score >= self.threshold, score, probability_of(score), self.threshold)

    def _step(self, vector: Slots, spam: bool) -> float:
        slots, (values, counts) = vector.astype(np.intp), feature_values(vector)
        margin = float(self._weights[slots] @ values) + self._bias
        self._holding[int(spam), slots] += 1
        self._seen[spam] += 1
        sign = 1 if spam else -1
        if (short := 1 - sign * margin) > 0:
            in_ham, in_spam = self._holding[:, slots]
            scaling = GROUP_GAINS.repeat(counts) * worth(in_ham, in_spam, *self._seen)
            self._moves[slots] += 1
            direction = values * scaling**2 / np.sqrt(self._moves[slots])
            step = _SHARE * sign * short / (float(direction @ values) + _BIAS_RATE + self._slack)
            self._weights[slots] += step * direction
            self._bias += step * _BIAS_RATE
        return margin
