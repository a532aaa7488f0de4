"""A linear classifier over the hashed features, fitted by scikit-learn.

Before the fit, each feature is scaled by its gain, and by how rare and how one-sided it is.
Afterwards that scaling is folded into the weights, so scoring knows nothing of it.
"""

import threading
import warnings
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from ...config.settings import Config
from ...features.groups import BOUNDS, INDEX, SIZE
from ..scorer import Floats, Weights
from .batch import Bools, Counts
from .vectors import Rows, Vectors

SOFTNESS = {"svm": 0.2, "logistic": 5.0}  # scikit-learn's C at a regularisation of 1
POINTS = {"svm": 11.0, "logistic": 1.8}  # to a unit of margin

# Most mail lies far from the boundary and has no say in a support vector machine. A large corpus
# is therefore fitted in rounds, each with the messages that mattered in the fit before.
_FIRST_ROUND = 1500  # messages
_LEAST_KEPT = 50  # messages of a class
_MOST_KEPT = 14_000_000  # features of a class, or some 8,000 messages; it bounds the memory
_MATTERS = 1.15  # margin
_LEAST_MESSAGES = 2  # that must have a feature for it to be learned

# liblinear has one random generator for all threads, so two fits at once would not be repeatable.
_SOLVING = threading.Lock()


class Line(NamedTuple):
    weights: Weights  # points, by slot
    bias: float

    def scores(self, vectors: Vectors) -> Floats:
        return vectors.products(self.weights) + self.bias


class Frequencies(NamedTuple):
    """In how many hams and spams each feature stands, and how many there are."""

    in_ham: Counts
    in_spam: Counts
    hams: int
    spams: int

    @classmethod
    def of(cls, vectors: Vectors, spam: Bools, rows: Rows) -> "Frequencies":
        ham, junk = vectors.part(rows[~spam[rows]]), vectors.part(rows[spam[rows]])
        return cls(ham.frequencies(), junk.frequencies(), len(ham), len(junk))

    def plus(self, other: "Frequencies") -> "Frequencies":
        counts = self.in_ham + other.in_ham, self.in_spam + other.in_spam
        return Frequencies(*counts, self.hams + other.hams, self.spams + other.spams)

    def in_all(self) -> tuple[Counts, int]:
        return self.in_ham + self.in_spam, self.hams + self.spams


class Fit(NamedTuple):
    line: Line
    rows: Rows
    columns: Rows  # the slots that can be learned
    frequencies: Frequencies  # of those, in the rows
    mattered: Rows  # the rows that the line rests on


def worth(in_ham: Counts, in_spam: Counts, hams: int, spams: int) -> Floats:
    """How telling features are, from the numbers of hams and spams that hold each."""
    prior = 1 / max(1, min(hams, spams))
    ratio = (in_spam / max(1, spams) + prior) / (in_ham / max(1, hams) + prior)
    rarity = 1 + np.log((hams + spams + 1) / (in_ham + in_spam + 1))
    values: Floats = np.sqrt(np.abs(np.log(ratio))) * rarity / 3
    return values


