"""What the dashboard asks of the store. No question reads more than a bounded number of rows.

The journal's ids rise with time, so a stretch of time is a range of ids. Entries that a node wrote
late are out of that order, and are counted by their own time.
"""

import bisect
import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from .database import Store
from .engine import Row
from .matching import APART, finder
from .outcomes import as_delivered, copies_by_entry, outcome_of

PAGE = 50  # rows
LESSONS_PAGE = 20  # rows, since each is judged anew
LESSONS_BYTES = 64 * 1024  # of packed mail, past which a page of lessons ends early
SEARCHED = 20_000  # journal ids that one search goes through
RECENT = 10_000  # the latest messages, which stand for today's mail
COUNTED = 12_000  # a period with more messages is estimated from a sample of this many
VERDICTS = ("ham", "spam", "unscanned")

_ENTRY = (
    "id, time, entrance, queue_id, client, sender, recipients, author, subject, verdict, score, "
    "threshold, reasons, node, outcome, message_id, model, next_queue_id, superseded"
)
_COPY = "mailbox, copies.outcome, copies.verdict, copies.score, copies.threshold"
_NAMES = ("sender", "queue_id", "next_queue_id", "message_id", "client", "node")
_SEARCHABLE = f" || '{APART}' || ".join(
    f"coalesce({column}, '')" for column in ("subject", "author", *_NAMES)
)
_SEARCHED_AT_ONCE = 2000
_IS_RECENT = (
    f"id > (SELECT max(id) FROM journal) - {RECENT} AND verdict != 'unscanned' AND superseded = 0"
)

Shown = dict[str, Any]  # an entry, `as_delivered`
T = TypeVar("T", Row, Shown)


class Traffic(NamedTuple):
    counts: list[Counter[str]]  # by `_fate`, for each stretch of time
    estimated: bool


class Page(NamedTuple, Generic[T]):
    rows: list[T]  # the newest first
    older: int | None  # the `before` that goes on from here, if there is more
    back_to: float | None = None  # the time at which a search gave up


def traffic(store: Store, edges: Sequence[float]) -> Traffic:
    """The messages between each edge and the next, each counted once, when it last came."""
    first = "SELECT id FROM journal WHERE time >= ? ORDER BY time LIMIT 1"
    ids = [
        store.rows(f"SELECT coalesce(({first}), max(id) + 1, 0) FROM journal", edge)[0][0]
        for edge in edges
    ]
    spans = [range(*pair) for pair in itertools.pairwise(sorted(ids))]
    estimated = sum(map(len, spans)) > COUNTED
    most = COUNTED // max(1, sum(map(bool, spans))) if estimated else COUNTED
    sums: list[defaultdict[str, float]] = [defaultdict(float) for _ in spans]
    for span in filter(None, spans):
        # Seeded, so that a finished stretch shows the same figures each time.
        chosen = sorted(random.Random(span.start).sample(span, min(most, len(span))))
        query = f"SELECT id, time, outcome, verdict FROM journal WHERE {_among(chosen)}"
        copies = copies_by_entry(store, "copies.outcome", _among(chosen))
        for number, when, own, verdict in store.rows(f"{query} AND superseded = 0"):
            if edges[0] <= when < edges[-1]:
                fate = _fate(outcome_of(own, [row[1] for row in copies.get(number, ())]), verdict)
                sums[bisect.bisect(edges, when) - 1][fate] += len(span) / len(chosen)
    return Traffic([Counter({name: round(n) for name, n in s.items()}) for s in sums], estimated)


def _fate(outcome: str, verdict: str) -> str:
    """The outcome, or the verdict if no more is known or the message passed for want of one."""
    unknown = outcome in ("", "answered") or (outcome, verdict) == ("passed", "unscanned")
    return verdict if unknown else outcome


