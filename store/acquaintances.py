"""The domains that have written to each mailbox, and the mail bombs that show among the new ones.

A bomb is a burst of sign-up mail from domains that the mailbox does not know, far beyond what is
usual for it. Once we know what is usual, a greater burst of any machine's mail is one too.
"""

import statistics
import time
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ..mail.signups import sent_at
from ..mail.values import Arrival, Verdict
from .copies import mailbox_in
from .database import Store
from .engine import Engine, Row
from .incidents import open_incident
from .serialise import valid_text

KEPT_DAYS = 365

WINDOW = 20 * 60  # seconds, by the messages' own dates
LEAST = {"sign-up": 20, "machine": 50}  # new domains in a window
_OF_A_DAY = 0.5  # and this share of a usual day's
_OF_THE_NEW = 0.4  # and of all in the window. In public good mail, sign-ups are under a quarter.
_KNOWN_DAYS, _USUAL_DAYS = 2, 14
_GOING_ON = 5  # new domains in a window, with which a bomb is not over
_LASTS = 30 * 60  # seconds after that
_DAY = 86400

# A sign-up alone makes no acquaintance, since the same sites serve for the next bomb.
_MEET = (
    "INSERT INTO acquaintances (mailbox, domain, time, sent, origin, known)"
    " VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (mailbox, domain) DO UPDATE"
    " SET time = ?3, sent = ?4, origin = ?5, known = ?6 WHERE acquaintances.known = 0"
)
_RENEW = (
    "UPDATE acquaintances SET time = ?1 WHERE mailbox = ?2 AND domain = ?3 AND time < ?1 - 86400"
)


class Meeting(NamedTuple):
    """A message that was let through, or was junked only for a bomb."""

    mailbox: str
    arrival: Arrival
    junked: bool


def meetings(recipients: Iterable[str], verdict: Verdict) -> list[Meeting]:
    arrival = verdict.heading.arrival if verdict.heading else None
    if arrival is None or (verdict.spam and verdict.reasons[0].name != "MAIL_BOMB"):
        return []
    return [Meeting(mailbox_in(each), arrival, verdict.spam) for each in recipients]


def meet(store: Store, meetings: Iterable[Meeting]) -> None:
    """Notes them, and opens or prolongs a bomb where they show one."""
    now, latest = time.time(), {}
    with store.writing() as db:
        for mailbox, arrival, junked in meetings:
            domain, origin = valid_text(arrival.domain), arrival.origin
            sent, known = sent_at(arrival, now), origin != "sign-up" and not junked
            if not db.execute(_MEET, (mailbox, domain, now, sent, origin, known)).rowcount:
                db.execute(_RENEW, (now, mailbox, domain))
            elif origin in LEAST:
                latest[mailbox, origin] = sent
            if junked:
                db.execute(
                    f"UPDATE incidents SET messages = messages + 1 WHERE {_UNDER_WAY} AND name = ?",
                    (now, mailbox),
                )
        for (mailbox, origin), sent in latest.items():
            _watch(db, mailbox, origin, sent, now)


_UNDER_WAY = "kind = 'bomb' AND until > ?"


def _watch(db: Engine, mailbox: str, origin: str, sent: float, now: float) -> None:
    query = "SELECT origin, count(*) FROM acquaintances WHERE mailbox = ? AND sent > ? AND sent < ?"
    rows = db.execute(
        f"{query} GROUP BY origin", (mailbox, sent - WINDOW, sent + WINDOW)
    ).fetchall()
    burst = Counter(dict(map(tuple, rows)))
    if burst[origin] < _GOING_ON:
        return
    under_way = f"UPDATE incidents SET until = ? WHERE {_UNDER_WAY} AND name = ?"
    if db.execute(under_way, ((now + _LASTS) // 60 * 60, now, mailbox)).rowcount:
        return
    if burst[origin] >= LEAST[origin] and burst[origin] > _OF_THE_NEW * burst.total():
        days = _daily(db, mailbox, origin, sent - WINDOW)
        usual = statistics.median(days or [0])
        if burst[origin] > _OF_A_DAY * usual and (origin == "sign-up" or len(days) >= _KNOWN_DAYS):
            open_incident(db, "bomb", mailbox, until=now + _LASTS)


def _daily(db: Engine, mailbox: str, origin: str, before: float) -> list[int]:
    """Its new domains of this origin, on each whole day that we have known the mailbox of late."""
    first = "SELECT min(time) FROM acquaintances WHERE mailbox = ?"
    days = min(_USUAL_DAYS, int((before - db.execute(first, [mailbox]).fetchall()[0][0]) // _DAY))
    query = "SELECT sent FROM acquaintances WHERE mailbox = ? AND origin = ? AND sent > ?"
    rows = db.execute(query, (mailbox, origin, before - days * _DAY)).fetchall()
    counts = Counter((before - sent) // _DAY for (sent,) in rows)
    return [counts[day] for day in range(days)]


def bombs(store: Store) -> list[tuple[int, str]]:
    """The number and the mailbox of each that is under way."""
    query = f"SELECT id, name FROM incidents WHERE {_UNDER_WAY} ORDER BY id"
    return [*map(tuple, store.rows(query, time.time()))]


def has_any(store: Store, mailboxes: Iterable[str]) -> bool:
    """Whether mail has come in for one of them."""
    query = "SELECT 1 FROM acquaintances WHERE mailbox = ? LIMIT 1"
    return any(store.rows(query, mailbox) for mailbox in mailboxes)


def known_to(store: Store, mailbox: str) -> list[Row]:
    """The domains that it has had ordinary mail from, and the senders of its good samples."""
    return store.rows(
        "SELECT domain FROM acquaintances WHERE mailbox = ?1 AND known = 1 UNION"
        " SELECT address FROM samples WHERE spam = 0 AND owner IN (?2, '')",
        mailbox,
        mailbox.partition("@")[0],
    )
