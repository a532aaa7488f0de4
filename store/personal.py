"""All that the store holds of one person, to hand over or to erase.

A row is theirs if it names their address, in any letter case and with any +tag, as its user,
sender, author or a recipient, or in any header field but the subject of the mail that it keeps.
A bare login finds only the rows that have it as their user or owner. A message that reached their
mailbox through an alias is exported with their own outcome, and only their copy of it is erased.
"""

import base64
import contextlib
import logging
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from ..mail.addresses import Person
from ..mail.route import as_queued
from .copies import copies_of
from .database import Store, StoreError
from .engine import Row
from .lessons import replaced_by
from .outcomes import outcome_of
from .schema import key_of
from .serialise import DamagedError, salvage, unpack
from .traces import trace_of

log = logging.getLogger(__name__)

# For each table, the columns that name people.
_TABLES = {
    "journal": ("sender", "recipients", "author"),
    "copies": ("mailbox",),
    "aliases": ("address", "mailbox"),
    "acquaintances": ("mailbox",),
    "incidents": ("name",),
    "recalled": ("user", "mailbox"),
    "people": ("user",),
    "entries": ("user", "entry"),
    "lessons": ("user", "envelope", "author"),
    "forgotten": ("user",),
    "samples": ("owner",),
    "caught": ("sender", "recipients"),
    "correspondents": ("user", "value"),
    "imap_folders": ("user",),
    "imap_messages": ("user",),
    "outgoing": ("user",),
    "submissions": ("user",),
    "addressees": ("user", "address"),
}
_WITH_MAIL = ("lessons", "samples", "caught")
_END_OF_HEAD = re.compile(rb"(?:\A|\n)\r?\n")
_SUBJECT = re.compile(rb"^subject:.*+(?:\n[ \t].*+)*+", re.IGNORECASE | re.MULTILINE)
_JSON = ("recipients", "ways", "reasons", "envelope", "evidence")
_PAGE = 200  # rows in memory at a time


def _rows_of(store: Store, person: Person, table: str) -> Iterator[Row]:
    naming = _TABLES[table]
    if not person.domain:
        for column in {"user", "owner", "mailbox"}.intersection(naming):
            yield from store.rows(f"SELECT * FROM {table} WHERE {column} = ?", person.address)
        return
    if table in _WITH_MAIL:
        pages = store.pages(table, _PAGE)
    else:
        # SQLite folds the case of ASCII alone.
        clue = max(re.findall(r"[a-z0-9]*", person.local), key=len)
        likely = " OR ".join(f"{column} LIKE ?" for column in naming)
        pages = store.pages(table, _PAGE, likely, *[f"%{clue}%"] * len(naming))
    yield from (row for page in pages for row in page if person.is_named_in(_names(table, row)))


def _names(table: str, row: Row) -> str:
    """All of the row's text that may name someone."""
    texts = [row[column] or "" for column in _TABLES[table]]
    if table in _WITH_MAIL:
        raw, whole = _mail_in(row["mail"])
        if not whole:
            log.warning("%s %d is damaged: only what is left of it is searched", table, row["id"])
        # Not by `Message`, which cuts long fields and long headers short.
        head = _END_OF_HEAD.split(as_queued(raw), 1)[0]
        texts.append(_SUBJECT.sub(b"", head).decode(errors="replace"))  # UTF-8, by RFC 6532
    return "\n".join(texts)


def _mail_in(packed: bytes) -> tuple[bytes, bool]:
    """The message, and whether it is undamaged."""
    try:
        return unpack(packed), True
    except DamagedError:
        return salvage(packed), False


def export(store: Store, person: Person) -> Iterator[dict[str, object]]:
    """Each of their rows as plain values, with the name of its `table`."""
    for table in _TABLES:
        for row in _rows_of(store, person, table):
            for values in _records(store, person, table, row):
                yield _without_others(_plain(values), person)


def _records(store: Store, person: Person, table: str, row: Row) -> Iterator[dict[str, Any]]:
    if table == "copies":
        query = "SELECT * FROM journal WHERE key = ? AND queue_id = ? ORDER BY id DESC LIMIT 1"
        entries = store.rows(query, row["key"], row["queue_id"])
        entry = _entry(store, entries[0]) if entries else {"table": "journal"}
        yield entry | dict(row) | {"reasons_on_arrival": entry.get("reasons")}
    elif table == "journal":
        theirs = (person.is_named_in(copy["mailbox"]) for copy in copies_of(store, row))
        if not any(theirs):  # or it comes with their copy
            yield _entry(store, row) | {"outcome": _last_outcome(store, row)}
    else:
        yield {"table": table, **dict(row)}
        if table == "lessons" and (earlier := replaced_by(row)):
            yield {"table": table, "in_force": False, **earlier}


def _entry(store: Store, row: Row) -> dict[str, Any]:
    trace = trace_of(store, row["id"])
    return {"table": "journal", **dict(row)} | ({"quotes": trace.quotes} if trace else {})


def _last_outcome(store: Store, row: Row) -> str:
    return outcome_of(row["outcome"], [copy["outcome"] for copy in copies_of(store, row)])


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    for name in ("vector", "likeness", "replaced"):  # hashes, and what is a record of its own
        values.pop(name, None)
    for name in (*_JSON, "reasons_on_arrival"):
        if values.get(name):
            with contextlib.suppress(msgspec.DecodeError):  # then it goes as text
                values[name] = msgspec.json.decode(values[name])
    if "mail" in values:
        values["mail"] = base64.b64encode(_mail_in(values["mail"])[0]).decode()
    return values


def _without_others(values: dict[str, Any], person: Person) -> dict[str, object]:
    """They learn neither who else got a message, nor who has judged or kept theirs."""

    def own(names: list[str]) -> list[str]:
        return [name for name in names if person.is_named_in(name)]

    for column in ("user", "owner"):
        if (name := values.get(column)) and not (name == person.address or own([name])):
            named = {column, "mail", "envelope"}
            values = {key: value for key, value in values.items() if key not in named}
    for listing in (values, values.get("envelope")):
        if isinstance(listing, dict) and isinstance(listing.get("recipients"), list):
            listing["recipients"] = own(listing["recipients"]) or _ways_in(values)
    return values


def _ways_in(values: dict[str, Any]) -> list[str]:
    """The aliases by which their copy came, if it is known."""
    ways = values.get("ways")
    return ways[0] if isinstance(ways, list) and len(ways) == 1 else []


def erase(store: Store, person: Person) -> dict[str, int]:
    """Remove their rows, and in SQLite from the disk too. Returns how many each table had."""
    found = {
        table: [[row[key] for key in key_of(table)] for row in _rows_of(store, person, table)]
        for table in _TABLES
    }
    with store.writing() as db:
        entry = "SELECT key, queue_id FROM journal WHERE id = ?"
        db.executemany(f"DELETE FROM copies WHERE (key, queue_id) IN ({entry})", found["journal"])
        for table, rows in found.items():
            match = " AND ".join(f"{key} = ?" for key in key_of(table))
            db.executemany(f"DELETE FROM {table} WHERE {match}", rows)
    if not store.shared:
        _scrub(store)
    return {table: len(rows) for table, rows in found.items()}


def _scrub(store: Store) -> None:
    """Copies of a row may be left in pages that it has moved from, and in the write-ahead log."""
    store.rows("VACUUM")
    if store.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
        raise StoreError(
            f"the rows are deleted, but a reader keeps copies in {store.name}-wal: erase again"
        )
