"""A model judged on a corpus at its own threshold, with the verdicts that `check` would give."""

import math
from typing import NamedTuple

import numpy as np

from ..config.settings import Config
from ..mail.values import Example
from ..model.scorer import Floats, Model
from ..model.threshold import error_costs
from ..model.training.corpus import Corpus
from ..pipeline import Pipeline
from ..policy.aliases import audience_of
from .metrics import Metrics, measure


class Judged(NamedTuple):
    metrics: Metrics
    losses: Floats  # what each message cost
    tipping_points: Floats  # the highest threshold that tags each


def judge(model: Model, corpus: Corpus, config: Config, costs: Floats | None = None) -> Judged:
    """Without `costs`, mistakes are priced by the corpus's own categories."""
    if costs is None:
        costs = error_costs(corpus.spam, corpus.categories, config.decision)
    pipeline = Pipeline(config, model)
    points = np.array([_tipping_point(pipeline, example) for example in corpus.mail])
    verdicts = points >= pipeline.threshold
    return Judged(
        measure(corpus.spam, points, verdicts, costs), costs * (verdicts != corpus.spam), points
    )


def _tipping_point(pipeline: Pipeline, example: Example | None) -> float:
    assert example  # the workbench keeps all its mail
    examined = pipeline.examine(example.raw, example.envelope, evidence=example.evidence)
    if examined is None:
        return -math.inf
    audience = audience_of(example.envelope.recipients, examined.reading, arriving=False)
    return pipeline.hearing(examined.case, examined.wording()).tipping_point(audience)
