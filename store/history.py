"""The model's history: each one that was trained, refused or brought back."""

import time
from typing import NamedTuple

from .database import Store, insert


class Entry(NamedTuple):
    """A row of the table `models`."""

    event: str  # trained, retrained, refused, rolled back, rebuilt or published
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
    """Newest first."""
    rows = store.rows(f"SELECT {', '.join(Entry._fields)} FROM models ORDER BY id DESC")
    return [Entry(*row) for row in rows]


def refusals_since(store: Store, since: float) -> list[tuple[float, str]]:
    query = "SELECT time, note FROM models WHERE event = 'refused' AND time > ?"
    return [*map(tuple, store.rows(query, since))]


def seconds_since_last(store: Store) -> float:
    return time.time() - float(store.rows("SELECT coalesce(max(time), 0) FROM models")[0][0])


def training_revision(store: Store, last_lesson: int) -> list[object]:
    """Changes with the samples, and with the lessons up to this one."""
    (samples,) = store.rows("SELECT count(*), max(time) FROM samples")
    (lessons,) = store.rows("SELECT count(*), max(id) FROM lessons WHERE id <= ?", last_lesson)
    return [*samples, *lessons]
