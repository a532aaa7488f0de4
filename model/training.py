"""Fits a model to labelled mail, and calibrates it on held-out folds."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime

import numpy as np
from sklearn.linear_model import LogisticRegression

from ..config import Config
from ..errors import MailsiftError
from ..mail.values import Example
from .corpus import Corpus
from .file import stored
from .linear import Learner
from .scale import EVEN, POINTS_PER_LOGIT
from .scorer import HeldOut, Model
from .threshold import error_costs

FOLDS = 4
LEAST_OF_A_CLASS = 10


def train(
    examples: Iterable[Example],
    config: Config,
    base: Model | None = None,
    progress: Callable[[str], None] | None = None,
) -> Model:
    corpus = Corpus.read(examples, config)
    spam = int(corpus.spam.sum())
    ham = len(corpus) - spam
    if min(ham, spam) < LEAST_OF_A_CLASS:
        raise MailsiftError(
            f"training needs at least {LEAST_OF_A_CLASS} messages of each class, "
            f"and got {ham} ham and {spam} spam"
        )
    costs = error_costs(corpus.spam, corpus.categories, config.decision)
    learner = Learner(corpus, costs, config)
    (weights, bias), mattered = learner.fit(np.arange(len(corpus)))
    folds = corpus.folds(FOLDS)
    margins = np.zeros(len(corpus))
    for fold in np.unique(folds):
        if progress:
            progress(f"fold {fold + 1} of {FOLDS}")
        line, _ = learner.fit(np.flatnonzero(folds != fold), mattered)
        margins[folds == fold] = line.margins(corpus, np.flatnonzero(folds == fold))
    curve = LogisticRegression(C=10).fit(margins[:, None], corpus.spam)
    slope = float(curve.coef_[0, 0]) * POINTS_PER_LOGIT
    shift = float(curve.intercept_[0]) * POINTS_PER_LOGIT + EVEN
    return Model(
        stored(weights * slope),
        bias * slope + shift,
        config.features,
        HeldOut(margins * slope + shift, corpus.spam, corpus.categories),
        ham,
        spam,
        datetime.now(UTC).isoformat(timespec="seconds"),
    )
