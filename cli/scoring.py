"""Scores labelled mail for `evaluate` and `tune`, so that both price a miss alike."""

import click
import numpy as np

from ..errors import MailsiftError
from ..features.groups import BOUNDS, INDEX, Slots
from ..pipeline import Pipeline
from ..policy.users import Addressee
from ..sources.labelled import LabelledMail
from ..workbench.examiner import Examiner, scored
from ..workbench.reports.words import counted
from ..workbench.scored import KnownMail, Scored
from .common import progress


class Scoring:
    """One reading of the mail, in one of three ways."""

    def __init__(self, pipeline: Pipeline, mail: LabelledMail) -> None:
        self._pipeline, self._mail, self._examiner = pipeline, mail, Examiner(pipeline)

    def whole(self) -> list[Scored]:
        with progress() as show:
            found = [
                self._examiner.judged(example, self._pipeline.examine(example.raw))
                for example in self._mail.examples(show)
            ]
        return self._some([one for one in found if one])

    def online(self) -> list[Scored]:
        """Mail that the model was trained on is left out: the replay would find no mistakes."""
        from ..workbench.replay import USER, replay

        with progress() as show:
            new = filter(self._examiner.is_new, self._mail.examples(show))
            judged = replay(new, self._pipeline.config, self._pipeline.model)
            return self._some([scored(*each, (Addressee(USER),)) for each in judged])

    def divided(self) -> tuple[list[Scored], list[Scored]]:
        """Dev and test. Nothing is trained here, so all the mail before the test part is dev."""
        from ..model.training.corpus import Corpus
        from ..workbench.splits import split

        outcomes = []
        phrases: list[Slots] = []  # all that it takes to tell near-duplicates
        bounds = BOUNDS[INDEX["PHRASES"] :][:2]
        with progress() as show:
            for example in self._mail.examples(show):
                examined = self._pipeline.examine(example.raw)
                if one := self._examiner.judged(example, examined):
                    outcomes.append(one)
                    vector = examined.vector if examined else np.zeros(0, np.uint32)
                    phrases.append(vector[slice(*vector.searchsorted(bounds))].copy())
        spam = np.array([one.spam for one in self._some(outcomes)], bool)
        parts = split(Corpus(phrases, spam, [one.category for one in outcomes]))
        dev = np.union1d(parts.train, parts.dev)
        return [outcomes[row] for row in dev], [outcomes[row] for row in parts.test]

    def known_among(self, outcomes: list[Scored]) -> KnownMail:
        return KnownMail.among(outcomes, self._examiner.left_out, self._pipeline.model)

    def _some(self, outcomes: list[Scored]) -> list[Scored]:
        if not outcomes:
            raise MailsiftError(
                "the model was trained on all of this mail, so it is no test: give newer mail"
                if self._examiner.left_out
                else "the mail was moved away before it could be read"
            )
        return outcomes


def warn_of_unscanned(mail: list[Scored]) -> int:
    if count := sum(one.unscanned for one in mail):
        some = counted(count, "message")
        click.echo(f"mailsift: counted as let through, for want of a score: {some}", err=True)
    return count
