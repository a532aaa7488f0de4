"""What each mailbox got of a message, as the delivery stage saw it. The journal has the message.

The two rows come from different workers in either order, so they meet by key and queue id.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from ..mail.addresses import mailbox_of
from ..mail.values import LONGEST_USER, Copy, Fate, Reason
from . import aliases
from .database import Store, upsert
from .engine import Row
from .serialise import as_json, valid_text

OF_ENTRY = "copies.key = journal.key AND copies.queue_id = journal.queue_id"

_COLUMNS = "key queue_id mailbox time ways outcome verdict score threshold forced banned reasons"


class Delivery(NamedTuple):
    time: float
    queue_id: str
    copy: Copy
    fate: Fate


def mailbox_in(address: str) -> str:
    """As a column `mailbox` has it."""
    return valid_text(mailbox_of(address)[:LONGEST_USER])


@lru_cache(1)
def _ways_json(ways: tuple[tuple[str, ...], ...]) -> str | None:
    return as_json([[valid_text(alias) for alias in way] for way in ways])


def write_copies(store: Store, deliveries: Iterable[Delivery]) -> None:
    """A later try takes the place of an earlier one."""
    rows, shown, last = [], set(), None
    for when, queue_id, (address, ways, sent_to, verdict), fate in deliveries:
        if verdict is not last:
            # The model's reasons have crossed the queue without their words, and are the entry's.
            own = as_json([reason for reason in verdict.reasons if reason.text])
            scores = float(verdict.score), float(verdict.threshold)
            judged, last = (
                (verdict.outcome, *scores, verdict.action or "", verdict.banned, own),
                verdict,
            )
        key, mailbox = verdict.heading.key if verdict.heading else "", mailbox_in(address)
        rows.append((key, queue_id, mailbox, when, _ways_json(ways), fate.outcome, *judged))
        if len(sent_to) == 1:
            shown.add((mailbox_in(sent_to[0]), mailbox))
    if rows:
        with store.writing(alone=False) as db:
            db.executemany(upsert("copies", _COLUMNS.split()), rows)
            aliases.note(db, shown)


def copies_of(store: Store, entry: Row) -> list[Row]:
    query = "SELECT * FROM copies WHERE key = ? AND queue_id = ? ORDER BY mailbox"
    return store.rows(query, entry["key"], entry["queue_id"] or "")


def latest_copy(store: Store, key: str, mailbox: str) -> Row | None:
    query = "SELECT * FROM copies WHERE key = ? AND mailbox = ? ORDER BY time DESC LIMIT 1"
    return next(iter(store.rows(query, key, valid_text(mailbox))), None)


def ways_of(copy: Row) -> Sequence[tuple[str, ...]]:
    """The aliases that it came through. Of several ways, we could not tell which it took."""
    return msgspec.json.decode(copy["ways"], type=list[tuple[str, ...]])


def reasons_of(copy: Row) -> list[Reason]:
    """Those that the mailbox's policy added to the model's."""
    return msgspec.json.decode(copy["reasons"], type=list[Reason])
