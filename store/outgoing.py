"""How much mail each user has sent, and how much of it was spam: a row for each minute."""

import time
from typing import Literal

import msgspec

from .database import Store

KEPT_DAYS = 1
HOUR = 3600
MOST_SHOWN = 10

Outcome = Literal["ham", "spam", "unscanned", "deferred"]


class Sender(msgspec.Struct):
    """One user's last day. Deferred mail is not among `messages`."""

    user: str
    messages: int
    spam: int
    deferred: int
    spam_last_hour: int


def count(store: Store, user: str, outcome: Outcome) -> None:
    deferred = outcome == "deferred"
    with store.writing(alone=False) as db:
        db.execute(
            "INSERT INTO outgoing VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (user, time) DO UPDATE"
            " SET messages = outgoing.messages + ?3, spam = outgoing.spam + ?4,"
            " deferred = outgoing.deferred + ?5",
            (user, time.time() // 60 * 60, not deferred, outcome == "spam", deferred),
        )


def deferred_lately(store: Store) -> list[str]:
    query = "SELECT DISTINCT user FROM outgoing WHERE deferred > 0 AND time > ?"
    return [user for (user,) in store.rows(query, time.time() - HOUR)]


def top_senders(store: Store) -> list[Sender]:
    """Those with the most spam first, then those with the most mail."""
    rows = store.rows(
        "SELECT user, sum(messages), sum(spam), sum(deferred),"
        " sum(CASE WHEN time > ? THEN spam ELSE 0 END) FROM outgoing WHERE time > ?"
        f" GROUP BY user ORDER BY 3 DESC, 2 DESC, 1 LIMIT {MOST_SHOWN}",
        time.time() - HOUR,
        time.time() - KEPT_DAYS * 24 * HOUR,
    )
    return [Sender(user, *map(int, counts)) for user, *counts in rows]
