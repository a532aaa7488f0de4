"""The first stage: a linear classifier over the hashed features, fitted by scikit-learn.

Before the fit, each feature is scaled by how rare and how one-sided it is, and by the gain of its
group. Afterwards that scaling is folded into the weights, so scoring knows nothing of it.
"""

import threading
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from ...config.settings import Config
from ...features.groups import BOUNDS, GROUP_GAINS, INDEX, SIZE
from ...features.signals import SIGNAL_SLOTS
from ..points import FIXED_SIGNALS
from ..scorer import Floats, Weights
from .batch import Counts
from .corpus import Corpus, Rows
from .vectors import Vectors

SOFTNESS = {"svm": 2.0, "logistic": 30.0}  # scikit-learn's C at a regularisation of 1

# Most mail lies far from the boundary and has no say in a support vector machine. A large corpus
# is therefore fitted in rounds, each with the messages that mattered in the fit before.
_FIRST_ROUND = 1500  # messages
_LEAST_KEPT = 50  # messages of a class
_MOST_KEPT = 14_000_000  # features of a class, or some 8,000 messages; it bounds the memory
_MATTERS = 1.15  # margin

# liblinear has one random generator for all threads, so two fits at once would not be repeatable.
_SOLVING = threading.Lock()


class Line(NamedTuple):
    weights: Weights
    bias: float

    def margins(self, corpus: Corpus, rows: Rows) -> Floats:
        """The decision value of each message: 1 or more is sure spam, -1 or less sure ham."""
        products = [batch.products(self.weights) for batch in corpus.vectors.part(rows).batches()]
        return np.concatenate([np.zeros(0), *products]) + self.bias


class Frequencies(NamedTuple):
    """In how many hams and spams each feature stands, and how many there are."""

    in_ham: Counts
    in_spam: Counts
    hams: int
    spams: int

    @classmethod
    def of(cls, corpus: Corpus, rows: Rows) -> "Frequencies":
        ham, spam = rows[~corpus.spam[rows]], rows[corpus.spam[rows]]
        return cls(corpus.frequencies(ham), corpus.frequencies(spam), len(ham), len(spam))

    def without(self, corpus: Corpus, rows: Rows) -> "Frequencies":
        in_ham, in_spam, hams, spams = Frequencies.of(corpus, rows)
        np.subtract(self.in_ham, in_ham, out=in_ham)
        np.subtract(self.in_spam, in_spam, out=in_spam)
        return Frequencies(in_ham, in_spam, self.hams - hams, self.spams - spams)


class Fit(NamedTuple):
    line: Line
    rows: Rows
    frequencies: Frequencies  # of the rows
    mattered: Rows  # those of them that the line rests on


def worth(in_ham: Counts, in_spam: Counts, hams: int, spams: int) -> Floats:
    """How telling features are, from the numbers of hams and spams that hold each."""
    prior = 1 / max(1, min(hams, spams))
    ratio = (in_spam / max(1, spams) + prior) / (in_ham / max(1, hams) + prior)
    rarity = 1 + np.log((hams + spams + 1) / (in_ham + in_spam + 1))
    values: Floats = np.sqrt(np.abs(np.log(ratio))) * rarity / 3
    return values


