"""A/B tests of settings: every trial trains on the same mail, and is judged on the same mail.

Each message is parsed once, and its features are made once for each set of feature settings.
"""

import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ..config.settings import Config, Features
from ..learning.sampler import key_of_example
from ..learning.training import fit_model
from ..mail.values import Example
from ..model.file import dump_model
from ..model.scorer import Floats, Model
from ..model.threshold import error_costs
from ..model.training.corpus import Corpus, Rows, read_corpora
from ..model.training.executor import Executor, in_process, portable, run_trials
from ..model.training.fit import FOLDS
from ..pipeline import Pipeline
from .judging import Judged, judge
from .splits import Split, split

_TIMED_EVERY = 20
_MOST_TIMED = 300


class Trial(NamedTuple):
    dev: Judged
    p99_ms: float  # CPU for features and scoring
    packed: bytes  # the model file


def _extracted(features: Features) -> Features:
    """The settings as far as they change a message's vector."""
    return replace(features, vocabulary=0)


def p99_ms(pipeline: Pipeline, mail: list[bytes]) -> float:
    """Of two passes the quicker counts, since any message may be the first to load a table."""

    def seconds(raw: bytes) -> float:
        began = time.thread_time()
        pipeline.judge(raw)
        return time.thread_time() - began

    passes = [list(map(seconds, mail)) for _ in range(2)]
    return 1000 * float(np.percentile(np.min(passes, axis=0), 99))


def _run(
    config: Config,
    from_scratch: bool,
    train: Corpus,
    folds: Rows,
    dev: Corpus,
    costs: Floats,
    timed: list[bytes],
    executor: Executor = in_process,
) -> Trial:
    model = fit_model(train, config, from_scratch, folds=folds, executor=executor).model
    took = p99_ms(Pipeline(config, model), timed)
    return Trial(judge(model, dev, config, costs), took, dump_model(model))


class Experiment:
    """The first of `configs` holds the current settings, whose costs price all mistakes."""

    def __init__(
        self, examples: Iterable[Example], configs: list[Config], executor: Executor
    ) -> None:
        self._configs, self._executor = [*map(portable, configs)], executor
        self._timed: list[bytes] = []
        feature_sets = list(dict.fromkeys(_extracted(config.features) for config in configs))
        corpora, _ = read_corpora(self._watched(examples), feature_sets, configs[0], executor)
        self._corpora = dict(zip(feature_sets, corpora, strict=True))
        first = self._corpus(0)
        self._costs = error_costs(first.spam, first.categories, configs[0].decision)
        self.parts: Split = split(first)

    def _watched(self, examples: Iterable[Example]) -> Iterator[Example]:
        for number, example in enumerate(examples):
            if number % _TIMED_EVERY == 0 and len(self._timed) < _MOST_TIMED:
                self._timed.append(example.raw)
            yield example

    def _corpus(self, number: int) -> Corpus:
        return self._corpora[_extracted(self._configs[number].features)]

    def run(self, from_scratch: bool) -> Iterator[Trial]:
        """One trial for each of the settings, in their order."""
        train, dev, _ = self.parts
        folds = self._corpus(0).part(train).folds(FOLDS)
        corpora = map(self._corpus, range(len(self._configs)))
        costs = self._costs[dev]
        trials = (
            partial(
                _run,
                config,
                from_scratch,
                corpus.part(train),
                folds,
                corpus.part(dev),
                costs,
                self._timed,
            )
            for config, corpus in zip(self._configs, corpora, strict=True)
        )
        return run_trials(self._executor, trials, max(map(Corpus.features, self._corpora.values())))

    def judged_on(self, rows: Rows, model: Model) -> Judged:
        return judge(model, self._corpus(0).part(rows), self._configs[0], self._costs[rows])

    def new_to(self, model: Model) -> Rows:
        """The test mail that the model was surely not trained on."""
        test = self.parts.test
        if model.seen is None:
            return test if model.starter else test[:0]
        keys = [key_of_example(each) for each in self._corpus(0).mail.part(test) if each]
        return test[~model.seen.find(keys)[0]]
