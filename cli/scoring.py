"""Scores labelled mail for `evaluate` and `tune`, so that both price a miss alike."""

import click
import numpy as np

from ..features.groups import BOUNDS, INDEX, Slots
from ..mail.values import Example
from ..model.categories import guess_category
from ..pipeline import Examined, Pipeline
from ..sources.labelled import LabelledMail
from ..workbench.facets import facets
from ..workbench.scored import Scored
from .common import progress

_OVERRULING = {"GTUBE", "SENDER_ALLOWED", "SENDER_BLOCKED", "LEARNED_SPAM", "LEARNED_HAM"}
_SUBJECT = 100  # characters


def scored(example: Example, examined: Examined | None) -> Scored:
    """Spam without a category gets the tagger's."""
    name, _, spam, category, columns, *_ = example
    if examined is None:
        return Scored(name, spam, 0.0, False, category, fixed=True, unscanned=True)
    verdict = examined.verdict
    automatic = spam and not category
    category = guess_category(examined.sample) if automatic else category
    shown = f"{category} (automatic)" if automatic else category if spam else "good mail"
    return Scored(
        name,
        spam,
        verdict.score,
        verdict.spam,
        category,
        automatic,
        fixed=bool(verdict.action) or any(each.name in _OVERRULING for each in verdict.reasons),
        subject=examined.reading.subject[:_SUBJECT],
        facets={"category": shown} | facets(examined.reading) | dict(columns),
    )


def warn_of_unscanned(mail: list[Scored]) -> int:
    if count := sum(one.unscanned for one in mail):
        click.echo(f"mailsift: {count} could not be scored, and count as let through", err=True)
    return count


def score_and_divide(pipeline: Pipeline, mail: LabelledMail) -> tuple[list[Scored], list[Scored]]:
    """Dev and test. Nothing is trained here, so all the mail before the test part is dev."""
    from ..model.training.corpus import Corpus
    from ..workbench.splits import split

    outcomes = []
    phrases: list[Slots] = []  # all that it takes to tell near-duplicates
    bounds = BOUNDS[INDEX["PHRASES"] :][:2]
    with progress() as show:
        for example in mail.examples(show):
            examined = pipeline.examine(example.raw)
            outcomes.append(scored(example, examined))
            vector = examined.vector if examined else np.zeros(0, np.uint32)
            phrases.append(vector[slice(*vector.searchsorted(bounds))].copy())
    spam = np.array([one.spam for one in outcomes], bool)
    parts = split(Corpus(phrases, spam, [one.category for one in outcomes]))
    dev = np.union1d(parts.train, parts.dev)
    return [outcomes[row] for row in dev], [outcomes[row] for row in parts.test]