class Learner:
    """Fits lines to parts of one corpus. `costs` is what each message costs if it is misjudged.

    With `needs`, the lines are corrections: they have no bias, and each message asks only for the
    margin that it still needs.
    """

    def __init__(
        self, corpus: Corpus, costs: Floats, config: Config, needs: Floats | None = None
    ) -> None:
        self.needs = needs
        self.corpus = corpus
        self.costs = costs / np.exp(np.log(costs).mean()) if needs is None else costs
        self.algorithm = config.training.learner
        self.softness = SOFTNESS[self.algorithm] / config.training.regularisation
        self.vocabulary = config.features.vocabulary
        self.sign = np.where(corpus.spam, 1.0, -1.0)

    def fit(self, rows: Rows) -> Fit:
        frequencies = Frequencies.of(self.corpus, rows)
        line, mattered = self._search(rows, self.scaling(frequencies))
        return Fit(line, rows, frequencies, mattered)

    def without(self, fit: Fit, left_out: Rows) -> "Problem":
        """That of a fit's messages less these. It saves searching again for what matters."""
        left_out = np.intersect1d(fit.rows, left_out, assume_unique=True)
        scaling = self.scaling(fit.frequencies.without(self.corpus, left_out))
        if not self._has_both(kept := np.setdiff1d(fit.mattered, left_out, assume_unique=True)):
            kept = self._search(np.setdiff1d(fit.rows, left_out, assume_unique=True), scaling)[1]
        return self._problem(kept, scaling)

    def _search(self, rows: Rows, scaling: Weights) -> tuple[Line, Rows]:
        count = -(-len(rows) // _FIRST_ROUND)
        # Dealt out class by class, so that the first round holds both.
        dealt = rows[np.argsort(self.corpus.spam[rows], kind="stable")]
        first = np.union1d(dealt[::count], dealt[-1:])
        line, kept = self.solve(first, scaling), first
        if count == 1:
            return line, rows
        step = max(1, count // 6)
        sweeps = [np.concatenate([dealt[n::count] for n in range(s, min(s + step, count))])
                  for s in range(1, count, step)]  # fmt: skip
        for sweep in (*sweeps, rows):
            kept = self._closest(line, np.union1d(kept, sweep))
            line = self.solve(kept, scaling)
        return line, kept

    def _has_both(self, rows: Rows) -> bool:
        return 0 < int(self.corpus.spam[rows].sum()) < len(rows)

    def _closest(self, line: Line, rows: Rows) -> Rows:
        slack = self.sign[rows] * line.margins(self.corpus, rows)
        if self.needs is not None:
            slack += 1 - self.needs[rows]
        matters = _MATTERS if self.algorithm == "svm" else np.inf
        chosen = []
        for members in (self.corpus.spam[rows], ~self.corpus.spam[rows]):
            ranked = rows[members][np.argsort(slack[members])]
            room = (self.corpus.vectors.part(ranked).sizes().cumsum() <= _MOST_KEPT).sum()
            chosen.append(ranked[: max(_LEAST_KEPT, min(room, (slack[members] < matters).sum()))])
        return np.sort(np.concatenate(chosen))

    def scaling(self, frequencies: Frequencies) -> Weights:
        """The value of each feature, from how often it stands in the ham and in the spam."""
        in_ham, in_spam, hams, spams = frequencies
        scaling = np.zeros(SIZE, np.float32)
        known = np.logical_or(in_ham, in_spam)
        if self.vocabulary:
            words = slice(*BOUNDS[INDEX["WORDS"] :][:2])
            commonest = np.argsort(-(in_ham[words] + in_spam[words]), kind="stable")
            known[words][commonest[self.vocabulary :]] = False
        known[[SIGNAL_SLOTS[name] for name in FIXED_SIGNALS]] = False
        for gain, seen in _by_group(known):
            telling = (
                worth(in_ham[seen], in_spam[seen], hams, spams) if self.algorithm == "svm" else 1
            )
            scaling[seen] = gain * telling
        return scaling

    def solve(self, rows: Rows, scaling: Weights) -> Line:
        return self._problem(rows, scaling).solve()

    def _problem(self, rows: Rows, scaling: Weights) -> "Problem":
        mail = self.corpus.vectors.part(rows), self.corpus.spam[rows], self.costs[rows]
        needs = None if self.needs is None else self.needs[rows]
        return Problem(*mail, scaling, self.algorithm, self.softness, needs)


class Problem(NamedTuple):
    """One fit, with all that it needs, so that any process can solve it."""

    vectors: Vectors
    spam: NDArray[np.bool_]
    costs: Floats
    scaling: Weights
    algorithm: str
    softness: float
    needs: Floats | None

    def solve(self) -> Line:
        """It takes 28 bytes for each feature of the messages."""
        matrix, columns = _matrix(self.vectors, self.scaling)
        options = {"C": self.softness, "tol": 0.05, "dual": True, "random_state": 0, "max_iter": 60}
        costs = self.costs
        if self.needs is not None:
            # The solver asks a margin of 1 of all, but (m - wx)² = m² (1 - wx / m)².
            matrix.data /= self.needs.repeat(np.diff(matrix.indptr))
            costs = costs * self.needs**2
            options |= {"fit_intercept": False, "tol": 0.3}
        solver = (
            LinearSVC(**options)
            if self.algorithm == "svm"
            else LogisticRegression(solver="liblinear", **options)
        )
        with _SOLVING, warnings.catch_warnings(), config_context(assume_finite=True):
            # Only copies of one message with both labels keep it from settling.
            warnings.simplefilter("ignore", ConvergenceWarning)
            solver.fit(matrix, self.spam, sample_weight=costs)
        weights = np.zeros(SIZE, np.float32)
        weights[columns] = solver.coef_[0] * self.scaling[columns]
        return Line(weights, float(np.sum(solver.intercept_)))


def _by_group(known: NDArray[np.bool_]) -> Iterator[tuple[float, Rows]]:
    """Each group's gain, and its known slots."""
    for gain, start, end in zip(GROUP_GAINS, BOUNDS[:-1], BOUNDS[1:], strict=True):
        yield gain, np.flatnonzero(known[start:end]) + start


def _matrix(vectors: Vectors, scaling: Weights) -> tuple[csr_matrix, Rows]:
    """The scaled vectors as the solver takes them, and the slot of each column."""
    # Only the features in use become columns, which keeps the solver in the CPU's cache.
    used = np.zeros(SIZE, bool)
    for batch in vectors.batches():
        used[batch.slots.astype(np.intp)] = True
    columns = np.flatnonzero(used)
    numbers = np.zeros(SIZE, np.int32)
    numbers[columns] = np.arange(len(columns), dtype=np.int32)
    scales = scaling[columns]

    starts = np.append(0, vectors.sizes().cumsum()).astype(np.int32)
    values, indices, end = np.empty(starts[-1]), np.empty(starts[-1], np.int32), 0
    for batch in vectors.batches():
        span = slice(end, end := end + len(batch.slots))
        indices[span] = numbers.take(batch.slots)
        np.multiply(batch.values(), scales.take(indices[span]), out=values[span])
    return csr_matrix((values, indices, starts), (len(vectors), len(columns))), columns
