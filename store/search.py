"""The dashboard's search of the journal. It goes through a bounded number of entries at a time."""

from collections.abc import Iterator, Sequence
from itertools import islice

import msgspec

from .database import Store
from .engine import Row
from .matching import APART, Wanted, folded
from .outcomes import copies_by_entry
from .overview import PAGE, Page, Shown, entries, page_of
from .serialise import client_name_in

SEARCHED = 20_000  # journal ids that one search goes through

_AT_ONCE = 2000
_NAMES = ("sender", "queue_id", "next_queue_id", "message_id", "client", "node")
_SEARCHABLE = f" || '{APART}' || ".join(
    f"coalesce({column}, '')" for column in ("subject", "author", *_NAMES)
)


def search(
    store: Store, text: str, verdict: str = "", before: int | None = None, tag: str = ""
) -> Page[Shown]:
    """Journal entries that hold each word of `text` and have `verdict`. Either may be empty.

    If the text names some of a message's mailboxes, it is shown and chosen by what those got.
    """
    wanted = Wanted(text, tag)
    if wanted.only_spam and verdict not in ("", "spam"):
        return Page([], None)
    start = store.rows("SELECT max(id) FROM journal WHERE id < ?", before or 2**63 - 1)[0][0] or 0
    floor = start - SEARCHED
    matches = _matches(store, wanted, "spam" if wanted.only_spam else verdict, start, floor)
    found = dict(islice(matches, PAGE + 1))
    rows = entries(store, [*found], found)
    if len(rows) > PAGE:
        return page_of(rows)
    rest = store.rows("SELECT time FROM journal WHERE id <= ? ORDER BY id DESC LIMIT 1", floor)
    return Page(rows, floor + 1, rest[0]["time"]) if rest else Page(rows, None)


def _matches(
    store: Store, wanted: Wanted, verdict: str, start: int, floor: int
) -> Iterator[tuple[int, set[str]]]:
    """Each entry's id, with those of its mailboxes that the search names."""
    within, words = "id <= ? AND id > ?", wanted.words
    fields = f"{_SEARCHABLE}, recipients, envelope" if words else "'', '', ''"
    query = f"SELECT id, verdict, {fields} FROM journal WHERE {within} ORDER BY id DESC"
    for top in range(start, max(floor, 0), -_AT_ONCE):
        ends = top, max(floor, top - _AT_ONCE)
        narrowed = words or verdict
        copies = (
            copies_by_entry(store, "mailbox, copies.verdict", within, *ends) if narrowed else {}
        )
        for number, own, text, recipients, envelope in store.rows(query, *ends):
            theirs, named = copies.get(number, ()), []
            if words:
                names = APART.join(msgspec.json.decode(recipients))
                text = f"{text}{APART}{client_name_in(envelope)}"
                if theirs:
                    named = _named(theirs, wanted, text)
                    names = APART.join([names, *(copy["mailbox"] for copy in named)])
                if not wanted.is_in(f"{text}{APART}{names}"):
                    continue
            if not verdict or verdict in ([copy["verdict"] for copy in named or theirs] or [own]):
                yield number, {copy["mailbox"] for copy in named}


def _named(copies: Sequence[Row], wanted: Wanted, text: str) -> list[Row]:
    """Among several words, one that the message itself has names a mailbox only as an address."""
    own = folded(text) if wanted.words[1:] else ""
    words = [word for word in wanted.words if "@" in word or word not in own]
    return [copy for copy in copies if any(map(folded(copy["mailbox"]).__contains__, words))]
