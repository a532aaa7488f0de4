"""What each node of a shared store last said of itself."""

import json
import time
from typing import Any, NamedTuple

from .database import Store

REPORT_SECONDS = 2.0
SILENT_SECONDS = 10.0
KEPT_DAYS = 7  # after its last word, for which a node is still listed


class Node(NamedTuple):
    name: str
    time: float
    status: dict[str, Any]  # as `mailsift status --json` prints it

    @property
    def silent(self) -> bool:
        return time.time() > self.time + SILENT_SECONDS


def report(store: Store, name: str, journal_days: int, status: str) -> None:
    with store.writing(alone=False) as db:
        db.execute(
            "INSERT INTO nodes VALUES (?1, ?2, ?3, ?4) ON CONFLICT (name)"
            " DO UPDATE SET time = ?2, journal_days = ?3, status = ?4",
            (name, time.time(), journal_days, status),
        )


def all_nodes(store: Store) -> list[Node]:
    rows = store.rows("SELECT name, time, status FROM nodes ORDER BY name")
    return [Node(name, when, json.loads(status)) for name, when, status in rows]


def longest_journal(store: Store) -> int:
    """The most days that any node wants, so that none prunes what another would keep."""
    return int(store.rows("SELECT coalesce(max(journal_days), 0) FROM nodes")[0][0])
