"""The pages about waves, recalls and mail bombs."""

import time
from collections import defaultdict
from itertools import islice

from starlette.exceptions import HTTPException

from ..learning.waves import call_off, entries_of
from ..pipeline import Pipeline
from ..store import incidents as stored
from ..store import overview, recalled
from ..store.database import Store
from ..store.engine import Row
from .asking import Query, Values, before, choice, open_store


def incidents(pipeline: Pipeline, query: Query) -> Values:
    with open_store(pipeline) as store:
        return {"page": overview.incidents(store, before(query)), "now": time.time()}


def incident(pipeline: Pipeline, number: int, _: Query) -> Values:
    with open_store(pipeline) as store:
        row, copies = _row(store, number), defaultdict(list)
        for copy in recalled.of_incident(store, number):
            copies[copy["state"]].append(copy["user"])
        alike = entries_of(store, pipeline, number) if row["kind"] == "wave" else iter(())
        return {
            "row": row,
            "now": time.time(),
            "reports": stored.reports_of(store, number),
            "copies": copies,
            "entries": overview.entries(store, [e["id"] for e in islice(alike, overview.PAGE)]),
            "recall": pipeline.config.recall is not None,
        }


def act(pipeline: Pipeline, number: int, form: Query) -> str:
    """Leaves the moving to the supervisor. Returns the address of the page that shows it."""
    task, config = choice(form, "task", ("", "recall", "undo")), pipeline.config
    with open_store(pipeline) as store:
        row = _row(store, number)
        if task == "undo" and row["kind"] in ("wave", "recall"):
            call_off(store, number, bool(config.store))
            if config.recall:
                stored.ask_for(store, number, "undo")
        elif task == "recall" and row["kind"] == "wave" and config.recall and not row["undone"]:
            stored.ask_for(store, number, "recall")
        else:
            raise HTTPException(400, "That cannot be done with this incident.")
    return f"/incidents/{number}"


def _row(store: Store, number: int) -> Row:
    if (row := stored.numbered(store, number)) is None:
        raise HTTPException(404, "There is no such incident. It may be past its time.")
    return row