def search(store: Store, text: str, verdict: str, before: int | None) -> Page[Shown]:
    """Journal entries that hold `text` and have `verdict`. Either may be empty.

    If the text names some of a message's mailboxes, it is shown and chosen by what those got.
    """
    start = store.rows("SELECT max(id) FROM journal WHERE id < ?", before or 2**63 - 1)[0][0] or 0
    floor = start - SEARCHED
    found = itertools.islice(_matches(store, text, verdict, start, floor), PAGE + 1)
    rows = entries(store, list(found), finder(text))
    if len(rows) > PAGE:
        return _page(rows)
    rest = store.rows("SELECT time FROM journal WHERE id <= ? ORDER BY id DESC LIMIT 1", floor)
    return Page(rows, floor + 1, rest[0]["time"]) if rest else Page(rows, None)


def _matches(store: Store, text: str, verdict: str, start: int, floor: int) -> Iterator[int]:
    holds = finder(text)
    within = "id <= ? AND id > ?"
    query = f"SELECT id, {_SEARCHABLE}, recipients, verdict FROM journal WHERE {within}"
    for top in range(start, max(floor, 0), -_SEARCHED_AT_ONCE):
        ends = top, max(floor, top - _SEARCHED_AT_ONCE)
        narrowed = text or verdict
        copies = (
            copies_by_entry(store, "mailbox, copies.verdict", within, *ends) if narrowed else {}
        )
        for number, fields, recipients, own in store.rows(f"{query} ORDER BY id DESC", *ends):
            theirs = copies.get(number, [])
            named = [copy for copy in theirs if holds(copy["mailbox"])]
            verdicts = [copy["verdict"] for copy in named or theirs] or [own]
            if (not verdict or verdict in verdicts) and (
                named or holds(APART.join([fields, *msgspec.json.decode(recipients)]))
            ):
                yield number


def uncertain(store: Store) -> list[Shown]:
    """The recent entries that came closest to their threshold, the closest first."""
    closeness = "abs(score - threshold), id DESC"
    closest = f"SELECT id FROM journal WHERE {_IS_RECENT} ORDER BY {closeness} LIMIT {PAGE}"
    ids = [number for (number,) in store.rows(closest)]
    return sorted(entries(store, ids), key=lambda entry: ids.index(entry["id"]))


def lessons(store: Store, before: int | None, most: int = LESSONS_PAGE) -> Page[Row]:
    """Each with the `owner` for whom it counts."""
    rows = store.rows(
        "SELECT id, time, user, spam, source, author, subject, score_before, score_after, caveat,"
        " length(mail) AS size, coalesce((SELECT owner FROM effects WHERE lesson = lessons.id"
        " ORDER BY effects.id DESC LIMIT 1), user) AS owner"
        f" FROM lessons WHERE id < ? ORDER BY id DESC LIMIT {most + 1}",
        before or 2**63 - 1,
    )
    sizes = list(itertools.accumulate(row["size"] for row in rows))
    return _page(rows, min(most, bisect.bisect(sizes, LESSONS_BYTES) + 1))


def models(store: Store, before: int | None) -> Page[Row]:
    query = f"SELECT * FROM models WHERE id < ? ORDER BY id DESC LIMIT {PAGE + 1}"
    return _page(store.rows(query, before or 2**63 - 1))


def incidents(store: Store, before: int | None) -> Page[Row]:
    query = f"SELECT * FROM incidents WHERE id < ? ORDER BY id DESC LIMIT {PAGE + 1}"
    return _page(store.rows(query, before or 2**63 - 1))


def _among(ids: Sequence[int]) -> str:
    return f"id IN ({', '.join(map(str, ids))})" if ids else "FALSE"


def entries(
    store: Store, ids: Sequence[int], wanted: Callable[[str], bool] = lambda _: False
) -> list[Shown]:
    rows = store.rows(f"SELECT {_ENTRY} FROM journal WHERE {_among(ids)} ORDER BY id DESC")
    copies = copies_by_entry(store, _COPY, _among(ids))
    return [as_delivered(row, copies.get(row["id"], ()), wanted) for row in rows]


def _page(rows: list[T], most: int = PAGE) -> Page[T]:
    return Page(rows[:most], rows[most - 1]["id"] if len(rows) > most else None)
