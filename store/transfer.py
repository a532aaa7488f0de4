"""Rows from one store into another: a machine's own into the shared one, or a node's outbox.

They are merged with what is there. Of two words by one user on one message the later stands, and
doing it twice changes nothing, so work that was cut short can simply be done again.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from ..mail.values import Reason
from ..model.citing import cited_in
from .database import Store, insert, insertion, marks, upsert
from .engine import Engine, Row
from .lessons import merge_forgetting, merge_lesson
from .schema import key_of
from .serialise import as_json

Columns = dict[str, Any]

DEPOSITED = ("forgotten", "lessons", "correspondents", "caught")  # all that an outbox gets
JOURNAL = ("journal", "copies", "aliases", "acquaintances", "addressees")
CHOSEN = ("people", "entries")
IMAP = ("imap_folders", "imap_messages")

_PAGES = {"caught": 1, "lessons": 50, "samples": 50}  # rows at a time, of those that hold mail
_PAGE = 500
# Where ids differ from store to store, these say that two rows are the same.
_SAME = {
    "journal": ("time", "key", "recipients"),
    "caught": ("key", "sender", "recipients", "subject"),
}


def copy_table(source: Store, target: Store, table: str, node: str = "") -> int:
    """Returns how many rows the source has. Journal entries without a node get this one."""
    count = 0
    for page in _pages(source, table):
        _merge(target, table, page, node)
        count += len(page)
    return count


def copy_training(source: Store, target: Store) -> None:
    """The samples and the model's history, in place of the target's. Copy the lessons first."""
    with target.writing() as db:
        for table in ("samples", "filed", "models"):
            db.execute(f"DELETE FROM {table}")
        for page in _pages(source, "samples"):
            for row in page:
                insert(db, "samples", dict(row))
        for row in source.rows("SELECT * FROM models ORDER BY id"):
            last = _renumbered(source, db, row["last_lesson"])
            insert(db, "models", _without_id(row) | {"last_lesson": last})


def waiting_in(outbox: Store) -> int:
    return sum(outbox.rows(f"SELECT count(*) FROM {table}")[0][0] for table in DEPOSITED)


def hand_in(outbox: Store, target: Store) -> bool:
    """Move some of what is waiting, and say whether there was any."""
    for table in DEPOSITED:
        if page := next(_pages(outbox, table), None):
            _merge(target, table, page)
            # By its time too, or a word that was given again meanwhile would go unheard.
            names = (*key_of(table), "time")
            query = f"DELETE FROM {table} WHERE ({', '.join(names)}) = ({marks(names)})"
            with outbox.writing() as db:
                db.executemany(query, ([row[name] for name in names] for row in page))
            return True
    return False


def _pages(store: Store, table: str) -> Iterator[list[Row]]:
    return store.pages(table, _PAGES.get(table, _PAGE))


def _without_id(row: Row) -> Columns:
    return {name: value for name, value in dict(row).items() if name != "id"}


def _without_lessons(reasons: str) -> str | None:
    """Lessons get new ids in the target, where the old ones would name other lessons."""
    if "(lesson" not in reasons:
        return reasons
    stored = msgspec.json.decode(reasons, type=list[Reason])
    return as_json([Reason(each.name, each.points, cited_in(each)[0]) for each in stored])


def _merge(target: Store, table: str, page: list[Row], node: str = "") -> None:
    rows = [_without_id(row) for row in page]
    if table in ("journal", "copies"):
        rows = [row | {"reasons": _without_lessons(row["reasons"])} for row in rows]
    with target.writing(alone=table != "journal") as db:
        if table in _SAME:
            if table == "journal":
                rows = [row | {"node": row["node"] or node} for row in rows]
            query = insertion(table, rows[0])
            db.executemany(query, [[*row.values()] for row in _missing(db, table, rows)])
        elif table == "lessons":
            for row in rows:
                merge_lesson(db, row | {"wave": None})
        elif table == "forgotten":
            for row in rows:
                merge_forgetting(db, **row)
        else:
            later = f"excluded.time > {table}.time" if "time" in rows[0] else "FALSE"
            query = f"{upsert(table, rows[0])} WHERE {later}"
            db.executemany(query, [[*row.values()] for row in rows])


def _missing(db: Engine, table: str, rows: list[Columns]) -> list[Columns]:
    same = _SAME[table]
    query = f"SELECT {', '.join(same)} FROM {table} WHERE {same[0]} IN ({marks(rows)})"
    there = {_plain(row, same) for row in db.execute(query, [r[same[0]] for r in rows]).fetchall()}
    return [row for row in rows if _plain(row, same) not in there]


def _plain(row: Any, names: tuple[str, ...]) -> tuple[str, ...]:
    """These columns as either database would give them back."""
    return tuple(str(row[name]).replace("\0", "\ufffd") for name in names)


def _renumbered(source: Store, db: Engine, lesson: int) -> int:
    """The target's id for the newest lesson up to this one of the source."""
    newest = "SELECT user, key FROM lessons WHERE id <= ? ORDER BY id DESC LIMIT 1"
    for row in source.rows(newest, lesson):
        for (number,) in db.execute(
            "SELECT id FROM lessons WHERE user = ? AND key = ?", [*row]
        ).fetchall():
            return int(number)
    return 0
