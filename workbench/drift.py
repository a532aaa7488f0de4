"""Whether the most recent mail still resembles the dev set. No verdict on it is checked.

Three things are known of a message without its label: how many of its words and of its sender's
names the training mail lacks, and its score. Each is compared by a Kolmogorov-Smirnov test.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import ks_2samp

from ..config.settings import Config
from ..features.groups import group_of
from ..learning.training import scores_of
from ..model.scorer import Floats, Model
from ..model.training.corpus import Corpus, Rows
from .splits import Split

# Enough mail makes any difference certain, so it must also be large.
_LARGE = 0.25
_CHANCE = 0.001


class Shift(NamedTuple):
    measure: str
    dev: float  # the mean
    recent: float
    distance: float  # the widest gap between the two distributions, from 0 to 1
    drifted: bool


def measure_drift(model: Model, corpus: Corpus, parts: Split, config: Config) -> list[Shift]:
    known = corpus.vectors.part(parts.train).frequencies() > 0
    # A campaign counts once, or it alone would pass for a change in all mail.
    originals = corpus.originals()
    sides = [
        rows[np.unique(originals[rows], return_index=True)[1]] for rows in (parts.dev, parts.test)
    ]

    def unknown(group: str, rows: Rows) -> Floats:
        slots = (group_of(vector, group) for vector in corpus.vectors.part(rows))
        return np.array([(~known[some]).sum() / max(1, len(some)) for some in slots])

    return [
        _compare("share of new words", *(unknown("WORDS", rows) for rows in sides)),
        _compare("share of new senders and domains", *(unknown("IDENTITY", r) for r in sides)),
        _compare("score", *(scores_of(model, corpus.mail.part(rows), config) for rows in sides)),
    ]


def _compare(measure: str, dev: Floats, recent: Floats) -> Shift:
    result = ks_2samp(dev, recent, method="asymp")
    drifted = bool(result.statistic >= _LARGE and result.pvalue < _CHANCE)
    return Shift(measure, float(dev.mean()), float(recent.mean()), float(result.statistic), drifted)
