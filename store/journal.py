"""The journal: one row for each verdict, with the envelope and the reasons but never the body."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from ..mail.values import Envelope, Heading, Verdict
from .database import Store
from .kept import as_json, envelope_json

CAUGHT_DAYS = 30

_DAY = 86400
_PRUNED_AT_ONCE = 2000  # rows, so that other writers never wait long
_UNREAD = Heading("", "", "")
_INSERT = (
    "INSERT INTO journal (time, key, entrance, queue_id, client, sender, recipients, author,"
    " subject, verdict, score, threshold, reasons, envelope, evidence)"
    " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
)


class Entry(NamedTuple):
    time: float
    entrance: str
    envelope: Envelope
    verdict: Verdict


def write_entries(store: Store, entries: Iterable[Entry]) -> None:
    """All in one transaction."""
    with store.writing() as db:
        db.executemany(_INSERT, map(_row, entries))


def prune(store: Store, journal_days: int) -> bool:
    """Delete some of what is past its time, and say whether there was any."""
    deleted = 0
    with store.writing() as db:
        for table, days in (("journal", journal_days), ("caught", CAUGHT_DAYS)):
            deleted += db.execute(
                f"DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE time < ? LIMIT ?)",
                (time.time() - days * _DAY, _PRUNED_AT_ONCE),
            ).rowcount
    return deleted > 0


def _row(entry: Entry) -> tuple[object, ...]:
    verdict, envelope = entry.verdict, entry.envelope
    key, author, subject = verdict.heading or _UNREAD
    try:
        said = envelope_json(envelope)
    except UnicodeEncodeError:
        envelope = Envelope._make(_valid(v) if isinstance(v, str) else v for v in envelope)
        envelope = envelope._replace(recipients=tuple(map(_valid, envelope.recipients)))
        said = envelope_json(envelope)
    try:
        evidence = as_json(verdict.evidence)
    except UnicodeEncodeError:
        evidence = None  # a lesson then takes it from the stored copy's header
    return (
        entry.time,
        key,
        entry.entrance,
        envelope.queue_id,
        envelope.client_address,
        envelope.sender,
        as_json([recipient.lower() for recipient in envelope.recipients]),
        _valid(author),
        _valid(subject),
        verdict.outcome,
        float(verdict.score),
        float(verdict.threshold),
        as_json(verdict.reasons),
        said,
        evidence,
    )


def _valid(text: str) -> str:
    """SMTP clients send bytes that are not UTF-8, which neither JSON nor SQLite can hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()
