"""A/B tests of settings: every trial trains on the same mail, and is judged on the same mail.

Each message is parsed once, and its features are made once for each set of feature settings.
The work is spread over all cores.
"""

import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from msgspec.structs import replace

from ..config import Config, Features
from ..features.extract import sample_of
from ..features.groups import vectorise
from ..mail.values import Envelope, Example
from .corpus import Corpus, Rows, extract, gather
from .curves import scores_of
from .file import dump_model, parse_model
from .metrics import Metrics, measure
from .scorer import Floats, Model
from .splits import Split, split
from .threshold import choose_threshold, error_costs
from .training import FOLDS, fit_model
from .vectors import chunks

_TIMED_FROM_EACH = 10
_MOST_TIMED = 300


class Judged(NamedTuple):
    metrics: Metrics
    losses: Floats  # what each message cost


class Trial(NamedTuple):
    dev: Judged
    p99_ms: float  # CPU for features and scoring
    packed: bytes  # the model file


def _extracted(features: Features) -> Features:
    """The settings as far as they change a message's vector."""
    return replace(features, vocabulary=0)


def _judge(model: Model, threshold: float, corpus: Corpus, costs: Floats) -> Judged:
    scores = scores_of(model, corpus)
    verdicts = scores >= threshold
    metrics = measure(corpus.spam, scores, verdicts, costs)
    return Judged(metrics, costs * (verdicts != corpus.spam))


def _run(
    config: Config, train: Corpus, folds: Rows, dev: Corpus, costs: Floats, timed: list[bytes]
) -> Trial:
    model = fit_model(train, config, folds=folds)
    seconds = []
    for raw in (timed[0], *timed):  # the first call loads tables, and is not counted
        began = time.thread_time()
        model.score(vectorise(sample_of(raw, Envelope(), config.features, config)))
        seconds.append(time.thread_time() - began)
    packed = dump_model(model)
    judged = _judge(model, choose_threshold(model.held_out, config.decision), dev, costs)
    return Trial(judged, 1000 * float(np.percentile(seconds[1:], 99)), packed)


class Experiment:
    """The first of `configs` is the one in force. Its costs price the mistakes of them all."""

    def __init__(self, examples: Iterable[Example], configs: list[Config]) -> None:
        self._configs = configs
        self._timed: list[bytes] = []
        kinds = list(dict.fromkeys(_extracted(config.features) for config in configs))
        tasks = (delayed(extract)(chunk, kinds, configs[0]) for chunk in self._chunks(examples))
        runs = Parallel(n_jobs=-1, return_as="generator")(tasks)
        self._corpora = dict(zip(kinds, gather(runs, len(kinds)), strict=True))
        first = self._corpus(0)
        self._costs = error_costs(first.spam, first.categories, configs[0].decision)
        self.parts: Split = split(first)

    def _chunks(self, examples: Iterable[Example]) -> Iterator[list[Example]]:
        for chunk in map(list, chunks(examples)):
            if len(self._timed) < _MOST_TIMED:
                self._timed += (example.raw for example in chunk[:_TIMED_FROM_EACH])
            yield chunk

    def _corpus(self, number: int) -> Corpus:
        return self._corpora[_extracted(self._configs[number].features)]

    def run(self) -> Iterator[Trial]:
        """One trial for each of the settings, in their order."""
        train, dev, _ = self.parts
        folds = self._corpus(0).part(train).folds(FOLDS)
        corpora = map(self._corpus, range(len(self._configs)))
        trials: Iterator[Trial] = Parallel(n_jobs=-1, return_as="generator", max_nbytes=None)(
            delayed(_run)(
                config, corpus.part(train), folds, corpus.part(dev), self._costs[dev], self._timed
            )
            for config, corpus in zip(self._configs, corpora, strict=True)
        )
        return trials

    def on_test(self, number: int, trial: Trial) -> Judged:
        model, test = parse_model(trial.packed), self.parts.test
        threshold = choose_threshold(model.held_out, self._configs[number].decision)
        return _judge(model, threshold, self._corpus(number).part(test), self._costs[test])
