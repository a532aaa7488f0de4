"""Error analysis: what the mistakes are, what they have in common, and which labels seem wrong."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..config.settings import Config
from ..features.groups import Sample
from ..learning.training import verdicts_of
from ..mail.mime import Message
from ..mail.values import Example, Reason
from ..model.categories import CATEGORIES
from ..model.scale import probability_of
from ..model.scorer import Model
from ..model.threshold import choose_threshold
from ..model.training.corpus import Corpus, Rows
from ..model.training.fit import Fitted

GOOD_MAIL = "good mail"  # the kind of a false positive

# The signals behind each cue. Those that much good mail shows too are left out.
CUES = {
    "deliberate misspelling": {"DISGUISED_WORD", "DISGUISED_TEXT"},
    "unusual routing": {
        "NO_REVERSE_NAME", "DYNAMIC_NAME", "HELO_NOT_A_HOST", "BROKEN_CHAIN", "FORGED_HOP",
        "CLOCK_JUMP", "BAD_DATE", "EARLIER_DYNAMIC_NAME", "FREEMAIL_FROM_ELSEWHERE",
        "REVERSE_NAME_UNCONFIRMED", "HELO_UNKNOWN",
    },
    "unusual punctuation": {
        "SUBJECT_CAPITALS", "SUBJECT_EXCLAIMS", "SUBJECT_CURRENCY", "SUBJECT_EMOJI", "SUBJECT_GAP",
        "TEXT_CAPITALS", "TEXT_EXCLAIMS", "TEXT_CURRENCY", "TEXT_EMOJI", "PUNCTUATION_RUN",
    },
}  # fmt: skip
NO_CUE = "none of these"

_REASONS = 4  # for each mistake
_SURE = 0.99  # a label is doubted if the other class is this likely
_SUBJECT = 120  # characters


class Note(NamedTuple):
    """What is kept of each message, to name and sort the mistakes by."""

    name: str
    subject: str
    signals: frozenset[str]

    @classmethod
    def of(cls, example: Example, sample: Sample) -> "Note":
        subject = Message(example.raw).header("subject")[:_SUBJECT]
        return cls(example.name, subject, frozenset(sample.signals))


class Mistake(NamedTuple):
    source: str
    subject: str
    spam: bool  # its label
    score: float
    cost: float
    kind: str
    automatic: bool  # the kind is the tagger's guess
    cues: list[str]
    reasons: list[Reason]  # those that pushed it furthest the wrong way


class MistakeCount(NamedTuple):
    name: str
    missed: int
    tagged: int  # good mail
    automatic: int  # how many have the tagger's guess for a kind
    saving: float  # the cost that mending them all would save


class Suspect(NamedTuple):
    source: str
    subject: str
    spam: bool  # its label
    other_class: float  # the probability of it, from a model that has not seen the message


def find_mistakes(
    model: Model, corpus: Corpus, rows: Rows, notes: list[Note], config: Config
) -> list[Mistake]:
    """Among these rows. The dearest come first, and of those the furthest from the threshold."""
    found, threshold = [], choose_threshold(model.held_out, config.decision)
    verdicts = verdicts_of(model, corpus.mail.part(rows), config, explain=True)
    for row, verdict in zip(rows.tolist(), verdicts, strict=True):
        spam, note = bool(corpus.spam[row]), notes[row]
        if verdict.spam == spam:
            continue
        reasons = [
            reason
            for reason in verdict.reasons
            if reason.name != "BASELINE" and (reason.points < 0) == spam
        ]
        found.append(
            Mistake(
                note.name,
                note.subject,
                spam,
                verdict.score,
                config.decision.cost_of_error(spam, corpus.categories[row]),
                corpus.categories[row] if spam else GOOD_MAIL,
                corpus.automatic is not None and bool(corpus.automatic[row]),
                [cue for cue, signals in CUES.items() if not signals.isdisjoint(note.signals)],
                sorted(reasons, key=lambda reason: -abs(reason.points))[:_REASONS],
            )
        )
    return sorted(found, key=lambda mistake: (-mistake.cost, -abs(mistake.score - threshold)))


def by_kind(mistakes: list[Mistake]) -> list[MistakeCount]:
    kinds = dict.fromkeys([GOOD_MAIL, *CATEGORIES, *(mistake.kind for mistake in mistakes)])
    return _tallies((kind, [one for one in mistakes if one.kind == kind]) for kind in kinds)


def by_cue(mistakes: list[Mistake]) -> list[MistakeCount]:
    """A mistake counts under each cue that it shows."""
    return _tallies(
        (cue, [one for one in mistakes if cue in (one.cues or [NO_CUE])]) for cue in (*CUES, NO_CUE)
    )


def _tallies(groups: Iterable[tuple[str, list[Mistake]]]) -> list[MistakeCount]:
    tallies = [
        MistakeCount(
            name,
            sum(one.spam for one in members),
            sum(not one.spam for one in members),
            sum(one.automatic for one in members),
            float(sum(one.cost for one in members)),
        )
        for name, members in groups
    ]
    return sorted(tallies, key=lambda tally: -tally.saving)


def suspect_labels(corpus: Corpus, notes: list[Note], fitted: Fitted) -> list[Suspect]:
    """What the fit left out, and what else its held-out scores contradict. The surest first."""
    spammy = np.array([*map(probability_of, fitted.scores.tolist())])
    chance = np.where(corpus.spam, 1 - spammy, spammy)
    return [
        Suspect(notes[row].name, notes[row].subject, bool(corpus.spam[row]), float(chance[row]))
        for row in np.argsort(-chance).tolist()
        if fitted.labels.doubted[row] or chance[row] >= _SURE
    ]
