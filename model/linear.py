"""The first stage: a linear classifier over the hashed features, fitted by scikit-learn.

Before the fit, each feature is scaled by how rare and how one-sided it is, and by the gain of its
group. Afterwards that scaling is folded into the weights, so scoring knows nothing of it.
"""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from ..config import Config
from ..features.groups import BOUNDS, GROUP_GAINS, INDEX, SIZE
from .corpus import Corpus, Rows
from .scorer import Floats, Weights, group_scales, group_sums

SOFTNESS = {"svm": 2.0, "logistic": 30.0}  # scikit-learn's C at a regularisation of 1

# Most mail lies far from the boundary and has no say in a support vector machine. A large corpus
# is therefore fitted in batches, each with the messages that mattered in the fit before.
_BATCH = 1500
_MOST_KEPT = 8000
_MATTERS = 1.15  # margin


class Line(NamedTuple):
    weights: Weights
    bias: float

    def margins(self, corpus: Corpus, rows: Rows) -> Floats:
        """The decision value of each message: 1 or more is sure spam, -1 or less sure ham."""
        sums = [group_sums(self.weights, corpus.vectors[row]).sum() for row in rows.tolist()]
        return np.array([total + self.bias for total in sums])


def worth(in_ham: NDArray[np.int32], in_spam: NDArray[np.int32], hams: int, spams: int) -> Floats:
    """How telling features are, from the numbers of hams and spams that hold each."""
    prior = 1 / max(1, min(hams, spams))
    ratio = (in_spam / max(1, spams) + prior) / (in_ham / max(1, hams) + prior)
    rarity = 1 + np.log((hams + spams + 1) / (in_ham + in_spam + 1))
    values: Floats = np.sqrt(np.abs(np.log(ratio))) * rarity / 3
    return values


class Learner:
    """Fits lines to parts of one corpus. `costs` is what each message costs if it is misjudged."""

    def __init__(self, corpus: Corpus, costs: Floats, config: Config) -> None:
        self.corpus = corpus
        self.costs = costs / np.exp(np.log(costs).mean())
        self.kind = config.training.learner
        self.softness = SOFTNESS[self.kind] / config.training.regularisation
        self.vocabulary = config.features.vocabulary
        self.sign = np.where(corpus.spam, 1.0, -1.0)

    def fit(self, rows: Rows, likely: Rows | None = None) -> tuple[Line, Rows]:
        """A line for these messages, and those of them that mattered to it.

        `likely` are the ones that mattered to a similar fit; it saves searching for them again.
        """
        scaling = self._scaling(rows)
        if likely is not None and self._has_both(kept := np.intersect1d(rows, likely)):
            return self._solve(kept, scaling), kept
        count = -(-len(rows) // _BATCH)
        # Dealt out class by class, so that the first batch holds both.
        dealt = rows[np.argsort(self.corpus.spam[rows], kind="stable")]
        first = np.union1d(dealt[::count], dealt[-1:])
        line, kept = self._solve(first, scaling), first
        if count == 1:
            return line, rows
        step = max(1, count // 6)
        sweeps = [np.concatenate([dealt[n::count] for n in range(s, min(s + step, count))])
                  for s in range(1, count, step)]  # fmt: skip
        for batch in (*sweeps, rows):
            kept = self._closest(line, np.union1d(kept, batch))
            line = self._solve(kept, scaling)
        return line, kept

    def _has_both(self, rows: Rows) -> bool:
        return 0 < int(self.corpus.spam[rows].sum()) < len(rows)

    def _closest(self, line: Line, rows: Rows) -> Rows:
        slack = self.sign[rows] * line.margins(self.corpus, rows)
        matters = _MATTERS if self.kind == "svm" else np.inf
        chosen = []
        for members in (self.corpus.spam[rows], ~self.corpus.spam[rows]):
            count = np.clip((slack[members] < matters).sum(), 50, _MOST_KEPT)
            chosen.append(rows[members][np.argsort(slack[members])[:count]])
        return np.sort(np.concatenate(chosen))

    def _scaling(self, rows: Rows) -> Weights:
        """The value of each feature, from how often it stands in the ham and in the spam."""
        spam = self.corpus.spam[rows]
        in_ham, in_spam = self.corpus.frequencies(rows[~spam]), self.corpus.frequencies(rows[spam])
        both = in_ham + in_spam
        if self.vocabulary:
            words = both[BOUNDS[INDEX["WORDS"]] : BOUNDS[INDEX["WORDS"] + 1]]
            words[np.argsort(-words, kind="stable")[self.vocabulary :]] = 0
        seen = np.flatnonzero(both)
        value = GROUP_GAINS[BOUNDS.searchsorted(seen, "right") - 1]
        if self.kind == "svm":
            value *= worth(in_ham[seen], in_spam[seen], int((~spam).sum()), int(spam.sum()))
        scaling = np.zeros(SIZE, np.float32)
        scaling[seen] = value
        return scaling

    def _solve(self, rows: Rows, scaling: Weights) -> Line:
        counts = np.diff(self.corpus.edges[rows])
        slots = np.concatenate([self.corpus.vectors[row] for row in rows]).view(np.int32)
        values = group_scales(counts).repeat(counts.ravel())
        values *= scaling[slots]
        # Only the features in use become columns, which keeps the solver in the CPU's cache.
        used = np.zeros(SIZE, bool)
        used[slots] = True
        columns = np.flatnonzero(used)
        numbers = np.zeros(SIZE, np.int32)
        numbers[columns] = np.arange(len(columns))
        starts = np.append(0, counts.sum(axis=1).cumsum()).astype(np.int32)
        matrix = csr_matrix((values, numbers[slots], starts), (len(rows), len(columns)))

        options = {"C": self.softness, "tol": 0.05, "dual": True, "random_state": 0, "max_iter": 60}
        solver = (
            LinearSVC(**options)
            if self.kind == "svm"
            else LogisticRegression(solver="liblinear", **options)
        )
        with warnings.catch_warnings():
            # Only copies of one message with both labels keep it from settling.
            warnings.simplefilter("ignore", ConvergenceWarning)
            solver.fit(matrix, self.corpus.spam[rows], sample_weight=self.costs[rows])
        weights = np.zeros(SIZE, np.float32)
        weights[columns] = solver.coef_[0] * scaling[columns]
        return Line(weights, float(solver.intercept_[0]))
