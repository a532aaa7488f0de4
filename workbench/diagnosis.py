"""All that `diagnose` finds out about a body of labelled mail.

Models are trained on the train part and judged on dev. The test part serves only as the recent
mail in the check for drift, so no advice rests on its errors.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import asdict

from ..config.settings import Config
from ..mail.values import Example
from ..model.threshold import choose_threshold, error_costs
from ..model.training.corpus import Corpus
from ..model.training.executor import Executor, in_process
from ..model.training.fit import Progress, fit_corpus, labels_of
from .curves import Conclusion, Curves, Point, conclude, trace_curves
from .drift import Shift, measure_drift
from .intervals import Interval, error_interval
from .mistakes import Mistake, Note, Suspect, by_cue, by_kind, find_mistakes, suspect_labels
from .splits import Split, split


class Diagnosis(NamedTuple):
    parts: Split
    threshold: float
    dev_interval: Interval | None  # of the weighted error
    curves: Curves
    conclusion: Conclusion
    mistakes: list[Mistake]
    suspects: list[Suspect]
    shifts: list[Shift]

    @property
    def drifted(self) -> bool:
        return any(shift.drifted for shift in self.shifts)

    def as_data(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        return {
            "conclusion": self.conclusion._asdict(),
            "messages": {name: len(rows) for name, rows in self.parts._asdict().items()},
            "threshold": self.threshold,
            "train_error": self.curves.current.train_error,
            "dev": msgspec.structs.asdict(self.curves.current.dev),
            "dev_interval": self.dev_interval,
            "learning_curve": list(map(_point_data, self.curves.by_amount)),
            "regularisation_curve": list(map(_point_data, self.curves.by_regularisation)),
            "mistakes": [
                mistake._asdict() | {"reasons": list(map(asdict, mistake.reasons))}
                for mistake in self.mistakes
            ],
            "by_kind": [tally._asdict() for tally in by_kind(self.mistakes)],
            "by_cue": [tally._asdict() for tally in by_cue(self.mistakes)],
            "suspect_labels": [suspect._asdict() for suspect in self.suspects],
            "drifted": self.drifted,
            "drift": [shift._asdict() for shift in self.shifts],
        }


def _point_data(point: Point) -> dict[str, float]:
    return {
        "messages": point.messages,
        "regularisation": point.regularisation,
        "train_error": point.train_error,
        "dev_error": point.dev.weighted_error,
    }


def diagnose(
    examples: Iterable[Example],
    config: Config,
    from_scratch: bool = False,
    progress: Progress = lambda _: None,
    executor: Executor = in_process,
) -> Diagnosis:
    """The examples come in delivery order."""
    corpus, notes = Corpus.read_noting(examples, config, Note.of, executor)
    parts = split(corpus)
    seen = np.union1d(parts.train, parts.dev)
    # A label that its people outvote, or whose person is distrusted, is no measure of a model.
    believed = ~labels_of(corpus, False).doubted
    parts = parts._replace(dev=parts.dev[believed[parts.dev]])
    dev = corpus.part(parts.dev)
    curves = trace_curves(corpus.part(parts.train), dev, config, from_scratch, progress, executor)
    threshold = choose_threshold(curves.fitted.model.held_out, config.decision)
    costs = error_costs(dev.spam, dev.categories, config.decision)
    progress("Checking the labels")
    older = corpus.part(seen)
    fitted = fit_corpus(older, config, from_scratch, executor=executor)
    return Diagnosis(
        parts,
        threshold,
        error_interval(curves.current.losses > 0, costs),
        curves,
        conclude(curves, config),
        find_mistakes(curves.fitted.model, corpus, parts.dev, notes, config),
        suspect_labels(older, [notes[row] for row in seen], fitted),
        measure_drift(curves.fitted.model, corpus, parts, config),
    )
