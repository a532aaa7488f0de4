"""What the dashboard asks of the store. No question reads more than a bounded number of rows.

The journal's ids rise with time, so a stretch of time is a range of ids. Entries that a node wrote
late are out of that order, and are counted by their own time.
"""

import bisect
import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from .database import Store, marks
from .engine import Row
from .outcomes import as_delivered, copies_by_entry, outcome_of

PAGE = 50  # rows
LESSONS_PAGE = 20  # rows, since each is judged anew
LESSONS_BYTES = 64 * 1024  # of packed mail, past which a page of lessons ends early
RECENT = 10_000  # the latest messages, which stand for today's mail
COUNTED = 12_000  # a period with more messages is estimated from a sample of this many
VERDICTS = ("ham", "spam", "unscanned")

_ENTRY = (
    "id, time, key, entrance, queue_id, client, sender, recipients, author, subject, verdict, "
    "score, threshold, reasons, node, outcome, message_id, model, next_queue_id, superseded"
)
_COPY = "mailbox, copies.outcome, copies.verdict, copies.score, copies.threshold"
_LESSON = (  # without its mail, and with the `owner` for whom it counts
    "SELECT id, time, user, key, spam, source, author, subject, score_before, score_after, caveat,"
    " length(mail) AS size, coalesce((SELECT owner FROM effects WHERE lesson = lessons.id"
    " ORDER BY effects.id DESC LIMIT 1), user) AS owner FROM lessons"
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
    if (outcome, verdict) == ("refused", "unscanned"):
        return "oversize"
    unknown = outcome in ("", "answered") or (outcome, verdict) == ("passed", "unscanned")
    return verdict if unknown else outcome


def uncertain(store: Store) -> list[Shown]:
    """The recent entries that came closest to their threshold, the closest first."""
    latest = "SELECT id, score, threshold, verdict, superseded FROM journal ORDER BY id DESC"
    closest = (
        f"SELECT id FROM ({latest} LIMIT {RECENT}) AS latest"
        " WHERE verdict != 'unscanned' AND superseded = 0"
        f" ORDER BY abs(score - threshold), id DESC LIMIT {PAGE}"
    )
    ids = [number for (number,) in store.rows(closest)]
    return sorted(entries(store, ids), key=lambda entry: ids.index(entry["id"]))


def lessons(store: Store, before: int | None, most: int = LESSONS_PAGE) -> Page[Row]:
    query = f"{_LESSON} WHERE id < ? ORDER BY id DESC LIMIT {most + 1}"
    rows = store.rows(query, before or 2**63 - 1)
    sizes = list(itertools.accumulate(row["size"] for row in rows))
    return page_of(rows, min(most, bisect.bisect(sizes, LESSONS_BYTES) + 1))


def lesson(store: Store, number: int) -> Row | None:
    return next(iter(store.rows(f"{_LESSON} WHERE id = ?", min(number, 2**62))), None)


def lessons_on(store: Store, keys: Sequence[str]) -> list[Row]:
    """Everyone's on these messages, the latest first."""
    own = f"SELECT id FROM lessons WHERE key IN ({marks(keys)})"  # which reads only an index
    return store.rows(f"{_LESSON} WHERE id IN ({own}) ORDER BY id DESC", *keys) if keys else []


def waves_of(store: Store, lessons: Sequence[int]) -> dict[int, int]:
    """For each of these that still stands, the incident of its wave, or 0."""
    wave = "coalesce((SELECT id FROM incidents WHERE incidents.id = wave), 0)"
    return dict(map(tuple, store.rows(f"SELECT id, {wave} FROM lessons WHERE {_among(lessons)}")))


def models(store: Store, before: int | None) -> Page[Row]:
    query = f"SELECT * FROM models WHERE id < ? ORDER BY id DESC LIMIT {PAGE + 1}"
    return page_of(store.rows(query, before or 2**63 - 1))


def incidents(store: Store, before: int | None) -> Page[Row]:
    query = f"SELECT * FROM incidents WHERE id < ? ORDER BY id DESC LIMIT {PAGE + 1}"
    return page_of(store.rows(query, before or 2**63 - 1))


def _among(ids: Sequence[int]) -> str:
    return f"id IN ({', '.join(map(str, ids))})" if ids else "FALSE"


def entries(
    store: Store, ids: Sequence[int], named: Mapping[int, Collection[str]] | None = None
) -> list[Shown]:
    """With what all their mailboxes got, or those that are `named` for an entry."""
    rows = store.rows(f"SELECT {_ENTRY} FROM journal WHERE {_among(ids)} ORDER BY id DESC")
    copies = copies_by_entry(store, _COPY, _among(ids))
    named = named or {}
    return [as_delivered(r, copies.get(r["id"], ()), named.get(r["id"], ())) for r in rows]


def page_of(rows: list[T], most: int = PAGE) -> Page[T]:
    return Page(rows[:most], rows[most - 1]["id"] if len(rows) > most else None)
