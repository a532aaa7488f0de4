"""The page Threshold: what another one would cost, and which recent mail it would change."""

import functools
import math

import numpy as np
from starlette.exceptions import HTTPException

from ..learning.hindsight import TippingPoints
from ..pipeline import Pipeline
from ..store import overview
from ..workbench.scored import held_out_mail
from ..workbench.sweep import Sweep, sweep
from .asking import Query, Values, open_store
from .axes import round_up

_REACH = 10  # points that the slider goes on either side of the threshold in force
_SHOWN = 10  # of the messages that would change

_tipping_points = functools.lru_cache(maxsize=1)(TippingPoints)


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
    with open_store(pipeline) as store:
        recent = _tipping_points(pipeline).of_recent(store)
        changed = [n for n, points in recent.items() if any(lower <= p < upper for p in points)]
        rows = overview.entries(store, changed[:_SHOWN])
    values: Values = {"now": now, "chosen": chosen, "low": low, "high": high, "curve": None}
    values |= {"recent": len(recent), "changed": len(changed), "rows": rows}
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
            "top": round_up(max(2, min(costs.max(), 5 * costs[len(costs) // 2]))),
            "held_out": len(pipeline.model.held_out.spam),
            "figures": [
                (name, *map(form.format, np.interp([chosen, now], swept.cuts, series)))
                for name, (series, form) in measures.items()
            ],
        }
    return values


@functools.lru_cache(maxsize=1)
def _swept(pipeline: Pipeline) -> Sweep | None:
    mail = held_out_mail(pipeline.model.held_out, pipeline.threshold)
    return sweep(mail, pipeline.config.decision) if mail else None
