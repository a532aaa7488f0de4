"""The vectors of any amount of mail, which are read back a batch at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...features.groups import SIZE, Slots
from ..scorer import Floats, Weights
from .batch import Batch, Counts
from .spool import Spool

Rows = NDArray[np.intp]

BATCH_FEATURES = 1 << 17  # few enough for the arrays of a pass to stay in the CPU's cache

_CHUNK = 200  # messages
_SLOT = np.dtype(np.uint32).itemsize


class Shelf:
    """Takes batches, and then gives them out as `vectors`."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._added = [Batch.of([]).counts]

    def add(self, batch: Batch) -> None:
        self._spool.write(batch.slots.data)
        self._added.append(batch.counts)

    def vectors(self) -> "Vectors":
        """All that was added. Nothing can be added afterwards."""
        self._counts = np.concatenate(self._added)
        del self._added
        self.sizes = self._counts.sum(axis=1, dtype=np.int64)
        self._starts = np.append(0, self.sizes.cumsum()) * _SLOT
        return Vectors(self, np.arange(len(self.sizes)))

    def read(self, rows: Rows) -> Batch:
        """These messages, of which there is at least one. Neighbours take one read together."""
        breaks = np.flatnonzero(np.diff(rows) != 1) + 1
        starts = self._starts[rows[np.append(0, breaks)]]
        ends = self._starts[rows[np.append(breaks, 0) - 1] + 1]
        pieces = map(self._spool.read, starts.tolist(), ends.tolist())
        return Batch(np.frombuffer(b"".join(pieces), np.uint32), self._counts[rows])


class Vectors:
    """Some messages of a shelf, in order. A part shares the shelf; a pickle holds only its own."""

    def __init__(self, shelf: Shelf, rows: Rows) -> None:
        self._shelf = shelf
        self._rows = rows

    @staticmethod
    def of(vectors: Iterable[Slots]) -> "Vectors":
        stream = iter(vectors)
        return Vectors.of_batches(map(Batch.of, iter(lambda: list(islice(stream, _CHUNK)), [])))

    @staticmethod
    def of_batches(batches: Iterable[Batch]) -> "Vectors":
        shelf = Shelf()
        for batch in batches:
            shelf.add(batch)
        return shelf.vectors()

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: int | np.integer[Any]) -> Slots:
        return self._shelf.read(self._rows[[int(row)]]).slots

    def __iter__(self) -> Iterator[Slots]:
        return chain.from_iterable(map(Batch.vectors, self.batches()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Vectors.of_batches, (list(self.batches()),)

    def part(self, rows: Rows) -> "Vectors":
        return Vectors(self._shelf, self._rows[rows])

    def sizes(self) -> NDArray[np.int64]:
        """How many features each message has."""
        sizes: NDArray[np.int64] = self._shelf.sizes[self._rows]
        return sizes

    def frequencies(self) -> Counts:
        """In how many of the messages each feature stands."""
        counts: Counts = np.zeros(SIZE, np.int32)
        for batch in self.batches():
            batch.count_into(counts)
        return counts

    def products(self, weights: Weights) -> Floats:
        """The product of these weights with each message's vector, as the scorer takes it."""
        return np.concatenate([np.zeros(0), *(each.products(weights) for each in self.batches())])

    def batches(self) -> Iterator[Batch]:
        firsts = np.flatnonzero(np.diff(self.sizes().cumsum() // BATCH_FEATURES, prepend=-1))
        for first, end in pairwise([*firsts.tolist(), len(self)]):
            yield self._shelf.read(self._rows[first:end])
