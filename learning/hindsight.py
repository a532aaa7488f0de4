"""What mail of the journal would get if it came now: by today's model, lists and lessons.

Its trace stands in for the message, so a rule that was written since does not match it.
"""

import operator
from collections.abc import Iterator, Sequence

from ..mail.values import Trace, Verdict
from ..model.near_duplicates import Wording
from ..pipeline import Pipeline
from ..policy.decision import Hearing, Learned
from ..policy.tracing import case_in, vector_in
from ..policy.users import Audience
from ..store import traces
from ..store.database import Store
from ..store.engine import Row
from ..store.lessons import features_name
from .audiences import audience_in, audiences_of

RECENT = 2000  # the latest messages, which stand for today's mail


def hearing_of(pipeline: Pipeline, entry: Row, trace: Trace) -> Hearing:
    case = case_in(trace, pipeline.model, entry["score"])
    return pipeline.hearing(case, Wording(vector_in(trace), entry["subject"]))


def verdict_now(pipeline: Pipeline, store: Store, entry: Row, trace: Trace, user: str) -> Verdict:
    """For that user, or with "" for the site."""
    hearing = hearing_of(pipeline, entry, trace)
    return pipeline.verdict_of(hearing, audience_in(store, entry, trace, user))


class TippingPoints:
    """Those of recent mail. They are worked out once, until the pipeline learns something."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._known: tuple[Learned, dict[tuple[int, int], set[float]]] = Learned(), {}

    def of_recent(self, store: Store) -> dict[int, set[float]]:
        """By entry, the latest first: one for each way in which its mailboxes are treated."""
        (before, known), learned = self._known, self._pipeline.learned
        known = dict(known) if all(map(operator.is_, before, learned)) else {}
        recent = traces.latest_traced(store, RECENT)
        lacking = {number: copies for number, copies in recent if (number, copies) not in known}
        for entry, trace, copies in traces.traced_entries(store, [*lacking]):
            known[entry["id"], lacking[entry["id"]]] = {*self._of(entry, trace, copies)}
        known = {each: known.get(each, set()) for each in recent}
        self._known = learned, known
        return {number: points for (number, _), points in known.items() if points}

    def _of(self, entry: Row, trace: Trace, copies: Sequence[Row]) -> Iterator[float]:
        if trace.features == features_name(self._pipeline.model.features):
            hearing = hearing_of(self._pipeline, entry, trace)
            yield from map(
                hearing.tipping_point, _unlike(hearing, audiences_of(entry, trace, copies))
            )


def _unlike(hearing: Hearing, audiences: list[Audience]) -> list[Audience]:
    if len(audiences) == 1:
        return audiences
    return [*{tuple(map(hearing.particulars, each)): each for each in audiences}.values()]
