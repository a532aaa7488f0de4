"""From labelled mail to a model: fit, hold out, calibrate, and fold all into one set of weights.

This knows no files, and no verdicts: `learning.training` has the held-out mail judged.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...config.settings import Config
from ...errors import MailsiftError
from ...features.signals import SIGNAL_SLOTS
from ..file import stored
from ..points import FIXED_SIGNALS, STARTING_POINTS
from ..scale import EVEN, POINTS_PER_LOGIT
from ..scorer import NO_HELD_OUT, Floats, Model
from ..threshold import error_costs
from . import correction
from .anchors import load_anchors
from .calibration import Input, calibrate, lift
from .corpus import Corpus, Rows
from .executor import Executor, in_process
from .linear import Learner, Line

FOLDS = 4
LEAST_OF_A_CLASS = 10

_NOISY = 0.01  # with this share of wrong labels, the doubtful messages are left out
SLOPE = {"svm": 11.0, "logistic": 1.5}  # logits to a unit of margin, before any evidence

Progress = Callable[[str], None]


class Fitted(NamedTuple):
    model: Model  # as yet without held-out scores
    without: Callable[[int], Model]  # the model that has not seen this fold
    folds: Rows
    believed: NDArray[np.bool_]  # the messages whose labels were not found wrong


class CrossFit(NamedTuple):
    whole: Line
    without: dict[int, Line]  # each fold
    margins: Floats  # of each message, under the line that has not seen it


class _Fit(NamedTuple):
    lines: CrossFit
    points: Callable[[Line], Line]  # a line as the weights and bias of a model
    believed: NDArray[np.bool_]


_Cross = Callable[[Learner, Rows, Rows], CrossFit]


def fit_corpus(
    corpus: Corpus,
    config: Config,
    base: Model | None = None,
    progress: Progress | None = None,
    folds: Rows | None = None,
    executor: Executor = in_process,
) -> Fitted:
    """`corpus` holds the features of `config`. `folds` says which mail is held out together."""
    folds = corpus.folds(FOLDS) if folds is None else folds
    return fit_with_extras(corpus, len(corpus), folds, config, base, progress, executor)


def fit_with_extras(
    corpus: Corpus,
    typical: int,
    folds: Rows,
    config: Config,
    base: Model | None,
    progress: Progress | None = None,
    executor: Executor = in_process,
) -> Fitted:
    """Only the first `typical` messages are like the mail that arrives. The rest shape the weights,
    but not the calibration or the threshold.
    """
    costs = error_costs(corpus.spam, corpus.categories, config.decision)
    costs = costs if corpus.importance is None else costs * corpus.importance
    spam, created = int(corpus.spam.sum()), datetime.now(UTC).isoformat(timespec="seconds")
    if not len(corpus):
        raise MailsiftError("there is no mail to train on")
    if base is None and min(len(corpus) - spam, spam) < LEAST_OF_A_CLASS:
        raise MailsiftError(
            f"training from scratch needs at least {LEAST_OF_A_CLASS} messages of each class, "
            f"and got {len(corpus) - spam} ham and {spam} spam"
        )
    cross = partial(cross_fit, progress=progress, executor=executor)
    if base:
        fit = _correction(corpus, costs, folds, config, base, cross)
    else:
        fit = _from_scratch(Learner(corpus, costs, config), typical, folds, cross)

    def model_of(line: Line) -> Model:
        weights, bias = fit.points(line)
        about = len(corpus) - spam, spam, created
        return Model(stored(weights), bias, config.features, NO_HELD_OUT, *about)

    whole, without, _ = fit.lines
    return Fitted(model_of(whole), lambda fold: model_of(without[fold]), folds, fit.believed)


def _correction(
    corpus: Corpus, costs: Floats, folds: Rows, config: Config, base: Model, cross: _Cross
) -> _Fit:
    site, anchors = np.arange(len(corpus)), load_anchors()
    offsets = Line(base.weights, base.bias).margins(corpus, site)
    learner = correction.Corrector(corpus, offsets, costs, anchors, config)
    always = len(corpus) + np.arange(len(anchors))
    believed = correction.plausible(corpus, offsets)
    for last in (False, True):
        lines = cross(learner, np.append(site[believed], always), folds)
        plausible = correction.plausible(corpus, offsets, offsets + learner.slope * lines.margins)
        if last or (plausible != believed).mean() <= _NOISY / 2:
            break
        believed = plausible
    return _Fit(
        lines,
        lambda line: Line(base.weights + learner.slope * line.weights, base.bias),
        believed,
    )


def _from_scratch(learner: Learner, typical: int, folds: Rows, cross: _Cross) -> _Fit:
    corpus, prior = learner.corpus, SLOPE[learner.algorithm]
    slots, others = _other_inputs(corpus)
    believed = np.ones(len(corpus), bool)
    for last in (False, True):
        lines = cross(learner, np.flatnonzero(believed), folds)
        inputs = [Input(lines.margins, prior, prior / 3, least=prior / 20), *others]
        columns = [each._replace(values=each.values[:typical]) for each in inputs]
        curve = calibrate(columns, corpus.spam[:typical])
        plausible = np.append(curve.doubt < 0.5, believed[typical:])
        if last or curve.noise <= _NOISY or not _spans_folds(corpus, plausible, folds):
            break
        believed = plausible
    slope, shift, *started = (curve.coefficients * POINTS_PER_LOGIT).tolist()
    shift += lift(curve.logits * POINTS_PER_LOGIT + EVEN, corpus.spam[:typical], curve.doubt)

    def points(line: Line) -> Line:
        weights = slope * line.weights
        weights[slots] += started
        return Line(weights, slope * line.bias + shift + EVEN)

    return _Fit(lines, points, believed)


def cross_fit(
    learner: Learner,
    rows: Rows,
    folds: Rows,
    progress: Progress | None = None,
    executor: Executor = in_process,
) -> CrossFit:
    """Fits these rows. Those past the end of `folds` are in every fit."""
    progress = progress or (lambda _: None)
    progress("fitting")
    whole = learner.fit(rows)
    margins = np.zeros(len(folds))
    parts = {fold: np.flatnonzero(folds == fold) for fold in np.unique(folds).tolist()}
    solved = executor(learner.without(whole, unseen).solve for unseen in parts.values())
    lines = {}
    for (fold, unseen), line in zip(parts.items(), solved, strict=True):
        lines[fold], margins[unseen] = line, line.margins(learner.corpus, unseen)
        progress(f"fold {len(lines)} of {len(parts)}")
    return CrossFit(whole.line, lines, margins)


def _spans_folds(corpus: Corpus, kept: np.ndarray, folds: Rows) -> bool:
    return all(len(set(folds[kept & members])) > 1 for members in (corpus.spam, ~corpus.spam))


def _other_inputs(corpus: Corpus) -> tuple[list[int], list[Input]]:
    """The slots of the signals with starting points, and inputs: a constant, then those."""
    slots = [SIGNAL_SLOTS[name] for name in STARTING_POINTS]
    inputs = [Input(np.ones(len(corpus)), 0.0, 1.0)]
    for (name, points), values in zip(
        STARTING_POINTS.items(), corpus.holding(slots).T, strict=True
    ):
        start = points / POINTS_PER_LOGIT
        least = start if name in FIXED_SIGNALS else None
        inputs.append(Input(values, start, 0.1 + 0.4 * abs(start), least))
    return slots, inputs
