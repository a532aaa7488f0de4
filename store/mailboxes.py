"""The journal from a mailbox's side: what was sent to it, and what it got."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from .copies import OF_ENTRY, mailbox_in
from .database import Store
from .engine import Row

Received = dict[str, Any]  # an entry, with its `mailbox` and with that one's own outcome

_OF_MESSAGE = (
    "id", "key", "queue_id", "next_queue_id", "message_id", "client", "sender", "recipients",
    "author", "address", "subject", "envelope",
)  # fmt: skip
_OF_COPY = ("time", "outcome", "verdict", "score", "threshold", "forced", "banned", "reasons")
_MESSAGE = ", ".join(f"journal.{name}" for name in _OF_MESSAGE)
_ENTRIES = f"SELECT {_MESSAGE}, {', '.join(_OF_COPY)} FROM journal WHERE superseded = 0"
_COPIES = (
    f"SELECT {_MESSAGE}, {', '.join(f'copies.{name}' for name in _OF_COPY)}, copies.mailbox"
    f" FROM copies JOIN journal ON {OF_ENTRY} AND superseded = 0"
)
_NO_COPIES = f"NOT EXISTS (SELECT 1 FROM copies WHERE {OF_ENTRY})"
_MOVED = "SELECT key, mailbox, time FROM recalled WHERE state = 'moved'"


def _recipients(row: Row) -> set[str]:
    return {*map(mailbox_in, msgspec.json.decode(row["recipients"]))}


def mail_of(store: Store, user: str, since: float) -> list[Received]:
    """The latest first. It has what was sent to their address, or reached them through an alias."""
    found = [
        *map(dict, store.rows(f"{_COPIES} WHERE mailbox = ? AND copies.time > ?", user, since))
    ]
    clue = max(re.findall(r"[a-z0-9]*", user.partition("@")[0]), key=len)
    query = f"{_ENTRIES} AND time > ? AND recipients LIKE ? AND {_NO_COPIES}"
    rows = store.rows(query, since, f"%{clue}%")
    found += [dict(row) | {"mailbox": user} for row in rows if user in _recipients(row)]
    moved = {row["key"] for row in store.rows(f"{_MOVED} AND mailbox = ?", user)}
    found = [each | {"outcome": "recalled"} if each["key"] in moved else each for each in found]
    return sorted(found, key=lambda each: -each["time"])


def has_copies(store: Store, user: str) -> bool:
    return bool(store.rows("SELECT 1 FROM copies WHERE mailbox = ? LIMIT 1", user))


def clients_for(store: Store, domain: str | None) -> list[str | None]:
    """Some of the clients that have handed in mail for this domain, or with None for any."""
    query = "SELECT DISTINCT client FROM journal WHERE recipients LIKE ? LIMIT 1000"
    return [client for (client,) in store.rows(query, f'%@{domain}"%' if domain else "%")]


def junked(store: Store, since: float, by_stage: bool) -> dict[str, list[Received]]:
    """By mailbox, what has gone to Junk after its last digest, and after that time.

    `by_stage`, the milter's own recipients are left out, since they may be aliases.
    """
    found = defaultdict(list)
    for each in _junked(store, since, by_stage):
        found[each["mailbox"]].append(each)
    return found


def _junked(store: Store, since: float, by_stage: bool) -> Iterator[Received]:
    new = "copies.time > ?1 AND copies.time > coalesce(digested, 0) AND copies.outcome = 'tagged'"
    query = f"{_COPIES} LEFT JOIN people ON people.user = mailbox WHERE {new}"
    yield from map(dict, store.rows(query, since))
    digested = dict(map(tuple, store.rows("SELECT user, digested FROM people")))
    tagged = "(outcome = 'tagged' OR (outcome = 'answered' AND verdict = 'spam'))"
    query = f"{_ENTRIES} AND time > ? AND {tagged} AND entrance != ?"
    for row in store.rows(query, since, "milter" if by_stage else ""):
        for user in _recipients(row):
            if row["time"] > digested.get(user, 0):
                yield dict(row) | {"mailbox": user}
    for key, user, when in store.rows(f"{_MOVED} AND time > ?", since):
        if when > digested.get(user, 0):
            for row in store.rows(f"{_ENTRIES} AND key = ? ORDER BY id DESC LIMIT 1", key):
                yield dict(row) | {"mailbox": user, "outcome": "recalled", "time": when}


def everyones_mail(store: Store, since: float) -> Iterator[Received]:
    """Each message once for each mailbox or recipient, the latest first."""
    top = 2**62
    while page := store.rows(
        f"{_ENTRIES} AND id < ? AND time > ? ORDER BY id DESC LIMIT 1000", top, since
    ):
        copies, top = defaultdict(list), page[-1]["id"]
        for copy in store.rows(f"{_COPIES} WHERE id BETWEEN ? AND ?", top, page[0]["id"]):
            copies[copy["id"]].append(dict(copy))
        for row in page:
            recipients = sorted(_recipients(row)) or [""]
            yield from copies[row["id"]] or (dict(row) | {"mailbox": to} for to in recipients)
