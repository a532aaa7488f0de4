"""A new model beside the filter that tagged the mail: trained on the older, judged on the newest.

Both are judged on the same messages, at the same prices. No model file is read or written.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config.settings import Config
from ..errors import MailsiftError
from ..learning.training import fit_model, scores_of
from ..mail.mime import Message
from ..mail.old_verdicts import FILTERS, Marks, as_sent, filter_in_use, read_marks, verdict_of
from ..mail.values import Example
from ..model.scorer import Floats
from ..model.threshold import choose_threshold, error_costs
from ..model.training.corpus import Corpus
from ..model.training.fit import Progress
from .intervals import Interval, intervals, paired_interval
from .metrics import Metrics, measure
from .splits import split

_LONGEST_QUOTE = 160


class _Note(NamedTuple):
    source: str
    subject: str
    marks: Marks


class Side(NamedTuple):
    """One filter's results."""

    metrics: Metrics
    intervals: dict[str, Interval | None]
    losses: Floats  # what each message cost, in delivery order


class Mistake(NamedTuple):
    source: str
    subject: str
    spam: bool
    category: str
    cost: float
    score: float  # mailsift's
    wrong: list[str]  # the filters that misjudged it


class Comparison(NamedTuple):
    filter: str  # a key of FILTERS
    trained_on: int
    without_verdict: int  # newer messages that were left out
    threshold: float
    old: Side
    new: Side
    tag_nothing: float  # the cost of no filter at all
    saving: Interval  # of the old filter's weighted error minus ours
    mistakes: list[Mistake]  # dearest first


def compare(
    examples: Iterable[Example],
    config: Config,
    from_scratch: bool,
    name: str | None,
    progress: Progress,
) -> Comparison:
    """Without a `name`, the old filter is the one whose marks the newer mail bears."""
    corpus, notes = _read(examples, config)
    parts = split(corpus)
    newer = [notes[row].marks for row in parts.test]
    name = name or filter_in_use(newer, int(corpus.spam[parts.test].sum()))
    if name is None:
        raise MailsiftError(
            "too little of the newer mail bears verdicts of Rspamd, SpamAssassin or bogofilter to "
            "tell which was in use; if one was, name it with --filter"
        )
    if not any(name in marks for marks in newer):
        raise MailsiftError(f"none of the newer mail bears a verdict of {FILTERS[name]}")
    rows = parts.test[[verdict_of(name, marks) is not None for marks in newer]]
    older = np.union1d(parts.train, parts.dev)
    model = fit_model(corpus.part(older), config, from_scratch, progress).model
    threshold = choose_threshold(model.held_out, config.decision)

    test = corpus.part(rows)
    costs = error_costs(test.spam, test.categories, config.decision)
    scores = scores_of(model, test.mail, config)
    theirs = np.array([verdict_of(name, notes[row].marks) for row in rows], bool)
    verdicts = {name: theirs, "mailsift": scores >= threshold}
    old, new = (_side(test.spam, tagged, costs) for tagged in verdicts.values())
    mistakes = [
        Mistake(
            notes[row].source,
            notes[row].subject,
            bool(test.spam[at]),
            test.categories[at],
            float(costs[at]),
            float(scores[at]),
            wrong,
        )
        for at, row in enumerate(rows)
        if (wrong := [who for who, tagged in verdicts.items() if tagged[at] != test.spam[at]])
    ]
    return Comparison(
        filter=name,
        trained_on=len(older),
        without_verdict=len(newer) - len(rows),
        threshold=threshold,
        old=old,
        new=new,
        tag_nothing=float(costs[test.spam].sum()),
        saving=paired_interval(old.losses, new.losses),
        mistakes=sorted(mistakes, key=lambda mistake: -mistake.cost),
    )


def _read(examples: Iterable[Example], config: Config) -> tuple[Corpus, list[_Note]]:
    notes: list[_Note] = []

    def unwrapped() -> Iterator[Example]:
        for example in examples:
            message = Message(example.raw)
            subject = message.header("subject")[:_LONGEST_QUOTE]
            notes.append(_Note(example.name, subject, read_marks(message)))
            yield example._replace(name=str(len(notes) - 1), raw=as_sent(message))

    corpus, kept = Corpus.read_noting(unwrapped(), config, lambda example, _: int(example.name))
    return corpus, [notes[number] for number in kept]


def _side(spam: NDArray[np.bool_], tagged: NDArray[np.bool_], costs: Floats) -> Side:
    metrics = measure(spam, tagged, tagged, costs)
    return Side(metrics, intervals(spam, tagged, costs), costs * (tagged != spam))
