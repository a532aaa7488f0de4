"""What the admin should hear of: waves, recalls, mail bombs, deferred accounts, refused models."""

import time
from typing import Literal

import msgspec

from .database import Store, insertion
from .engine import Engine, Row

Kind = Literal["wave", "recall", "bomb", "account", "retraining"]
Task = Literal["recall", "undo"]

FEWEST_DAYS = 7  # for which they are kept, however short the journal is
_DAY = 86400


class Summary(msgspec.Struct):
    """An incident of the last day, as `status` tells of it."""

    id: int
    kind: str
    time: float
    name: str  # a subject, a mailbox, a login or a note
    messages: int
    moved: int


def open_incident(db: Engine, kind: Kind, name: str, **columns: object) -> int:
    row = {"time": time.time(), "kind": kind, "name": name, **columns}
    return int(
        db.execute(f"{insertion('incidents', row)} RETURNING id", [*row.values()]).fetchall()[0][0]
    )


def note_once(store: Store, kind: Kind, name: str, since: float) -> None:
    """Opens one, unless there is one of this kind and name since that time."""
    query = "SELECT 1 FROM incidents WHERE kind = ? AND name = ? AND time >= ?"
    if not store.rows(query, kind, name, since):
        with store.writing() as db:
            if not db.execute(query, (kind, name, since)).fetchall():
                open_incident(db, kind, name)


def change(store: Store, number: int, **columns: object) -> None:
    with store.writing() as db:
        changes = ", ".join(f"{name} = ?" for name in columns)
        db.execute(f"UPDATE incidents SET {changes} WHERE id = ?", [*columns.values(), number])


def numbered(store: Store, number: int) -> Row | None:
    return next(iter(store.rows("SELECT * FROM incidents WHERE id = ?", min(number, 2**62))), None)


def ask_for(store: Store, number: int, task: Task) -> None:
    change(store, number, task=task, due=time.time(), node=None)


def claim_task(store: Store, node: str, seconds: float) -> Row | None:
    """One that is due, or that this node left unfinished. No other takes it for so many seconds."""
    now = time.time()
    query = (
        "SELECT * FROM incidents WHERE task != '' AND (due <= ? OR node = ?) ORDER BY due LIMIT 1"
    )
    if not store.rows(query, now, node):
        return None
    with store.writing() as db:
        for row in db.execute(query, (now, node)).fetchall():
            claim = "UPDATE incidents SET due = ?, node = ? WHERE id = ?"
            db.execute(claim, (now + seconds, node, row["id"]))
            found: Row = row
            return found
    return None


def end_task(store: Store, claimed: Row, again: float | None, fault: str = "") -> None:
    """It is done `again` after so many seconds. A task that was asked for meanwhile stands."""
    task, due = ("", 0.0) if again is None else (claimed["task"], time.time() + again)
    with store.writing() as db:
        db.execute(
            "UPDATE incidents SET task = ?, due = ?, fault = ?, node = NULL"
            " WHERE id = ? AND node IS NOT NULL",
            (task, due, fault, claimed["id"]),
        )


def of_last_day(store: Store) -> list[Summary]:
    moved = "SELECT count(*) FROM recalled WHERE incident = incidents.id AND state = 'moved'"
    columns = f"id, kind, time, name, messages, ({moved})"
    query = f"SELECT {columns} FROM incidents WHERE time > ? ORDER BY id"
    return [Summary(*row) for row in store.rows(query, time.time() - _DAY)]


def claim_alerts(store: Store) -> list[Row]:
    """Those that nobody has been told of. A wave waits for its recall's first try."""
    waiting = "alerted = 0 AND kind != 'recall' AND (task = '' OR tries > 0 OR time < ?)"
    query, now = f"SELECT * FROM incidents WHERE {waiting} AND time > ? ORDER BY id", time.time()
    if not store.rows(query, now - 60, now - _DAY):
        return []
    with store.writing() as db:
        rows: list[Row] = db.execute(query, (now - 60, now - _DAY)).fetchall()
        db.executemany("UPDATE incidents SET alerted = 1 WHERE id = ?", ([r["id"]] for r in rows))
    return rows


def reports_of(store: Store, number: int) -> list[Row]:
    columns = "id, time, user, source, author, subject, address"
    return store.rows(f"SELECT {columns} FROM lessons WHERE wave = ? ORDER BY id", number)
