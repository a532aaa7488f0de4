"""One journal entry in full: its row and its trace.

A trace goes with its entry, and only the latest are kept, since each takes some kilobytes.
"""

import json
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np

from ..mail.values import Trace
from ..model.packing import packed
from .copies import OF_ENTRY, mailbox_in
from .database import Store, marks
from .engine import Row
from .journal import Entry
from .outcomes import copies_by_entry

KEPT = 20_000

_AT_ONCE = 200  # traces in memory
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
    return _decoded(rows[0]["trace"]) if rows else None


def _decoded(data: bytes) -> Trace | None:
    try:
        return msgspec.msgpack.decode(data, type=Trace)
    except msgspec.DecodeError:  # damaged: the entry does without, as an old one does
        return None


def latest_traced(store: Store, most: int) -> list[tuple[int, int]]:
    """The id and the number of copies of entries that were meant for someone, the latest first."""
    query = (
        f"SELECT id, (SELECT count(*) FROM copies WHERE {OF_ENTRY}) FROM journal"
        " WHERE id IN (SELECT entry FROM traces ORDER BY entry DESC LIMIT ?)"
        " AND superseded = 0 AND outcome != 'caught' ORDER BY id DESC"
    )
    return [*map(tuple, store.rows(query, most))]


def traced_entries(store: Store, numbers: Sequence[int]) -> Iterator[tuple[Row, Trace, list[Row]]]:
    """Those of these entries that still have a trace, each with it and with its copies."""
    columns = "journal.id, score, subject, recipients, trace"
    query = f"SELECT {columns} FROM journal JOIN traces ON entry = journal.id"
    for start in range(0, len(numbers), _AT_ONCE):
        among = f"journal.id IN ({marks(some := numbers[start : start + _AT_ONCE])})"
        copies = copies_by_entry(store, "mailbox, ways", among, *some)
        for entry in store.rows(f"{query} WHERE {among}", *some):
            if trace := _decoded(entry["trace"]):
                yield entry, trace, copies.get(entry["id"], [])


def trace_for(store: Store, entry: Row) -> Trace | None:
    """Its own, or else as much as the entry tells: enough to mark its sender and its text."""
    if (trace := trace_of(store, entry["id"])) or not entry["likeness"]:
        return trace
    if any(name == "GTUBE" for name, _, _ in json.loads(entry["reasons"])):
        return None
    users = tuple(dict.fromkeys(map(mailbox_in, json.loads(entry["recipients"]))))
    no_features = packed(np.zeros(0, np.uint32))
    return Trace("", no_features, bytes(entry["likeness"]), entry["address"], users, {}, None)
