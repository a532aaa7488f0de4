"""Trains a model, and judges models on labelled mail with the pipeline's own scores."""

import dataclasses
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import zip_longest

import numpy as np

from ..config.settings import Config, Senders
from ..features.groups import Slots
from ..mail.values import Example, Verdict, total_points
from ..model.scale import USUAL_THRESHOLD
from ..model.scorer import Floats, HeldOut, Model
from ..model.training.archive import Archive
from ..model.training.batch import Bools
from ..model.training.corpus import Corpus, Rows
from ..model.training.executor import Executor, in_process, portable
from ..model.training.fit import Fitted, Progress, fit_corpus
from ..pipeline import Examined, Pipeline

MOST_HELD_OUT = 10_000  # messages; more would not move the threshold
# A second look only raises a score. From here it next to never lifts good mail to a threshold,
# and from there it changes no verdict.
_FAR_BELOW, _FAR_ABOVE = USUAL_THRESHOLD - 10, USUAL_THRESHOLD + 5


def train(
    examples: Iterable[Example],
    config: Config,
    from_scratch: bool = False,
    progress: Progress | None = None,
    executor: Executor = in_process,
) -> Model:
    """A model of this mail, in delivery order."""
    corpus = Corpus.read(examples, config, executor, MOST_HELD_OUT)
    return fit_model(corpus, config, from_scratch, progress, executor=executor).model


def fit_model(
    corpus: Corpus,
    config: Config,
    from_scratch: bool = False,
    progress: Progress | None = None,
    folds: Rows | None = None,
    executor: Executor = in_process,
    several_people: bool = False,
) -> Fitted:
    """As `fit_corpus`, but the scores are final, and the model has its held-out ones."""
    fitted = fit_corpus(corpus, config, from_scratch, progress, folds, executor, several_people)
    scores, bare = fitted.scores.copy(), fitted.bare.copy()
    wanted = may_change(corpus, scores, config)
    members = {
        fold: np.flatnonzero(wanted & (fitted.folds == fold))
        for fold in np.unique(fitted.folds[wanted]).tolist()
    }
    parts = map(corpus.part, members.values())
    tasks = (
        partial(_both_scores, fitted.without(fold), part.mail, portable(config), part.vectors)
        for fold, part in zip(members, parts, strict=True)
    )
    for own, found in zip(members.values(), executor(tasks), strict=True):
        scores[own], bare[own] = found.T
    rows = np.flatnonzero(fitted.ordinary & corpus.mail.kept())
    held_out = HeldOut(scores[rows], corpus.spam[rows], [corpus.categories[row] for row in rows])
    model = dataclasses.replace(fitted.model, held_out=held_out)
    return fitted._replace(model=model, scores=scores, bare=bare)


def may_change(corpus: Corpus, first_looks: Floats, config: Config) -> Bools:
    """The messages that are worth reading again, for a second look or for the site's rules."""
    if config.rules or config.recipients or config.senders != Senders():
        return corpus.mail.kept()
    in_reach = corpus.spam | (first_looks > _FAR_BELOW)
    worth: Bools = corpus.mail.kept() & in_reach & (first_looks < _FAR_ABOVE)
    return worth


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
    for examined in _examined(pipeline, mail, explain, vectors):
        yield examined.verdict if examined else pipeline.failed("error")


def _examined(
    pipeline: Pipeline, mail: Archive, explain: bool, vectors: Iterable[Slots]
) -> Iterator[Examined | None]:
    for example, vector in zip_longest(mail, vectors):
        assert example
        yield pipeline.examine(example.raw, example.envelope, explain, example.evidence, vector)


def _both_scores(model: Model, mail: Archive, config: Config, vectors: Iterable[Slots]) -> Floats:
    """For each message its score, and the model's part of it."""
    found = _examined(Pipeline(config, model), mail, False, vectors)
    return np.array(
        [
            (each.verdict.score, total_points(each.case.reasons)) if each else (0, 0)
            for each in found
        ]
    )


def scores_of(model: Model, mail: Archive, config: Config, vectors: Iterable[Slots] = ()) -> Floats:
    return np.array([each.score for each in verdicts_of(model, mail, config, False, vectors)])
