"""A model of a site's mail and lessons, on its way to the gate."""

import dataclasses
from typing import NamedTuple

import numpy as np

from ..config.settings import Config
from ..model.scorer import Model
from ..model.seen import Seen, short_keys
from ..model.training.executor import Executor, in_process
from ..model.training.fit import Progress
from .gate import objection_to_labels
from .material import Material
from .training import fit_model


class Candidate(NamedTuple):
    model: Model
    counted: Material  # what it was fitted to: one message of each campaign that is believed
    doubted: Material
    distrusted: tuple[str, ...]  # people
    objection: str  # to the labels

    def warning(self) -> str:
        if not self.distrusted:
            return ""
        return (
            f"Much of what {', '.join(self.distrusted)} filed looks like the other kind, and "
            "nobody else filed it so. That mail is left out."
        )


def fit_candidate(
    mail: Material,
    config: Config,
    from_scratch: bool,
    several_people: bool,
    progress: Progress | None = None,
    executor: Executor = in_process,
) -> Candidate:
    corpus = mail.corpus
    fitted = fit_model(corpus, config, from_scratch, progress, None, executor, several_people)
    counted, doubted, *_, surprising, distrusted = fitted.labels
    keys, first = np.unique(short_keys(mail.keys), return_index=True)
    seen = Seen(keys, fitted.scores[first], fitted.bare[first])
    # Lessons are mistakes, so they may well surprise. And one person must not hold up the rest.
    filed = ~corpus.taught & ~np.isin(corpus.owners, distrusted) & corpus.are_originals()
    return Candidate(
        dataclasses.replace(fitted.model, seen=seen),
        mail.part(np.flatnonzero(counted)),
        mail.part(np.flatnonzero(doubted)),
        distrusted,
        objection_to_labels(corpus.spam[filed], surprising[filed]),
    )
