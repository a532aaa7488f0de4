"""The pages of all lessons and of one, and taking a lesson back."""

from collections.abc import Iterable
from typing import NamedTuple

from starlette.exceptions import HTTPException

from ..learning.audiences import verdict_for
from ..learning.hindsight import verdict_now
from ..learning.teacher import Teacher
from ..mail.values import Verdict
from ..pipeline import Pipeline
from ..store import overview
from ..store.database import Store
from ..store.engine import Row
from ..store.journal import latest_entry
from ..store.lessons import example_of, features_name, lesson_numbered, replaced_by
from ..store.serialise import DamagedError
from ..store.traces import trace_of
from .asking import Query, Values, before, choice, open_store
from .reasons import told


class Listed(NamedTuple):
    row: Row  # as `overview` gives it
    entry: int | None  # of its message, while the journal has one
    now: Verdict | None  # that its message would get for its owner, if enough of it is kept


def lessons(pipeline: Pipeline, query: Query) -> Values:
    with open_store(pipeline) as store:
        page = overview.lessons(store, before(query))
        shown = listed(pipeline, store, page.rows)
    return {"page": page, "lessons": shown, "undone": "undone" in query}


def lesson(pipeline: Pipeline, number: int, _: Query) -> Values:
    with open_store(pipeline) as store:
        ((row, entry, now),) = listed(pipeline, store, [_row(store, number)])
        whole = lesson_numbered(store, number)
        return {
            "row": row,
            "entry": entry,
            "now": now,
            "reasons": told(store, now.reasons if now else ()),
            "wave": overview.waves_of(store, [number]).get(number),
            "replaced": whole and replaced_by(whole),
        }


def undo(pipeline: Pipeline, number: int, form: Query) -> str:
    """Returns the address of the page that shows the effect."""
    if not choice(form, "mark", ("", "undo")):
        raise HTTPException(400, "The form must say what to do with the lesson.")
    with open_store(pipeline) as store:
        row = _row(store, number)
        Teacher(store, pipeline).undo(row["user"], row["key"])
    return "/lessons?undone"


def listed(pipeline: Pipeline, store: Store, rows: Iterable[Row]) -> list[Listed]:
    def one(row: Row) -> Listed:
        entry = latest_entry(store, row["key"])
        now = _by_body(pipeline, store, row)
        if entry is None:
            return Listed(row, None, now)
        return Listed(row, entry["id"], now or _by_trace(pipeline, store, row, entry))

    return [*map(one, rows)]


def listed_on(pipeline: Pipeline, store: Store, entry: Row) -> list[Listed]:
    """Everyone's lessons on this entry's message, which is judged as it came that time."""

    def one(row: Row) -> Listed:
        now = _by_trace(pipeline, store, row, entry) or _by_body(pipeline, store, row)
        return Listed(row, entry["id"], now)

    return [*map(one, overview.lessons_on(store, [entry["key"]]))]


def _by_trace(pipeline: Pipeline, store: Store, row: Row, entry: Row) -> Verdict | None:
    trace = trace_of(store, entry["id"])
    if trace and trace.features == features_name(pipeline.model.features):
        return verdict_now(pipeline, store, entry, trace, row["owner"])
    return None


def _by_body(pipeline: Pipeline, store: Store, row: Row) -> Verdict | None:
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


def _row(store: Store, number: int) -> Row:
    if (row := overview.lesson(store, number)) is None:
        raise HTTPException(404, "There is no such lesson. It may have been undone or replaced.")
    return row
