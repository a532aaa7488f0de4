"""One journal entry in full: its row, its trace, and the lessons on its message.

A trace goes with its entry, and only the latest are kept, since each takes some kilobytes.
"""

import json
from collections.abc import Iterable

import msgspec
import numpy as np

from ..mail.values import Trace
from ..model.packing import packed
from .copies import mailbox_in
from .database import Store
from .engine import Row
from .journal import Entry

KEPT = 20_000

_INSERT = (
    "INSERT INTO traces (entry, trace) SELECT id, ? FROM journal WHERE key = ? AND time = ?"
    " ON CONFLICT DO NOTHING"
)


def write_traces(store: Store, entries: Iterable[Entry]) -> None:
    """Of entries that are in the journal already."""
    rows = [
        (msgspec.msgpack.encode(verdict.trace), verdict.heading.key, entry.time)
        for entry in entries
        if (verdict := entry.verdict).trace and verdict.heading
    ]
    if rows:
        with store.writing(alone=False) as db:
            db.executemany(_INSERT, rows)
            db.execute(f"DELETE FROM traces WHERE id <= (SELECT max(id) FROM traces) - {KEPT}")


def entry_numbered(store: Store, number: int) -> Row | None:
    return next(iter(store.rows("SELECT * FROM journal WHERE id = ?", number)), None)


def trace_of(store: Store, number: int) -> Trace | None:
    rows = store.rows("SELECT trace FROM traces WHERE entry = ?", number)
    try:
        return msgspec.msgpack.decode(rows[0]["trace"], type=Trace) if rows else None
    except msgspec.DecodeError:  # damaged: the entry does without, as an old one does
        return None


def trace_for(store: Store, entry: Row) -> Trace | None:
    """Its own, or else as much as the entry tells: enough to mark its sender and its text."""
    if (trace := trace_of(store, entry["id"])) or not entry["likeness"]:
        return trace
    if any(name == "GTUBE" for name, _, _ in json.loads(entry["reasons"])):
        return None
    users = tuple(dict.fromkeys(map(mailbox_in, json.loads(entry["recipients"]))))
    no_features = packed(np.zeros(0, np.uint32))
    return Trace("", no_features, bytes(entry["likeness"]), entry["address"], users, {}, None)


def lessons_on(store: Store, key: str) -> list[Row]:
    """Everyone's, the latest first."""
    columns = "id, time, user, spam, source, score_before, score_after, caveat"
    own = "SELECT id FROM lessons WHERE key = ?"  # which reads an index, and not the rows with mail
    return store.rows(f"SELECT {columns} FROM lessons WHERE id IN ({own}) ORDER BY id DESC", key)
