"""A batch of messages' vectors in one array, and every pass that training makes over vectors.

Each pass treats a message by itself, so its result does not depend on where batches are cut, or
on which process runs it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...features.groups import BOUNDS, GROUPS, INDEX, Slots
from ..scorer import Floats, Weights, group_scales

Bools = NDArray[np.bool_]
Counts = NDArray[np.signedinteger[Any]]


class Batch(NamedTuple):
    slots: Slots  # message after message
    counts: Counts  # the size of each group, in a row for each message

    @classmethod
    def of(cls, vectors: Sequence[Slots]) -> "Batch":
        edges = np.array([vector.searchsorted(BOUNDS) for vector in vectors], np.int32)
        slots = np.concatenate([np.zeros(0, np.uint32), *vectors])
        return cls(slots, np.diff(edges.reshape(-1, len(BOUNDS))))

    def vectors(self) -> list[Slots]:
        return np.split(self.slots, self.counts.sum(axis=1).cumsum())[:-1]

    def values(self) -> Floats:
        """The value of each feature in `slots`."""
        return group_scales(self.counts.astype(np.int64)).repeat(self.counts.ravel())

    def products(self, weights: Weights) -> Floats:
        """The product of these weights with each message's vector, as the scorer takes it."""
        sums, used = np.zeros(self.counts.shape), self.counts > 0
        sums[used] = np.add.reduceat(weights.take(self.slots), self._starts()[used])
        products: Floats = (sums * group_scales(self.counts.astype(np.int64))).sum(axis=1)
        return products

    def count_into(self, frequencies: Counts) -> None:
        """Add to each slot the number of messages that hold it."""
        np.add.at(frequencies, self.slots, frequencies.dtype.type(1))

    def holding(self, signals: Sequence[int]) -> NDArray[np.bool_]:
        """A row for each message, which says whether it holds each of these signals' slots."""
        shown = self.group("SIGNALS")
        rows = np.arange(len(shown)).repeat([len(some) for some in shown])
        found, columns = np.nonzero(np.concatenate(shown)[:, None] == np.array(signals))
        table = np.zeros((len(shown), len(signals)), bool)
        table[rows[found], columns] = True
        return table

    def _starts(self) -> NDArray[np.int64]:
        ends = self.counts.cumsum(dtype=np.int64).reshape(-1, len(GROUPS))
        starts: NDArray[np.int64] = ends - self.counts
        return starts

    def group(self, name: str) -> list[Slots]:
        starts, counts = (table[:, INDEX[name]].tolist() for table in (self._starts(), self.counts))
        return [self.slots[at : at + count] for at, count in zip(starts, counts, strict=True)]
