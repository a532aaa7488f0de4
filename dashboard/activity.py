"""The pages about many messages: each function gathers the values for the template of its name."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from starlette.exceptions import HTTPException

from ..learning.audiences import verdict_for
from ..mail.values import Verdict
from ..pipeline import Pipeline
from ..store import overview
from ..store.database import Store
from ..store.engine import Row
from ..store.lessons import example_of, lesson_numbered
from ..store.outgoing import top_senders
from ..store.serialise import DamagedError
from .asking import Query, Values, before, choice, open_store
from .axes import round_up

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
        latest = _judged_anew(pipeline, store, overview.lessons(store, None, 3).rows)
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
        page = overview.search(store, text, verdict, before(query))
    return {"page": page, "q": text, "verdict": verdict, "longest": _LONGEST_SEARCH}


def lessons(pipeline: Pipeline, query: Query) -> Values:
    with open_store(pipeline) as store:
        page = overview.lessons(store, before(query))
        return {"page": page, "lessons": _judged_anew(pipeline, store, page.rows)}


def _judged_anew(
    pipeline: Pipeline, store: Store, rows: Sequence[Row]
) -> list[tuple[Row, Verdict | None]]:
    """Each lesson, with the verdict that its message would get now, if it can be had."""

    def judge(row: Row) -> Verdict | None:
        found = lesson_numbered(store, row["id"])
        if not found or found["likeness"]:  # it has gone, or was given without a body
            return None
        try:
            mail, owner = example_of(found), row["owner"]
        except DamagedError:
            return None
        envelope = mail.envelope._replace(recipients=(owner,) if owner else ())
        examined = pipeline.examine(mail.raw, envelope, evidence=mail.evidence)
        return examined and verdict_for(owner, examined, pipeline, store)

    return [(row, judge(row)) for row in rows]
