"""Lessons in the store: one for each user and message, the latest word standing.

One that was given on a journal entry has no body, and has a `likeness` in its place. It keeps the
lesson that it has `replaced`, if that came from another source.
"""

import contextlib
import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import msgspec

from ..config.settings import Features
from ..features.groups import FEATURE_VERSION
from ..mail.mime import Message
from ..mail.values import Example
from .database import Store, insert, upsert
from .engine import Engine, Row
from .serialise import DamagedError, envelope_from, evidence_from, unpack

log = logging.getLogger(__name__)

MOST_OF_A_USER = 2000  # at a twentieth more, the oldest beyond this are dropped

_ONE = "user = ? AND key = ?"


def features_name(features: Features) -> str:
    """Stored vectors serve only under the features that they were made with."""
    return f"{FEATURE_VERSION} {msgspec.json.encode(features).decode()}"


def revision(store: Store) -> tuple[int, int]:
    """Changes whenever a lesson is given, changed or forgotten."""
    count, last = store.rows("SELECT count(*), coalesce(max(id), 0) FROM lessons")[0]
    return count, last


def example_of(row: Row) -> Example:
    envelope, evidence = envelope_from(row["envelope"]), evidence_from(row["evidence"])
    mail, spam = unpack(row["mail"]), bool(row["spam"])
    return Example(f"lesson {row['id']}", mail, spam, envelope=envelope, evidence=evidence)


def lesson_numbered(store: Store, number: int) -> Row | None:
    """None if it has been forgotten."""
    return next(iter(store.rows("SELECT * FROM lessons WHERE id = ?", number)), None)


def replace_vector(db: Engine, number: int, features: Features, vector: bytes) -> None:
    query = "UPDATE lessons SET features = ?1, vector = ?2 WHERE id = ?3 AND features != ?1"
    db.execute(query, (features_name(features), vector, number))


def stored_lessons(store: Store, last: int) -> Iterator[tuple[str, str, Example]]:
    """Those with a body up to this id, oldest first: the user, the key and the mail."""
    for page in store.pages("lessons", 50, "id <= ? AND likeness IS NULL", last):
        for row in page:
            try:
                yield row["user"], row["key"], example_of(row)
            except DamagedError:
                log.warning("lesson %d is damaged, and is left out", row["id"])


def bodiless_lessons(store: Store, features: Features, last: int) -> list[Row]:
    """Those up to this id that have no body, but a vector of these features. Oldest first."""
    where = "id <= ? AND likeness IS NOT NULL AND features = ?"
    query = f"SELECT id, user, key, spam, address, vector FROM lessons WHERE {where} ORDER BY id"
    return store.rows(query, last, features_name(features))


def sparing_reports(store: Store) -> frozenset[str]:
    """The keys of the messages whose reports spare their senders."""
    return frozenset(
        key for (key,) in store.rows("SELECT key FROM lessons WHERE spares_sender = 1")
    )


def of_owner(store: Store, owner: str) -> list[Row]:
    """The latest first, under whichever name they were given. Without their mail."""
    own = "SELECT lesson FROM effects WHERE owner = ?1 UNION SELECT id FROM lessons WHERE user = ?1"
    columns = "id, time, user, key, spam, source, author, subject"
    return store.rows(f"SELECT {columns} FROM lessons WHERE id IN ({own}) ORDER BY id DESC", owner)


def rescuers_of(store: Store, key: str) -> set[str]:
    own = "SELECT id FROM lessons WHERE key = ?"
    query = f"SELECT user FROM lessons WHERE id IN ({own}) AND spam = 0"
    return {user for (user,) in store.rows(query, key)}


def arrival_of(row: Row) -> float:
    """When its message came, by the latest date in its header. 0 if there is none."""
    with contextlib.suppress(DamagedError, OverflowError, ValueError):
        fields = Message(unpack(row["mail"])).first
        if parsed := parsedate_tz(
            fields.get("received", "").rpartition(";")[2] or fields.get("date")
        ):
            return mktime_tz(parsed)
    return 0.0


def lessons_after(store: Store, last: int) -> int:
    return int(store.rows("SELECT count(*) FROM lessons WHERE id > ?", last)[0][0])


def save_lesson(db: Engine, columns: Mapping[str, object]) -> int:
    """Put this lesson in place of any that the user gave on the same message. Returns its id."""
    user, one = columns["user"], (columns["user"], columns["key"])
    db.execute(f"DELETE FROM lessons WHERE {_ONE}", one)
    insert(db, "lessons", columns)
    # Many go at a time, since each loss has every worker read that user's layer anew.
    (count,) = db.execute("SELECT count(*) FROM lessons WHERE user = ?", [user]).fetchone()
    if count > MOST_OF_A_USER * 21 // 20:
        db.execute(
            "DELETE FROM lessons WHERE id IN"
            " (SELECT id FROM lessons WHERE user = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
            (user, MOST_OF_A_USER),
        )
    return int(db.execute(f"SELECT id FROM lessons WHERE {_ONE}", one).fetchone()[0])


def set_aside(store: Store, users: Iterable[str], key: str, source: str) -> bytes | None:
    """For the column `replaced`: what one of these names has said by another source."""
    for user in users:
        for row in store.rows(f"SELECT * FROM lessons WHERE {_ONE}", user, key):
            if row["source"] == source:
                return bytes(row["replaced"]) if row["replaced"] else None
            return msgspec.msgpack.encode({n: v for n, v in dict(row).items() if n != "id"})
    return None


def replaced_by(row: Row) -> dict[str, Any] | None:
    """The columns of the lesson that this one keeps."""
    return msgspec.msgpack.decode(row["replaced"]) if row["replaced"] else None


def restore_replaced(store: Store, user: str, key: str) -> bool:
    """Says whether the lesson had replaced another, which now stands in its place again."""
    with store.writing() as db:
        for row in db.execute(f"SELECT * FROM lessons WHERE {_ONE}", (user, key)).fetchall():
            if earlier := replaced_by(row):
                db.execute(f"DELETE FROM lessons WHERE {_ONE}", (user, key))
                save_lesson(db, earlier)
                return True
    return False


def renew_lesson(store: Store, user: str, key: str) -> None:
    """It was given again, and so outranks an earlier word that a node has yet to hand in."""
    with store.writing() as db:
        db.execute(f"UPDATE lessons SET time = ? WHERE {_ONE}", (time.time(), user, key))


def forget_lesson(store: Store, user: str, key: str, among_nodes: bool) -> bool:
    """`among_nodes`, a note is kept, since the lesson may be in another store at the moment."""
    with store.writing() as db:
        if among_nodes:
            _note_forgetting(db, user, key, time.time())
        return db.execute(f"DELETE FROM lessons WHERE {_ONE}", (user, key)).rowcount > 0


def merge_lesson(db: Engine, columns: Mapping[str, object]) -> None:
    """Save a lesson from another store, unless a later word stands."""
    values = columns["user"], columns["key"], columns["time"]
    if not any(
        db.execute(f"SELECT 1 FROM {table} WHERE {_ONE} AND time >= ?", values).fetchall()
        for table in ("lessons", "forgotten")
    ):
        save_lesson(db, columns)


def merge_forgetting(db: Engine, user: str, key: str, time: float) -> None:
    _note_forgetting(db, user, key, time)
    db.execute(f"DELETE FROM lessons WHERE {_ONE} AND time <= ?", (user, key, time))


def _note_forgetting(db: Engine, user: str, key: str, when: float) -> None:
    query = f"{upsert('forgotten', ('user', 'key', 'time'))} WHERE excluded.time > forgotten.time"
    db.execute(query, (user, key, when))
