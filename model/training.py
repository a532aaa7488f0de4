"""Fits a model to labelled mail, and calibrates it on held-out folds."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from ..config import Config
from ..errors import MailsiftError
from ..features.groups import BOUNDS, INDEX, SIZE
from ..mail.values import Example
from .corpus import Corpus, Rows
from .file import stored
from .scale import EVEN, POINTS_PER_LOGIT
from .scorer import HeldOut, Model, Weights, group_scales

FOLDS = 4
LEAST_OF_A_CLASS = 10
_SIGNAL_VALUE = 0.25


def _fit(corpus: Corpus, rows: Rows) -> tuple[Weights, float]:
    counts = np.diff(corpus.edges[rows])
    scales = group_scales(counts)
    scales[:, INDEX["SIGNALS"]] = _SIGNAL_VALUE
    slots = np.concatenate([corpus.vectors[row] for row in rows]).view(np.int32)
    starts = np.append(0, counts.sum(axis=1).cumsum()).astype(np.int32)
    matrix = csr_matrix((scales.repeat(counts.ravel()), slots, starts), (len(rows), SIZE))
    svm = LinearSVC(tol=0.05, dual=True, random_state=0).fit(matrix, corpus.spam[rows])
    weights = svm.coef_[0].astype(np.float32)
    weights[BOUNDS[INDEX["SIGNALS"]] : BOUNDS[INDEX["SIGNALS"] + 1]] *= _SIGNAL_VALUE
    return weights, float(svm.intercept_[0])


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
    folds = corpus.folds(FOLDS)
    margins = np.zeros(len(corpus))
    for fold in np.unique(folds):
        if progress:
            progress(f"fold {fold + 1} of {FOLDS}")
        weights, bias = _fit(corpus, np.flatnonzero(folds != fold))
        margins[folds == fold] = corpus.scores(weights, np.flatnonzero(folds == fold)) + bias
    weights, bias = _fit(corpus, np.arange(len(corpus)))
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
