"""What became of a message in the end: at its entrance, and then in its mailboxes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from .copies import OF_ENTRY
from .database import Store
from .engine import Row

MIXED = "mixed"  # an outcome or a verdict that differs from one mailbox to the next


def outcome_of(own: str, of_copies: Collection[str]) -> str:
    """A mailbox that failed counts only if none took the message."""
    taken = {"passed", "tagged"}.intersection(of_copies)
    return MIXED if len(taken) > 1 else min(taken or of_copies or [own])


def copies_by_entry(
    store: Store, columns: str, where: str, *values: object
) -> dict[int, list[Row]]:
    """These columns of the copies of the journal's entries that meet `where`."""
    found = defaultdict(list)
    query = f"SELECT DISTINCT journal.id, {columns} FROM journal JOIN copies ON {OF_ENTRY}"
    for row in store.rows(f"{query} WHERE {where}", *values):
        found[row[0]].append(row)
    return found


def as_delivered(entry: Row, copies: Sequence[Row], wanted: Collection[str] = ()) -> dict[str, Any]:
    """The entry with what its mailboxes got, or those among them that are `wanted`."""
    copies = [copy for copy in copies if copy["mailbox"] in wanted] or copies
    counts = Counter(copy["outcome"] for copy in copies)
    shown = dict(entry) | {"mailboxes": [copy["mailbox"] for copy in copies], "counts": counts}
    if not copies:
        return shown
    verdicts, scores = ({copy[name] for copy in copies} for name in ("verdict", "score"))
    return shown | {
        "outcome": outcome_of(entry["outcome"], counts),
        "verdict": MIXED if len(verdicts) > 1 else verdicts.pop(),
        "score": max(scores),
        "lowest": min(scores),
        "threshold": max(copies, key=lambda copy: copy["score"])["threshold"],
    }
