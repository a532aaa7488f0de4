"""What each user has chosen for themselves: their own lists, their digest and their language."""

import time
from typing import NamedTuple

from ..errors import MailsiftError
from .database import Store, upsert
from .engine import Row

FREQUENCIES = ("daily", "weekly", "never")  # of the digest
MOST_ENTRIES = 1000  # of one user


class FullError(MailsiftError):
    """The user's lists take no more."""


class Choices(NamedTuple):
    digest: str = ""  # daily, weekly or never; "" for the site's choice
    language: str = ""
    digested: float = 0.0  # the time of the latest message that a digest has told of
    digest_sent: float = 0.0


def choices_of(store: Store, user: str) -> Choices:
    rows = store.rows(f"SELECT {', '.join(Choices._fields)} FROM people WHERE user = ?", user)
    return Choices(*rows[0]) if rows else Choices()


def all_choices(store: Store) -> dict[str, Choices]:
    rows = store.rows(f"SELECT user, {', '.join(Choices._fields)} FROM people")
    return {user: Choices(*rest) for user, *rest in rows}


def choose(store: Store, user: str, **columns: object) -> None:
    with store.writing() as db:
        db.execute(upsert("people", ("user", *columns)), (user, *columns.values()))


def claim_digest(store: Store, user: str, before: Choices, up_to: float) -> bool:
    """False if another run has been first."""
    query = f"{upsert('people', ('user', 'digested', 'digest_sent'))} WHERE people.digested = ?"
    with store.writing(alone=False) as db:
        return db.execute(query, (user, up_to, time.time(), before.digested)).rowcount > 0


def claim_link(store: Store, user: str, pause: float) -> bool:
    """False if they were sent one in the last so many seconds."""
    query, now = (
        f"{upsert('people', ('user', 'link_sent'))} WHERE people.link_sent < ?",
        time.time(),
    )
    with store.writing(alone=False) as db:
        return db.execute(query, (user, now, now - pause)).rowcount > 0


def entries_of(store: Store, user: str) -> list[Row]:
    return store.rows("SELECT * FROM entries WHERE user = ? ORDER BY entry", user)


def all_entries(store: Store) -> list[Row]:
    return store.rows("SELECT user, list, entry FROM entries")


def entries_revision(store: Store) -> tuple[int, float]:
    count, last = store.rows("SELECT count(*), coalesce(max(time), 0) FROM entries")[0]
    return count, last


def users_with_entries(store: Store) -> list[Row]:
    return store.rows("SELECT user, count(*) FROM entries GROUP BY user ORDER BY user LIMIT 500")


def add_entry(store: Store, user: str, entry: str, name: str) -> None:
    """On the list of this name, and so off any other."""
    with store.writing() as db:
        others = "SELECT count(*) FROM entries WHERE user = ? AND entry != ?"
        if db.execute(others, (user, entry)).fetchall()[0][0] >= MOST_ENTRIES:
            raise FullError(f"{user} has {MOST_ENTRIES:,} entries, which is the most")
        db.execute(
            upsert("entries", ("user", "entry", "list", "time")), (user, entry, name, time.time())
        )


def remove_entry(store: Store, user: str, entry: str) -> None:
    with store.writing() as db:
        db.execute("DELETE FROM entries WHERE user = ? AND entry = ?", (user, entry))
