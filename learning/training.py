"""Trains a model, and judges models on labelled mail. Every score here is the pipeline's own."""

import dataclasses
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import zip_longest

import numpy as np

from ..config.settings import Config
from ..features.groups import Slots
from ..mail.values import Example, Verdict
from ..model.scorer import Floats, HeldOut, Model
from ..model.training.archive import Archive
from ..model.training.corpus import Corpus, Rows
from ..model.training.executor import Executor, in_process, portable
from ..model.training.fit import Fitted, Progress, fit_corpus
from ..pipeline import Pipeline

MOST_HELD_OUT = 10_000  # messages; more would not move the threshold


def train(
    examples: Iterable[Example],
    config: Config,
    base: Model | None = None,
    progress: Progress | None = None,
    executor: Executor = in_process,
) -> Model:
    """A model of this mail, in delivery order. With a `base`, it builds on that model."""
    corpus = Corpus.read(examples, config, executor, MOST_HELD_OUT)
    return fit_model(corpus, config, base, progress, executor=executor)


def fit_model(
    corpus: Corpus,
    config: Config,
    base: Model | None = None,
    progress: Progress | None = None,
    folds: Rows | None = None,
    executor: Executor = in_process,
) -> Model:
    """`corpus` holds the features of `config`. `folds` says which mail is held out together."""
    fitted = fit_corpus(corpus, config, base, progress, folds, executor)
    return with_held_out(fitted, corpus, len(corpus), config, executor)


def with_held_out(
    fitted: Fitted, corpus: Corpus, typical: int, config: Config, executor: Executor = in_process
) -> Model:
    """The model, with the held-out scores of the first `typical` messages."""
    rows = np.flatnonzero((fitted.believed & corpus.mail.kept())[:typical])
    scores = held_out_scores(fitted, corpus, rows, config, executor)
    held_out = HeldOut(scores, corpus.spam[rows], [corpus.categories[row] for row in rows])
    return dataclasses.replace(fitted.model, held_out=held_out)


def held_out_scores(
    fitted: Fitted, corpus: Corpus, rows: Rows, config: Config, executor: Executor = in_process
) -> Floats:
    """The score of each of these messages under a model that has not seen it."""
    scores, folds = np.zeros(len(rows)), fitted.folds[rows]
    members = {fold: folds == fold for fold in np.unique(folds).tolist()}
    parts = (corpus.part(rows[own]) for own in members.values())
    tasks = (
        partial(scores_of, fitted.without(fold), part.mail, portable(config), part.vectors)
        for fold, part in zip(members, parts, strict=True)
    )
    for own, found in zip(members.values(), executor(tasks), strict=True):
        scores[own] = found
    return scores


def verdicts_of(
    model: Model,
    mail: Archive,
    config: Config,
    explain: bool = False,
    vectors: Iterable[Slots] = (),
) -> Iterator[Verdict]:
    """What `check` would say with this model, before any lessons. All the mail was kept.

    `vectors` save work, if the mail was read with the features of this model.
    """
    pipeline = Pipeline(config, model)
    for example, vector in zip_longest(mail, vectors):
        assert example
        yield pipeline.judge(example.raw, example.envelope, explain, example.evidence, vector)


def scores_of(model: Model, mail: Archive, config: Config, vectors: Iterable[Slots] = ()) -> Floats:
    return np.array([each.score for each in verdicts_of(model, mail, config, False, vectors)])