class Learner:
    """Fits lines to parts of some messages. The first `always` of them take part in every round."""

    def __init__(
        self,
        vectors: Vectors,
        spam: Bools,
        weights: Floats,
        gains: Weights,
        config: Config,
        always: int,
    ) -> None:
        self.vectors, self._spam, self._weights = vectors, spam, weights
        self._gains, self._always = gains, always
        self._algorithm = config.training.learner
        self._softness = SOFTNESS[self._algorithm] / config.training.regularisation
        self._vocabulary = config.features.vocabulary

    def fit(self, rows: Rows, seen: Frequencies) -> Fit:
        """`seen` are the frequencies in these rows."""
        holding = seen.in_all()[0]
        known = (holding >= _LEAST_MESSAGES) & (self._gains > 0)
        if self._vocabulary:
            words = slice(*BOUNDS[INDEX["WORDS"] :][:2])
            commonest = np.argsort(-holding[words] * known[words], kind="stable")
            known[words][commonest[self._vocabulary :]] = False
        columns = np.flatnonzero(known)
        seen = seen._replace(in_ham=seen.in_ham[columns], in_spam=seen.in_spam[columns])
        line, mattered = self._search(rows, columns, self._scales(columns, seen))
        return Fit(line, rows, columns, seen, mattered)

    def without(self, fit: Fit, left_out: Rows) -> "Problem":
        """That of a fit's messages less these. It saves searching again for what matters."""
        left_out = np.intersect1d(fit.rows, left_out, assume_unique=True)
        if not self._has_both(rest := np.setdiff1d(fit.rows, left_out, assume_unique=True)):
            left_out, rest = left_out[:0], fit.rows  # a class cannot be held out whole
        in_ham, in_spam, hams, spams = Frequencies.of(self.vectors, self._spam, left_out)
        gone = Frequencies(-in_ham[fit.columns], -in_spam[fit.columns], -hams, -spams)
        scales = self._scales(fit.columns, fit.frequencies.plus(gone))
        if not self._has_both(kept := np.setdiff1d(fit.mattered, left_out, assume_unique=True)):
            kept = self._search(rest, fit.columns, scales)[1]
        return self._problem(kept, fit.columns, scales)

    def _search(self, rows: Rows, columns: Rows, scales: Floats) -> tuple[Line, Rows]:
        always, others = rows[rows < self._always], rows[rows >= self._always]
        count = max(1, -(-len(others) // _FIRST_ROUND))
        # Dealt out class by class, so that the first round holds both.
        dealt = others[np.argsort(self._spam[others], kind="stable")]
        kept = np.union1d(dealt[::count], dealt[-1:])
        line = self._problem(np.append(always, kept), columns, scales).solve()
        for step in _steps(count) if count > 1 else ():
            kept = self._closest(line, np.union1d(kept, dealt[::step]))
            line = self._problem(np.append(always, kept), columns, scales).solve()
        return line, np.append(always, kept)

    def _has_both(self, rows: Rows) -> bool:
        return 0 < int(self._spam[rows].sum()) < len(rows)

    def _closest(self, line: Line, rows: Rows) -> Rows:
        spam = self._spam[rows]
        slack = np.where(spam, 1, -1) * line.scores(self.vectors.part(rows))
        matters = _MATTERS * POINTS["svm"] if self._algorithm == "svm" else np.inf
        chosen = []
        for members in (spam, ~spam):
            ranked = rows[members][np.argsort(slack[members])]
            room = (self.vectors.part(ranked).sizes().cumsum() <= _MOST_KEPT).sum()
            chosen.append(ranked[: max(_LEAST_KEPT, min(room, (slack[members] < matters).sum()))])
        return np.sort(np.concatenate(chosen))

    def _scales(self, columns: Rows, seen: Frequencies) -> Floats:
        telling = worth(*seen) if self._algorithm == "svm" else 1.0
        scales: Floats = self._gains[columns] * telling * (seen.in_all()[0] >= _LEAST_MESSAGES)
        return scales

    def _problem(self, rows: Rows, columns: Rows, scales: Floats) -> "Problem":
        mail = self.vectors.part(rows), self._spam[rows], self._weights[rows]
        return Problem(*mail, columns, scales, self._algorithm, self._softness)


def _steps(count: int) -> list[int]:
    """After a first round of every `count`th message, each takes in four times as many."""
    steps = [max(1, count // 4)]
    while steps[-1] > 1:
        steps.append(max(1, steps[-1] // 4))
    return steps + [1] * (count > 4)  # a line of few messages has passed over some that matter


class Problem(NamedTuple):
    """One fit, with all that it needs, so that any process can solve it."""

    vectors: Vectors
    spam: Bools
    weights: Floats
    columns: Rows
    scales: Floats
    algorithm: str
    softness: float

    def solve(self) -> Line:
        """It takes 28 bytes for each feature of the messages."""
        options = {"C": self.softness, "tol": 0.1, "dual": True, "random_state": 0, "max_iter": 40}
        solver = (
            LinearSVC(**options)
            if self.algorithm == "svm"
            else LogisticRegression(solver="liblinear", **options)
        )
        with _SOLVING, warnings.catch_warnings(), config_context(assume_finite=True):
            # Only copies of one message with both labels keep it from settling.
            warnings.simplefilter("ignore", ConvergenceWarning)
            solver.fit(self._matrix(), self.spam, sample_weight=self.weights)
        points, weights = POINTS[self.algorithm], np.zeros(SIZE, np.float32)
        weights[self.columns] = points * solver.coef_[0, :-1] * self.scales
        return Line(weights, points * float(solver.intercept_[0]))

    def _matrix(self) -> csr_matrix:
        # Only the features in use become columns, which keeps the solver in the CPU's cache.
        # All others go to one more column, with a scale of 0.
        numbers = np.full(SIZE, len(self.columns), np.int32)
        numbers[self.columns] = np.arange(len(self.columns), dtype=np.int32)
        scales = np.append(self.scales, 0)
        starts = np.append(0, self.vectors.sizes().cumsum()).astype(np.int32)
        values, indices, end = np.empty(starts[-1]), np.empty(starts[-1], np.int32), 0
        for batch in self.vectors.batches():
            span = slice(end, end := end + len(batch.slots))
            indices[span] = numbers.take(batch.slots)
            np.multiply(batch.values(), scales.take(indices[span]), out=values[span])
        matrix = csr_matrix((values, indices, starts), (len(self.vectors), len(scales)))
        matrix.eliminate_zeros()
        return matrix
