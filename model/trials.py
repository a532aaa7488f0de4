"""A/B tests of settings: every trial trains on the same mail, and is judged on the same mail.

Each message is parsed once, and its features are made once for each set of feature settings.
The work is spread over all cores.
"""

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from msgspec.structs import replace

from ..config import Config, Features
from ..features.extract import read, sample_from, sample_of, stored_evidence
from ..features.groups import Slots, vectorise
from ..features.kinds import guess_kind
from ..mail.values import Envelope, Example
from .corpus import Corpus, Rows
from .file import dump_model, parse_model
from .metrics import Metrics, measure
from .scorer import Floats, Model
from .splits import Split, split
from .threshold import choose_threshold, error_costs
from .training import FOLDS, fit_model

_CHUNK = 200  # messages to a task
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


def _extract(
    chunk: list[Example], kinds: list[Features], config: Config
) -> list[tuple[bool, str, list[Slots]]]:
    rows = []
    for example in chunk:
        reading = read(example.raw, Envelope(), config)
        evidence = stored_evidence(reading, config)
        samples = [sample_from(reading, evidence, kind) for kind in kinds]
        if not samples[0].test_spam:
            category = example.category or (guess_kind(samples[0]) if example.spam else "")
            rows.append((example.spam, category, [vectorise(sample) for sample in samples]))
    return rows


def _judge(model: Model, threshold: float, corpus: Corpus, costs: Floats) -> Judged:
    scores = np.array([model.score(vector) for vector in corpus.vectors])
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
        tasks = (delayed(_extract)(chunk, kinds, configs[0]) for chunk in self._chunks(examples))
        rows = [row for chunk in Parallel(n_jobs=-1)(tasks) for row in chunk]
        spam, categories = np.array([row[0] for row in rows], bool), [row[1] for row in rows]
        self._corpora = {
            kind: Corpus([row[2][number] for row in rows], spam, categories)
            for number, kind in enumerate(kinds)
        }
        self._costs = error_costs(spam, categories, configs[0].decision)
        self.parts: Split = split(self._corpus(0))

    def _chunks(self, examples: Iterable[Example]) -> Iterator[list[Example]]:
        stream = iter(examples)
        while chunk := list(islice(stream, _CHUNK)):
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
