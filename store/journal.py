"""The journal: one row for each verdict, with the envelope and the reasons but never the body.

A message that comes again has a row for each time, and all but the last are `superseded`.
"""

import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..mail.evidence import Evidence
from ..mail.values import Envelope, Fate, Heading, Verdict
from . import acquaintances, habits, incidents, nodes, outgoing, recalled
from .caught import CAUGHT_DAYS
from .correspondents import ADDRESS, MESSAGE_ID
from .database import Store, insertion
from .engine import Row
from .schema import key_of
from .serialise import as_json, envelope_json, evidence_from, valid_text

FORGOTTEN_DAYS = 30  # for which a lesson that a node hands in late cannot undo a forgetting

_DAY = 86400
_PRUNED_AT_ONCE = 2000  # rows, so that other writers never wait long
_UNREAD = Heading("")
# A message comes again after a deferral, or under one queue ID for more of its recipients.
# Only the latest of its key are looked at, so that a flood of one message costs no more.
_SUPERSEDE = (
    "UPDATE journal SET superseded = 1"
    " WHERE id IN (SELECT id FROM journal WHERE key = ? ORDER BY id DESC LIMIT 20)"
    " AND superseded = 0 AND time < ? AND (outcome = 'deferred' OR queue_id = ?)"
)


class Entry(NamedTuple):
    time: float
    entrance: str
    envelope: Envelope
    verdict: Verdict
    fate: Fate = Fate("answered")


def write_entries(store: Store, entries: Iterable[Entry], node: str = "") -> None:
    """All in one transaction."""
    if not (rows := [_row(entry) | {"node": node} for entry in entries]):
        return
    with store.writing(alone=False) as db:
        db.executemany(insertion("journal", rows[0]), ([*row.values()] for row in rows))
        db.executemany(_SUPERSEDE, ((r["key"], r["time"], r["queue_id"] or None) for r in rows))


def latest_entry(store: Store, key: str) -> Row | None:
    query = "SELECT * FROM journal WHERE key = ? ORDER BY id DESC LIMIT 1"
    return next(iter(store.rows(query, key)), None)


def likenesses_since(store: Store, since: float) -> Iterator[list[Row]]:
    """The entries that have one, the latest first, some at a time."""
    columns, top = "id, time, key, verdict, address, subject, message_id, likeness", 2**62
    query = f"SELECT {columns}, superseded FROM journal WHERE id < ? ORDER BY id DESC LIMIT 2000"
    while (page := store.rows(query, top)) and max(row["time"] for row in page) > since:
        top = page[-1]["id"]
        if rows := [r for r in page if r["likeness"] and r["time"] > since and not r["superseded"]]:
            yield rows


def evidence_of(store: Store, key: str) -> Evidence | None:
    """What DNS said when this message last arrived."""
    entry = latest_entry(store, key)
    return evidence_from(entry["evidence"]) if entry else None


def names_several_people(store: Store) -> bool:
    """Whether the latest mail was for more than one address."""
    latest = "SELECT recipients FROM journal ORDER BY id DESC LIMIT 1000"
    return len({recipients for (recipients,) in store.rows(latest)} - {"[]"}) > 1


def prune(store: Store, journal_days: int, now: float | None = None) -> bool:
    """Delete some of what is past its time, and say whether there was any."""
    deleted, now = 0, now or time.time()
    journal_days = max(journal_days, nodes.longest_journal(store))
    with store.writing(alone=False) as db:
        kept = dict.fromkeys(("journal", "copies", "aliases"), journal_days)
        kept |= {"caught": CAUGHT_DAYS, "recalled": recalled.KEPT_DAYS}
        kept["incidents"] = max(journal_days, incidents.FEWEST_DAYS)
        kept["acquaintances"] = journal_days and acquaintances.KEPT_DAYS
        for table, days in kept.items():
            key = ", ".join(key_of(table))
            oldest = f"SELECT {key} FROM {table} WHERE time < ? LIMIT {_PRUNED_AT_ONCE}"
            query = f"DELETE FROM {table} WHERE ({key}) IN ({oldest})"
            before = now - days * _DAY if days else time.time()  # no days: keep nothing
            deleted += db.execute(query, [before]).rowcount
        for table, days in (
            ("forgotten", FORGOTTEN_DAYS),
            ("nodes", nodes.KEPT_DAYS),
            ("outgoing", outgoing.KEPT_DAYS),
        ):
            db.execute(f"DELETE FROM {table} WHERE time < ?", [now - days * _DAY])
        habits.prune(db, now)
        for kind in (ADDRESS, MESSAGE_ID):
            query = "DELETE FROM correspondents WHERE time < ? AND kind = ?"
            db.execute(query, (now - kind.days * _DAY, kind.name))
    return deleted > 0


def _row(entry: Entry) -> dict[str, object]:
    verdict, envelope = entry.verdict, entry.envelope
    key, author, subject, message_id, address, likeness, _ = verdict.heading or _UNREAD
    try:
        said = envelope_json(envelope)
    except UnicodeEncodeError:
        envelope = Envelope._make(valid_text(v) if isinstance(v, str) else v for v in envelope)
        envelope = envelope._replace(recipients=tuple(map(valid_text, envelope.recipients)))
        said = envelope_json(envelope)
    try:
        evidence = as_json(verdict.evidence)
    except UnicodeEncodeError:
        evidence = None  # a lesson then takes it from the stored copy's header
    return {
        "time": entry.time,
        "key": key,
        "entrance": entry.entrance,
        "queue_id": envelope.queue_id,
        "client": envelope.client_address,
        "sender": envelope.sender,
        "recipients": as_json([recipient.lower() for recipient in envelope.recipients]),
        "author": valid_text(author),
        "subject": valid_text(subject),
        "verdict": verdict.outcome,
        "score": float(verdict.score),
        "threshold": float(verdict.threshold),
        "reasons": as_json(verdict.reasons),
        "envelope": said,
        "evidence": evidence,
        "outcome": entry.fate.outcome,
        "message_id": valid_text(message_id),
        "model": verdict.model,
        "next_queue_id": entry.fate.next_queue_id,
        "forced": verdict.action or "",
        "banned": verdict.banned,
        "address": address,
        "likeness": likeness,
    }
