"""The pages about many messages: each function gathers the values for the template of its name."""

import functools
import json
import math
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

import numpy as np
from starlette.exceptions import HTTPException

from ..learning.audiences import verdict_for
from ..learning.fingerprints import digest_of
from ..mail.values import Verdict
from ..pipeline import Pipeline
from ..policy.recipients import Thresholds
from ..policy.users import Addressee
from ..store import overview
from ..store.database import Store
from ..store.engine import Row
from ..store.lessons import example_of, lesson_numbered
from ..store.outgoing import top_senders
from ..store.serialise import DamagedError
from ..workbench.scored import held_out_mail
from ..workbench.sweep import Sweep, sweep
from .asking import Query, Values, before, choice, open_store

_LONGEST_SEARCH = 200
_REACH = 10  # points that the slider goes on either side of the threshold in force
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

_digest_of = functools.lru_cache(maxsize=1)(digest_of)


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
        "top": _round_up(max(2, *(count.total() for count in counts))),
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


def threshold(pipeline: Pipeline, query: Query) -> Values:
    now = pipeline.threshold
    low, high = math.floor(now) - _REACH, math.ceil(now) + _REACH
    try:
        chosen = round(float(query["at"]), 1) if "at" in query else now
    except ValueError:
        chosen = math.nan
    if not low <= chosen <= high:
        raise HTTPException(400, f"The threshold must be a number from {low} to {high}.")
    lower, upper = sorted((now, chosen))
    turns = _turning(pipeline, lower, upper)
    with open_store(pipeline) as store:
        turned = overview.turned(store, _digest_of(pipeline.model), lower, upper, turns)
    values: Values = {"now": now, "chosen": chosen, "low": low, "high": high, "curve": None}
    if swept := _swept(pipeline):
        cuts = np.linspace(low, high, 10 * (high - low) + 1)
        costs = 1000 * np.interp(cuts, swept.cuts, swept.weighted_error)
        measures = {
            "Cost of 1,000 messages": (1000 * swept.weighted_error, "{:,.1f}"),
            "Good mail tagged": (swept.false_positive_rate, "{:.2%}"),
            "Spam missed": (1 - swept.recall, "{:.2%}"),
        }
        values |= {
            "curve": list(zip(cuts.tolist(), costs.tolist(), strict=True)),
            "top": _round_up(max(2, min(costs.max(), 5 * costs[len(costs) // 2]))),
            "held_out": len(pipeline.model.held_out.spam),
            "figures": [
                (name, *map(form.format, np.interp([chosen, now], swept.cuts, series)))
                for name, (series, form) in measures.items()
            ],
        }
    return values | {"turned": turned}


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


def _turning(pipeline: Pipeline, lower: float, upper: float) -> Callable[[float, str], bool]:
    """Whether a score between the site's two thresholds is between these recipients' two."""
    if not pipeline.config.recipients:
        return lambda score, recipients: True
    both = [Thresholds(pipeline.config, pipeline.model.held_out, at) for at in (lower, upper)]

    @functools.cache
    def own(recipients: str) -> list[float | None]:
        return [thresholds.of((*map(Addressee, json.loads(recipients)),)) for thresholds in both]

    def turns(score: float, recipients: str) -> bool:
        low, high = own(recipients)
        return low is not None and high is not None and low <= score < high

    return turns


@functools.lru_cache(maxsize=1)
def _swept(pipeline: Pipeline) -> Sweep | None:
    mail = held_out_mail(pipeline.model.held_out, pipeline.threshold)
    return sweep(mail, pipeline.config.decision) if mail else None


def _round_up(value: float) -> float:
    """The top of an axis: a round number whose half is round too."""
    unit = 10.0 ** math.floor(math.log10(value))
    steps = (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10)
    return next(top for step in steps if (top := round(step * unit)) >= value and top % 2 == 0)
