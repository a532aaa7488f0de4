"""The page of one journal entry, and the lessons that the admin gives and takes back on it."""

import json
from collections.abc import Iterator
from email.utils import parseaddr

import tomlkit
from starlette.exceptions import HTTPException

from ..config.lists import spelled
from ..errors import MailsiftError
from ..learning.teacher import Teacher
from ..mail.evidence import Evidence
from ..mail.sender import vouches_for
from ..mail.values import Reason, Trace
from ..model.lessons import SITE
from ..pipeline import Pipeline
from ..store import overview, traces
from ..store.copies import copies_of, reasons_of, ways_of
from ..store.database import Store
from ..store.engine import Row
from ..store.outcomes import as_delivered
from ..store.serialise import evidence_from
from .asking import Query, Values, choice, open_store
from .lessons import listed_on
from .reasons import told

_DECISIVE = 6  # reasons, besides those of no points, which are remarks


def entry(pipeline: Pipeline, number: int, query: Query) -> Values:
    with open_store(pipeline) as store:
        trace = traces.trace_for(store, row := _row(store, number))
        quotes, copies = trace.quotes if trace else {}, copies_of(store, row)
        quoting = (
            Reason(name, points, text + quotes.get(name, ""))
            for name, points, text in json.loads(row["reasons"])
        )
        reasons, lessons = told(store, quoting), listed_on(pipeline, store, row)
        own = [(copy, ways_of(copy), told(store, reasons_of(copy))) for copy in copies]
    weighty = [reason for reason in reasons if reason.name != "BASELINE"][:_DECISIVE]
    evidence = evidence_from(row["evidence"])
    return {
        "row": as_delivered(row, copies),
        "at_entrance": row,
        "copies": own,
        "users": _users(trace, copies),
        "envelope": json.loads(row["envelope"]),
        "recipients": json.loads(row["recipients"]),
        "decisive": [reason for reason in reasons if reason in weighty or not reason.points],
        "others": [reason for reason in reasons if reason not in weighty and reason.points],
        "evidence": evidence,
        "trace": trace,
        "lessons": lessons,
        "undone": "undone" in query,
        "listings": list(_list_entries(row, trace, evidence)),
    }


def mark(pipeline: Pipeline, number: int, form: Query) -> str:
    """Gives or takes back a lesson. Returns the address of the page that shows the effect."""
    said, user = choice(form, "mark", ("", "spam", "ham", "undo")), form.get("user")
    if not said or user is None:
        raise HTTPException(400, "The form must say what the message is, and for whom.")
    with open_store(pipeline) as store:
        row = _row(store, number)
        if said == "undo":
            if user in (each["user"] for each in overview.lessons_on(store, [row["key"]])):
                Teacher(store, pipeline).undo(user, row["key"])
            return f"/journal/{number}?undone#lessons"
        if (trace := traces.trace_for(store, row)) is None:
            raise HTTPException(409, "Too little is kept of this message. Use: mailsift learn")
        if user not in (SITE, *_users(trace, copies_of(store, row))):
            raise HTTPException(400, "The user must be one of the message's recipients.")
        Teacher(store, pipeline).teach_entry(row, trace, said == "spam", user, "dashboard")
    return f"/journal/{number}#lessons"


def _users(trace: Trace | None, copies: list[Row]) -> list[str]:
    """Those for whom it can be marked: its recipients, and the mailboxes behind them."""
    return [
        *dict.fromkeys([*(trace.users if trace else ()), *(each["mailbox"] for each in copies)])
    ]


def _row(store: Store, number: int) -> Row:
    if number >= 2**63 or (row := traces.entry_numbered(store, number)) is None:
        raise HTTPException(404, "The journal has no such entry. It may be past its time.")
    return row


def _list_entries(
    row: Row, trace: Trace | None, evidence: Evidence | None
) -> Iterator[tuple[str, str, str]]:
    """The list, the table and the entry, as TOML, that would settle this author's mail."""
    address = row["address"] or (trace and trace.author) or parseaddr(row["author"])[1]
    try:
        author = spelled(address)
    except MailsiftError:
        return
    if "@" in author:
        vouched = vouches_for(evidence, author.rpartition("@")[2])
        users = [user for user in (trace.users if trace else ()) if "@" in user]
        own = f"recipients.{tomlkit.string(users[0]).as_string()}" if len(users) == 1 else ""
        for key in (*(("trusted", "allow") if vouched else ("allow_unverified",)), "block"):
            yield key, own, tomlkit.string(author).as_string()
