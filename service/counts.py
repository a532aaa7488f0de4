"""What the workers count, in memory that they share with the supervisor.

Each worker adds to a row of its own, so there is no lock, and a replacement carries on the row
of the worker that died. The supervisor sums the rows when it is asked.
"""

import mmap
from bisect import bisect_left
from collections.abc import Callable, Iterable
from typing import NamedTuple, get_args

from ..mail.values import OVERLOADED, Copy, Envelope, Fate, Verdict
from ..milter.entrance import Limit
from ..store.outgoing import Outcome
from .listeners import ENTRANCES, SERVERS
from .recording import Recorder

VERDICTS = ("ham", "spam", "unscanned")
REASONS = ("timeout", "error", "size", OVERLOADED)
LIMITS = get_args(Limit)
SENT = get_args(Outcome)
STAGES = ("read", "dns", "score")
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)
# The upper edges of each histogram's buckets. One more bucket takes the rest.
EDGES: dict[str, tuple[float, ...]] = {
    "points": (-10.0, -5.0, -2.0, 0.0, 2.0, 4.0, 5.0, 6.0, 8.0, 10.0, 15.0, 20.0),
    **dict.fromkeys((*STAGES, "total"), _SECONDS),
}

Key = tuple[str, str | int]
_KEYS: list[Key] = [
    *((entrance, verdict) for entrance in ENTRANCES for verdict in VERDICTS),
    *((entrance, limit) for entrance in SERVERS for limit in LIMITS),
    *(("sent", outcome) for outcome in SENT),
    *(("in use", limit) for limit in LIMITS),
    *(("unscanned", reason) for reason in REASONS),
    *((name, bucket) for name, edges in EDGES.items() for bucket in range(len(edges) + 1)),
    *((name, "sum") for name in EDGES),
]
_CELL = {key: cell for cell, key in enumerate(_KEYS)}


class Counts:
    """Make it before the fork."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._cells = memoryview(mmap.mmap(-1, workers * len(_KEYS) * 8)).cast("d")

    def row(self, slot: int) -> "Row":
        return Row(self._cells[slot * len(_KEYS) : (slot + 1) * len(_KEYS)])

    def totals(self) -> dict[Key, float]:
        return {key: sum(self._cells[cell :: len(_KEYS)]) for key, cell in _CELL.items()}


class Row:
    def __init__(self, cells: "memoryview[float]") -> None:
        self._cells = cells

    def message(self, entrance: str, verdict: Verdict, seconds: float) -> None:
        self._cells[_CELL[entrance, verdict.outcome]] += 1
        self._observe("total", seconds)
        if verdict.unscanned:
            self._cells[_CELL["unscanned", verdict.unscanned]] += 1
        else:
            self._observe("points", verdict.score)

    def sent(self, outcome: Outcome) -> None:
        self._cells[_CELL["sent", outcome]] += 1

    def refused(self, entrance: str, limit: Limit) -> None:
        self._cells[_CELL[entrance, limit]] += 1

    def in_use(self, connections: int, buffered_bytes: int) -> None:
        self._cells[_CELL["in use", "connections"]] = connections
        self._cells[_CELL["in use", "buffered_bytes"]] = buffered_bytes

    def stages(self, seconds: Iterable[float]) -> None:
        for stage, spent in zip(STAGES, seconds, strict=True):
            self._observe(stage, spent)

    def messages(self) -> int:
        return int(sum(self._cells[: len(ENTRANCES) * len(VERDICTS)]))

    def _observe(self, name: str, value: float) -> None:
        self._cells[_CELL[name, bisect_left(EDGES[name], value)]] += 1
        self._cells[_CELL[name, "sum"]] += value


class EntranceCounts(NamedTuple):
    """What one entrance reports of the mail that it does not scan, and of each message's fate."""

    entrance: str
    row: Row
    note: Callable[[str, Envelope, Verdict, int, float], None]  # as for a scanned message
    recorder: Recorder

    def refused(self, limit: Limit) -> None:
        self.row.refused(self.entrance, limit)

    def unscanned(self, envelope: Envelope, verdict: Verdict, size: int) -> None:
        self.note(self.entrance, envelope, verdict, size, 0.0)

    def settled(self, envelope: Envelope, verdict: Verdict, fate: Fate) -> None:
        self.recorder.note(self.entrance, envelope, verdict, fate)

    def delivered(self, queue_id: str, copy: Copy, fate: Fate) -> None:
        self.recorder.note_copy(queue_id, copy, fate)
