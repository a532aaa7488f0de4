"""The dashboard's pages: each function gathers the values for the template of its name."""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime

import jinja2

from ..learning.fingerprints import digest_of
from ..pipeline import Pipeline
from ..store import overview
from ..store.history import entry_in_force
from ..store.nodes import all_nodes
from ..store.traces import trace_of
from ..workbench.reports.templating import text_environment
from .activity import journal, traffic
from .asking import Page, Query, Values, before, open_store
from .incidents import incidents
from .lessons import lessons
from .senders import sender_markup
from .threshold import threshold
from .users import users

_MOMENT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)")


def uncertain(pipeline: Pipeline, _: Query) -> Values:
    with open_store(pipeline) as store:
        rows, marks = overview.uncertain(store), defaultdict(list)
        for lesson in overview.lessons_on(store, [row["key"] for row in rows]):
            marks[lesson["key"]].append(lesson)
        return {"rows": [(row, trace_of(store, row["id"]), marks[row["key"]]) for row in rows]}


def models(pipeline: Pipeline, query: Query) -> Values:
    with open_store(pipeline) as store:
        model = pipeline.model
        current = entry_in_force(store, digest_of(model), model.ham, model.spam)
        return {"page": overview.models(store, before(query)), "current": current}


def nodes(pipeline: Pipeline, _: Query) -> Values:
    with open_store(pipeline) as store:
        return {"nodes": all_nodes(store)}


PAGES: dict[str, Page] = {"/": traffic} | {
    f"/{page.__name__}": page
    for page in (journal, uncertain, lessons, users, incidents, models, nodes, threshold)
}


def render(template: str, values: Mapping[str, object]) -> str:
    return _environment().get_template(f"page_{template}.html").render(values)


def _when(time: float) -> str:
    return f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M}"


def _in_local_time(text: str) -> str:
    """Models and their history give times in UTC, and the pages give the server's own."""
    return _MOMENT.sub(lambda found: _when(datetime.fromisoformat(found[0]).timestamp()), text)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = text_environment(__package__)
    environment.filters |= {
        "when": _when,
        "local": _in_local_time,
        "count": "{:,.0f}".format,
        "sender": sender_markup,
        "parsed": json.loads,
    }
    environment.globals |= {"VERDICTS": overview.VERDICTS, "RECENT": overview.RECENT}
    return environment
