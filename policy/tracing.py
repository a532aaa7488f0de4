"""Makes the trace of a message that has just been judged. It holds a few words, and no body."""

from ..features.groups import Sample, Slots
from ..mail.values import LONGEST_USER, Trace, Verdict, total_points
from ..model.authors import author_of
from ..model.explain import quotes
from ..model.lessons import LESSON_REASONS, likeness_of
from ..model.packing import packed
from ..model.scorer import Model
from ..store.lessons import features_name
from ..store.serialise import valid_text
from .case import Case
from .users import user_named

_QUOTED = 10  # reasons, the weightiest
_MOST_USERS = 50
_LISTED = ("SENDER_ALLOWED", "SENDER_BLOCKED")


def trace_of(model: Model, case: Case, sample: Sample, vector: Slots, verdict: Verdict) -> Trace:
    overruled = verdict.action or any(reason.name in _LISTED for reason in verdict.reasons)
    untaught = total_points([each for each in verdict.reasons if each.name not in LESSON_REASONS])
    users = (user_named(to, case.reading.message) for to in case.users[:_MOST_USERS])
    cited = quotes(model, sample, verdict.reasons[:_QUOTED])
    return Trace(
        features_name(model.features),
        packed(vector),
        likeness_of(sample, vector, author_of(case.reading)),
        valid_text(case.reading.sender.address[:LONGEST_USER]),
        tuple(valid_text(user) for user in dict.fromkeys(users) if 0 < len(user) <= LONGEST_USER),
        {name: valid_text(text) for name, text in cited.items() if text},
        None if overruled else float(untaught - model.score(vector)),
    )
