"""The one fit: the shipped examples and a site's mail together, with one cross-validation.

The starter model is this fit with no mail of a site, and `--from-scratch` is this fit with no
examples. It knows no files and no verdicts: `learning.training` has the held-out mail judged.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from itertools import chain
from typing import NamedTuple

import numpy as np

from ...config.settings import Config
from ...errors import MailsiftError
from ..file import STARTER_PATH, load_model, stored
from ..scale import USUAL_THRESHOLD
from ..scorer import NO_HELD_OUT, Floats, Model
from .batch import Bools
from .calibration import shift
from .corpus import Corpus, Rows
from .executor import Executor, in_process
from .gains import PLENTY, are_unusual, example_weight, gains_for, habits_of, site_say
from .labels import DOUBTED, Labels, weigh_labels
from .linear import Fit, Frequencies, Learner, Line
from .shipped import Shipped, blanked, load_examples, no_examples
from .vectors import Vectors

FOLDS = 4
LEAST_OF_A_CLASS = 10  # for training from scratch

_SITE_WEIGHT = 4.0  # of a message, where an ordinary example has 1

Progress = Callable[[str], None]


class Fitted(NamedTuple):
    model: Model  # as yet without held-out scores
    without: Callable[[int], Model]  # the model that has not seen this fold
    folds: Rows
    scores: Floats  # of each message under that model, before any second look
    bare: Floats  # the same, and it stays without the site's rules and lists
    labels: Labels
    ordinary: Bools  # the counted messages that are like the mail to come, as lessons are not


def fit_corpus(
    corpus: Corpus,
    config: Config,
    from_scratch: bool = False,
    progress: Progress | None = None,
    folds: Rows | None = None,
    executor: Executor = in_process,
    several_people: bool = False,
) -> Fitted:
    """`corpus` holds the features of `config`. `folds` says which mail is held out together.

    `several_people` get their mail here, even if all the labels are one person's.
    """
    if not len(corpus):
        raise MailsiftError("there is no mail to train on")
    hams, spams = corpus.classes()
    if from_scratch and min(hams, spams) < LEAST_OF_A_CLASS:
        raise MailsiftError(
            f"training from scratch needs at least {LEAST_OF_A_CLASS} messages of each class, "
            f"and got {hams} ham and {spams} spam"
        )
    labels = labels_of(corpus, several_people)
    if from_scratch and min(corpus.classes(labels.counted)) < LEAST_OF_A_CLASS:
        labels = labels._replace(counted=np.ones(len(corpus), bool))  # there is nothing else
    examples = no_examples() if from_scratch else load_examples()
    return fit_together(examples, corpus, labels, config, progress, folds, executor)


def labels_of(corpus: Corpus, several_people: bool) -> Labels:
    """What can be said of the labels before any fit."""
    starter = load_model(STARTER_PATH)
    by_starter = Line(starter.weights, starter.bias).scores(corpus.vectors)
    return weigh_labels(corpus, by_starter, several_people)


def fit_together(
    examples: Shipped,
    site: Corpus,
    labels: Labels,
    config: Config,
    progress: Progress | None = None,
    folds: Rows | None = None,
    executor: Executor = in_process,
) -> Fitted:
    first, folds = len(examples.spam), site.folds(FOLDS) if folds is None else folds
    learner, seen = _learner(examples, site, labels.counted, config)
    rows = np.append(np.flatnonzero(examples.weights), first + np.flatnonzero(labels.counted))
    signals = examples.signal_weights()

    (progress := progress or (lambda _: None))("fitting")
    whole = learner.fit(rows, seen)
    # Several spams of one kind that lie among the good mail must not vouch for each other.
    apart = first + np.flatnonzero(labels.suspect)
    lines = cross_fit(learner, whole, np.append(examples.folds, folds), apart, progress, executor)
    own = held_out(lines, site.vectors, folds) + site.vectors.products(signals)
    drawn = np.flatnonzero(examples.ordinary)
    theirs = held_out(lines, examples.vectors.part(drawn), examples.folds[drawn])
    theirs += examples.signs[drawn]

    campaigns, line = site.originals(), whole.line
    spammy = own >= np.where(labels.suspect, USUAL_THRESHOLD, DOUBTED)
    wrong = labels.counted & ~site.spam & ~labels.sure & spammy
    if wrong.any() and (first or site.classes(labels.counted & ~wrong)[0] >= LEAST_OF_A_CLASS):
        line = learner.without(whole, first + np.flatnonzero(wrong)).solve()
        copies = np.isin(campaigns, campaigns[wrong]) & ~site.spam & ~labels.sure
        labels = labels._replace(counted=labels.counted & ~wrong, doubted=labels.doubted | copies)
    ordinary = labels.counted & np.isin(campaigns, campaigns[~site.taught & ~labels.doubted])
    lift = shift(own[ordinary], site.spam[ordinary], theirs, examples.spam[drawn])
    about = *site.classes(), datetime.now(UTC).isoformat(timespec="seconds")

    def model_of(line: Line) -> Model:
        weights = stored(line.weights + signals)
        return Model(weights, line.bias + lift, config.features, NO_HELD_OUT, *about)

    def without(fold: int) -> Model:
        return model_of(lines[fold])

    return Fitted(model_of(line), without, folds, own + lift, own + lift, labels, ordinary)


def _learner(
    examples: Shipped, site: Corpus, counted: Bools, config: Config
) -> tuple[Learner, Frequencies]:
    """Its messages are the examples, and then the site's. With the frequencies in those fitted."""
    say = site_say(*site.classes(counted)) if len(examples.spam) else 1.0
    rows, vectors = np.flatnonzero(counted), site.vectors
    here = Frequencies.of(vectors, site.spam, rows)
    there = Frequencies.of(examples.vectors, examples.spam, np.flatnonzero(examples.weights))
    gains = gains_for(say, config.features)
    if len(examples.spam):
        habits = habits_of(*here.in_all())
        gains[habits & are_unusual(*there.in_all())] = 0
        if here.hams < PLENTY:  # no good mail shows that even the usual ones are harmless
            vectors = blanked(vectors, ~habits)
            here = Frequencies.of(vectors, site.spam, rows)
    learner = Learner(
        Vectors.of_batches(chain(examples.vectors.batches(), vectors.batches())),
        np.append(examples.spam, site.spam),
        np.append(example_weight(say) * examples.weights, np.full(len(site), _SITE_WEIGHT)),
        gains,
        config,
        always=len(examples.spam),
    )
    return learner, here.plus(there)


def cross_fit(
    learner: Learner,
    whole: Fit,
    folds: Rows,
    apart: Rows,
    progress: Progress = lambda _: None,
    executor: Executor = in_process,
) -> dict[int, Line]:
    """The line without each fold. No line has seen the messages that are kept `apart`."""
    numbers, lines = np.unique(folds[folds >= 0]).tolist(), {}
    unseen = (np.union1d(np.flatnonzero(folds == fold), apart) for fold in numbers)
    solved = executor(learner.without(whole, rows).solve for rows in unseen)
    for fold, line in zip(numbers, solved, strict=True):
        lines[fold] = line
        progress(f"fold {len(lines)} of {len(numbers)}")
    return lines


def held_out(lines: dict[int, Line], vectors: Vectors, folds: Rows) -> Floats:
    """Each message's score under the line that has not seen its fold."""
    scores = np.zeros(len(folds))
    for fold, line in lines.items():
        scores[folds == fold] = line.scores(vectors.part(np.flatnonzero(folds == fold)))
    return scores
