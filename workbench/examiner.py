"""Scores labelled mail through the policy, as if the model had not been trained on it."""

import math

from msgspec.structs import replace

from ..learning.sampler import key_of_example
from ..mail.values import Example, Reason
from ..model.categories import guess_category
from ..pipeline import Examined, Pipeline
from ..policy.decision import Hearing
from ..policy.users import Audience
from .facets import facets
from .scored import Scored

_SUBJECT = 100  # characters
_BEYOND_ANY_SCORE = 1e6


class Examiner:
    """For one pipeline. It counts the mail that it has left out, for want of a fair score."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._untaught = Pipeline(pipeline.config, pipeline.model, threshold=pipeline.threshold)
        self.left_out = 0

    def is_new(self, example: Example) -> bool:
        """Whether the model was not trained on it. If it was, it counts as left out."""
        new = self._held_out_score(example) is None
        self.left_out += not new
        return new

    def judged(self, example: Example, examined: Examined | None) -> Scored | None:
        """None if the model was trained on it, and has no held-out score for it."""
        score = self._held_out_score(example) if examined else None
        if examined is None or score is None:
            return self._noting_lesson(example, examined)
        if math.isnan(score):
            self.left_out += 1
            return None
        case = replace(examined.case, reasons=(Reason("MODEL", score, "the held-out score"),))
        examined = examined._replace(case=case)
        return self._noting_lesson(example, examined)._replace(held_out=True)

    def _held_out_score(self, example: Example) -> float | None:
        """None for mail that is new to the model, as far as its file says."""
        if (seen := self._pipeline.model.seen) is None:
            return None
        (known,), (score,) = seen.find([key_of_example(example)], bare=True)
        return float(score) if known else None

    def _noting_lesson(self, example: Example, examined: Examined | None) -> Scored:
        one = scored(example, examined, self._pipeline)
        if examined and (taught := self._pipeline.learned.taught):
            untaught = self._untaught.hearing(examined.case, None).decide(())
            if untaught.spam != one.verdict == one.spam:
                sketch = examined.wording().sketch(examined.sample).sketch
                layers = taught.recent, *taught.layers.values()
                own = any((each.marks["sketch"] == sketch).all(axis=1).any() for each in layers)
                return one._replace(own_lesson=bool(own))
        return one


def scored(
    example: Example, examined: Examined | None, pipeline: Pipeline, audience: Audience = ()
) -> Scored:
    """Spam without a category gets the tagger's."""
    name, _, spam, category, columns, *_ = example
    if examined is None:
        return Scored(name, spam, 0.0, False, -math.inf, category, unscanned=True)
    hearing = pipeline.hearing(examined.case, examined.wording())
    outcome, tipping_point = hearing.decide(audience), hearing.tipping_point(audience)
    automatic = spam and not category
    category = guess_category(examined.sample) if automatic else category
    shown = f"{category} (automatic)" if automatic else category if spam else "good mail"
    return Scored(
        name,
        spam,
        outcome.score,
        outcome.spam,
        tipping_point,
        category,
        automatic,
        tagged_by=_what_tags(hearing, audience) if tipping_point == math.inf else "",
        subject=examined.reading.subject[:_SUBJECT],
        facets={"category": shown} | facets(examined.reading) | dict(columns),
    )


def _what_tags(hearing: Hearing, audience: Audience) -> str:
    """Whatever tags a message under every threshold has the most points under a high one."""
    reasons = hearing.decide(audience, _BEYOND_ANY_SCORE).reasons
    return max(reasons, key=lambda reason: reason.points).text
