"""The copies that a recall has found, and what became of each.

A copy is `due` before it is moved and `moved` after, and likewise `returning` and `returned`. So
work that a crash has cut short can be done again. One that stays is `read`, `filed` or `wanted`.
"""

import time
from collections.abc import Iterable

from ..mail.addresses import login_of
from .database import Store, upsert
from .engine import Row

KEPT_DAYS = 365  # since a message may lie in Junk that long, and must not pass for a label

_COLUMNS = ("user", "guid", "incident", "time", "mailbox", "key", "state")
OURS = "state IN ('due', 'moved', 'returning')"


def note(store: Store, incident: int, copies: Iterable[tuple[str, str, str, str, str]]) -> None:
    """Each is a login, a GUID, a mailbox, a key and a state. What we have moved stays so."""
    query, now = (
        f"{upsert('recalled', _COLUMNS)} WHERE recalled.state NOT IN ('moved', 'returning')",
        time.time(),
    )
    with store.writing() as db:
        db.executemany(query, ((user, guid, incident, now, *rest) for user, guid, *rest in copies))


def set_state(store: Store, copies: Iterable[tuple[str, str]], state: str) -> None:
    with store.writing() as db:
        query = "UPDATE recalled SET state = ? WHERE user = ? AND guid = ?"
        db.executemany(query, ((state, *copy) for copy in copies))


def of_incident(store: Store, incident: int) -> list[Row]:
    return store.rows("SELECT * FROM recalled WHERE incident = ? ORDER BY user, guid", incident)


def in_our_hands(store: Store) -> list[Row]:
    """Those that we have moved to Junk, or may have."""
    return store.rows(f"SELECT * FROM recalled WHERE {OURS}")


def not_labels(store: Store) -> set[tuple[str, str]]:
    """The key and the login of each message that lies in Junk by our doing."""
    return {(row["key"], login_of(row["user"])) for row in in_our_hands(store)}
