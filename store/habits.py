"""What the limit on outgoing spam goes by: whom each login writes to, and what its mail weighed.

In `addressees`, `since` is the hour of the first message that was not plain spam, and `spammed`
is the time of the last spam. Someone is known once `since` is a day old, so that a thief cannot
make friends by writing twice. `submissions` has a row for each message, in however many pieces it
comes.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .database import Store, marks
from .engine import Engine
from .outgoing import HOUR

KEPT_DAYS = 365
DAY = 24 * HOUR

_AT_ONCE = 500  # addresses in one query


class Addressee(NamedTuple):
    known: bool = False
    written_to: bool = False  # in the last hour
    spammed: bool = False  # likewise


class Hour(NamedTuple):
    """The addresses that a user has written to in the last hour."""

    strangers: int
    spammed: int


def addressees(db: Engine, user: str, addresses: Sequence[str], now: float) -> Iterator[Addressee]:
    for start in range(0, len(addresses), _AT_ONCE):
        some = addresses[start : start + _AT_ONCE]
        query = "SELECT since, time, spammed FROM addressees WHERE user = ? AND address IN"
        rows = db.execute(f"{query} ({marks(some)})", (user, *some)).fetchall()
        for since, time, spammed in rows:
            known = since is not None and since < now - DAY
            yield Addressee(known, time > now - HOUR, spammed > now - HOUR)
        yield from [Addressee()] * (len(some) - len(rows))


def last_hour(db: Engine, user: str, now: float) -> Hour:
    query = (
        "SELECT count(CASE WHEN since IS NULL OR since >= ?2 THEN 1 END),"
        " count(CASE WHEN spammed > ?3 THEN 1 END) FROM addressees WHERE user = ?1 AND time > ?3"
    )
    return Hour(*db.execute(query, (user, now - DAY, now - HOUR)).fetchall()[0])


def habit(db: Engine, user: str, now: float) -> int:
    """The most strangers that the user wrote to in one hour, up to a day ago."""
    query = (
        "SELECT count(*) FROM addressees WHERE user = ? AND since < ?"
        " GROUP BY since ORDER BY 1 DESC LIMIT 1"
    )
    rows = db.execute(query, (user, now - DAY)).fetchall()
    return int(rows[0][0]) if rows else 0


def note_spam(db: Engine, user: str, addresses: Iterable[str], now: float) -> None:
    db.executemany(
        "INSERT INTO addressees VALUES (?1, ?2, ?3, NULL, ?3)"
        " ON CONFLICT (user, address) DO UPDATE SET time = ?3, spammed = ?3",
        ((user, address, now) for address in addresses),
    )


def befriend(db: Engine, user: str, addresses: Iterable[str], now: float) -> None:
    db.executemany(
        "INSERT INTO addressees VALUES (?1, ?2, ?3, ?4, 0) ON CONFLICT (user, address)"
        " DO UPDATE SET time = ?3, since = coalesce(addressees.since, ?4)",
        ((user, address, now, now // HOUR * HOUR) for address in addresses),
    )


def disown_last_day(db: Engine, user: str, now: float) -> None:
    """Those whom the user has only just written to will not become known by that mail."""
    query = "UPDATE addressees SET since = NULL WHERE user = ? AND since >= ?"
    db.execute(query, (user, now - DAY))


_WEIGHT = (
    "SELECT coalesce(sum(weight), 0), count(CASE WHEN id = ? THEN 1 END) FROM submissions"
    " WHERE user = ? AND time > ?"
)


def weighed(store: Store, user: str, message: str, now: float) -> tuple[float, bool]:
    """The weight of the user's last hour, and whether a piece of this message has passed in it."""
    weight, pieces = store.rows(_WEIGHT, message, user, now - HOUR)[0]
    return round(weight, 6), bool(pieces)


def texts(db: Engine, user: str, now: float) -> list[bytes]:
    """The likenesses of the doubtful texts that were weighed in the last hour."""
    query = "SELECT likeness FROM submissions WHERE user = ? AND time > ? AND likeness IS NOT NULL"
    return [likeness for (likeness,) in db.execute(query, (user, now - HOUR)).fetchall()]


def charge(
    db: Engine, user: str, message: str, weight: float, likeness: bytes | None, now: float
) -> None:
    """A message weighs as much as its weightiest piece."""
    db.execute(
        "INSERT INTO submissions VALUES (?1, ?2, ?3, ?4, ?5, 0) ON CONFLICT (user, id) DO UPDATE"
        " SET time = ?3, weight = ?4, likeness = coalesce(submissions.likeness, ?5)"
        " WHERE submissions.weight < ?4",
        (user, message, now, weight, likeness),
    )


def is_first_gone(db: Engine, user: str, message: str, now: float) -> bool:
    """Notes that a piece of the message has gone out, and says whether none had before."""
    query = (
        "INSERT INTO submissions VALUES (?, ?, ?, 0, NULL, 1) ON CONFLICT (user, id)"
        " DO UPDATE SET gone = 1 WHERE submissions.gone = 0"
    )
    return bool(db.execute(query, (user, message, now)).rowcount)


def prune(db: Engine, now: float) -> None:
    db.execute("DELETE FROM submissions WHERE time < ?", [now - DAY])
    db.execute(
        "DELETE FROM addressees WHERE time < ? OR (since IS NULL AND time < ?)",
        (now - KEPT_DAYS * DAY, now - DAY),
    )
