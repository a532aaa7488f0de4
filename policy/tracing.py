"""The trace of a message that has been judged. It holds a few words, and no body."""

import numpy as np
from msgspec.structs import replace

from ..features.groups import Sample, Slots
from ..mail.sender import Sender
from ..mail.values import LONGEST_USER, Reason, Trace, Verdict, total_points
from ..model.explain import quotes
from ..model.lessons import author_in, mark_from
from ..model.packing import packed, unpacked
from ..model.scorer import Model
from ..store.lessons import features_name
from ..store.serialise import valid_text
from .case import Case, packed_case, unpacked_case
from .users import Audience, users_in

_QUOTED = 10  # reasons, the weightiest
_MOST_USERS = 50


def trace_of(
    model: Model, case: Case, audience: Audience, sample: Sample, vector: Slots, verdict: Verdict
) -> Trace:
    assert verdict.heading
    users = users_in(audience[:_MOST_USERS])
    cited = quotes(model, sample, verdict.reasons[:_QUOTED])
    return Trace(
        features_name(model.features),
        packed(vector),
        verdict.heading.likeness,
        valid_text(case.sender.address[:LONGEST_USER]),
        tuple(valid_text(user) for user in users if 0 < len(user) <= LONGEST_USER),
        {name: valid_text(text) for name, text in cited.items() if text},
        float(total_points(case.reasons) - model.score(vector)),
        packed_case(replace(case, reasons=())),
    )


def vector_in(trace: Trace) -> Slots:
    """If it has none, its sketch stands in, so that it is still like its own mark."""
    vector = unpacked(trace.vector)
    return vector if len(vector) else np.unique(mark_from(trace.likeness)["sketch"])


def case_in(trace: Trace, model: Model, score: float) -> Case:
    """The message as this model would score it. `score` stands if the trace cannot tell."""
    if trace.rest is not None:
        score = model.score(unpacked(trace.vector)) + trace.rest
    bare = Case(sender=Sender(address=trace.author), author=author_in(mark_from(trace.likeness)))
    case = unpacked_case(trace.case) if trace.case else bare
    return replace(case, reasons=(Reason("MODEL", score, "the model's score"),))
