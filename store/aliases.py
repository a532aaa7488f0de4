"""Which mailboxes each address has led to, for as long as the journal reaches back."""

import time
from collections.abc import Iterable

from .database import Store
from .engine import Engine, Row

MOST_READ = 20_000  # rows, since spam to a catch-all makes up addresses without end

_NOTE = (
    "INSERT INTO aliases (address, mailbox, since, time) VALUES (?1, ?2, ?3, ?3)"
    " ON CONFLICT (address, mailbox) DO UPDATE SET time = ?3"
)


def note(db: Engine, pairs: Iterable[tuple[str, str]]) -> None:
    """Each is an address, and a mailbox that mail to it has reached."""
    now = time.time()
    # In one order, so that two nodes cannot each hold a row that the other waits for.
    db.executemany(_NOTE, ((address, mailbox, now) for address, mailbox in sorted(pairs)))


def entries(store: Store) -> list[Row]:
    return store.rows(f"SELECT address, mailbox FROM aliases ORDER BY time DESC LIMIT {MOST_READ}")


def revision(store: Store) -> tuple[int, float]:
    """Changes whenever a pair is added or dropped."""
    count, last = store.rows("SELECT count(*), coalesce(max(since), 0) FROM aliases")[0]
    return count, last
