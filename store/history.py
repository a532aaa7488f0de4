"""The model's history: each one that was trained, refused or brought back."""

import time
from typing import NamedTuple

from .database import Store, insert

# A model that someone brought was refused. They were told, and retraining takes no notice of it.
TURNED_DOWN = "turned down"


class Entry(NamedTuple):
    """A row of the table `models`."""

    event: str  # trained, retrained, refused, rolled back, rebuilt, published or TURNED_DOWN
    ham: int
    spam: int
    note: str
    cost: float | None = None
    cost_before: float | None = None
    digest: str = ""  # of the model that went live
    basis: str = ""
    last_lesson: int = 0  # the newest that there was
    from_scratch: bool = False


def record(store: Store, entry: Entry) -> None:
    with store.writing() as db:
        insert(db, "models", {"time": time.time(), **entry._asdict()})


def entries(store: Store) -> list[Entry]:
    """Those that retraining goes by, the newest first."""
    query = f"SELECT {', '.join(Entry._fields)} FROM models WHERE event != ? ORDER BY id DESC"
    return [Entry(*row) for row in store.rows(query, TURNED_DOWN)]


def entry_in_force(store: Store, digest: str, ham: int, spam: int) -> int | None:
    """The id of the entry that last put this model in force, if one did.

    Older releases noted a digest that the model's file does not have, so then its mail must tell.
    """
    latest = "SELECT max(id) FROM models WHERE"
    alike = f"{latest} ham = ? AND spam = ? AND event NOT IN ('refused', ?)"
    query = f"SELECT coalesce(({latest} digest = ?), ({alike}))"
    number: int | None = store.rows(query, digest, ham, spam, TURNED_DOWN)[0][0]
    return number


def refusals_since(store: Store, since: float) -> list[tuple[float, str]]:
    query = "SELECT time, note FROM models WHERE event = 'refused' AND time > ?"
    return [*map(tuple, store.rows(query, since))]


def seconds_since_last(store: Store) -> float:
    query = "SELECT coalesce(max(time), 0) FROM models WHERE event != ?"
    return time.time() - float(store.rows(query, TURNED_DOWN)[0][0])


def training_revision(store: Store, last_lesson: int) -> list[object]:
    """Changes with the samples, and with the lessons up to this one."""
    (samples,) = store.rows("SELECT count(*), max(time) FROM samples")
    (lessons,) = store.rows("SELECT count(*), max(id) FROM lessons WHERE id <= ?", last_lesson)
    return [*samples, *lessons]
