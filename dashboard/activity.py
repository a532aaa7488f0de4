"""The pages about many messages: each function gathers the values for the template of its name."""

from collections import Counter
from datetime import datetime, timedelta

from starlette.exceptions import HTTPException

from ..pipeline import Pipeline
from ..store import overview
from ..store.outgoing import top_senders
from ..store.search import search
from .asking import Query, Values, before, choice, open_store
from .axes import round_up
from .lessons import listed

_LONGEST_SEARCH = 200
_PERIODS = {  # the length of a bar, the number of bars, and how a bar is named
    "24 hours": (timedelta(hours=1), 24, "%H:%M"),
    "7 days": (timedelta(hours=6), 28, "%a %H:%M"),
    "30 days": (timedelta(days=1), 30, "%d %b"),
}
_FATES = {  # in the order in which a bar stacks them
    "passed": "Let through",
    "tagged": "Tagged as spam",
    "mixed": "Tagged for some of its people",
    "refused": "Refused",
    "oversize": "Refused for its size",
    "caught": "Caught by a honeypot",
    "deferred": "Deferred",
    "bounced": "Refused by the next hop",
    "unscanned": "Unscanned",
    "ham": "Judged ham",
    "spam": "Judged spam",
}


def traffic(pipeline: Pipeline, query: Query) -> Values:
    period = choice(query, "period", tuple(_PERIODS))
    step, bars, form = _PERIODS[period]
    now = datetime.now()
    end = now - (now - datetime.min) % step + step
    edges = [end - step * back for back in range(bars, -1, -1)]
    with open_store(pipeline) as store:
        counts, estimated = overview.traffic(store, [edge.timestamp() for edge in edges])
        latest = listed(pipeline, store, overview.lessons(store, None, 3).rows)
        senders = top_senders(store)
    totals = sum(counts, Counter[str]())
    return {
        "period": period,
        "periods": _PERIODS,
        "bars": [(f"{edge:{form}}", count) for edge, count in zip(edges, counts, strict=False)],
        "top": round_up(max(2, *(count.total() for count in counts))),
        "totals": totals,
        "fates": {fate: name for fate, name in _FATES.items() if totals[fate]},
        "estimated": estimated,
        "lessons": latest,
        "senders": senders,
        "journal_off": not pipeline.config.learning.journal_days,
    }


def journal(pipeline: Pipeline, query: Query) -> Values:
    text, verdict = query.get("q", "").strip(), choice(query, "verdict", ("", *overview.VERDICTS))
    if len(text) > _LONGEST_SEARCH or "\0" in text:
        raise HTTPException(400, f"A search is text of up to {_LONGEST_SEARCH} characters.")
    with open_store(pipeline) as store:
        page = search(store, text, verdict, before(query), pipeline.config.actions.subject_tag)
    return {"page": page, "q": text, "verdict": verdict, "longest": _LONGEST_SEARCH}
