"""Training mail as vectors, and the folds that it is cut into."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..config import Config
from ..features.extract import sample_of
from ..features.groups import BOUNDS, INDEX, SIZE, Sample, Slots, vectorise
from ..features.kinds import guess_kind
from ..mail.values import Envelope, Example

Rows = NDArray[np.intp]

_FINGERPRINT = 6  # pairs of words that two messages share if they are near-duplicates


@dataclass(eq=False)
class Corpus:
    """Messages in delivery order."""

    vectors: list[Slots]
    spam: NDArray[np.bool_]
    categories: list[str]
    importance: NDArray[np.float64] | None = None  # how much each counts in the fit; else all 1
    automatic: NDArray[np.bool_] | None = (
        None  # whose category is the tagger's guess; else nobody's
    )

    @classmethod
    def read(
        cls,
        examples: Iterable[Example],
        config: Config,
        note: Callable[[Example, Sample], None] = lambda *_: None,
    ) -> "Corpus":
        """Spam that comes without a category gets the built-in tagger's.

        `note` is called for each message that becomes a row.
        """
        vectors, spam, categories, automatic = [], [], [], []
        for example in examples:
            sample = sample_of(example.raw, Envelope(), config.features, config)
            if not sample.test_spam:
                vectors.append(vectorise(sample))
                note(example, sample)
                spam.append(example.spam)
                automatic.append(example.spam and not example.category)
                categories.append(guess_kind(sample) if automatic[-1] else example.category)
        return cls(vectors, np.array(spam, bool), categories, automatic=np.array(automatic, bool))

    def __len__(self) -> int:
        return len(self.vectors)

    def part(self, rows: Rows) -> "Corpus":
        return Corpus(
            [self.vectors[row] for row in rows],
            self.spam[rows],
            [self.categories[row] for row in rows],
            None if self.importance is None else self.importance[rows],
            None if self.automatic is None else self.automatic[rows],
        )

    @cached_property
    def edges(self) -> NDArray[np.int64]:
        """Where each group begins in each vector."""
        return np.array([vector.searchsorted(BOUNDS) for vector in self.vectors])

    def frequencies(self, rows: Rows) -> NDArray[np.int32]:
        """In how many of these messages each feature stands."""
        counts = np.zeros(SIZE, np.int32)
        for row in rows.tolist():
            counts[self.vectors[row].astype(np.intp)] += 1
        return counts

    def holding(self, signals: list[int]) -> NDArray[np.float64]:
        """A row for each message, with 1 for each of these signals' slots that it holds."""
        group = INDEX["SIGNALS"]
        column = {slot: number for number, slot in enumerate(signals)}
        table = np.zeros((len(self), len(signals)))
        for row, (vector, edges) in enumerate(zip(self.vectors, self.edges, strict=True)):
            for slot in vector[edges[group] : edges[group + 1]].tolist():
                if slot in column:
                    table[row, column[slot]] = 1
        return table

    def originals(self) -> Rows:
        """For each message, the first one whose text is nearly the same: often itself."""
        group = INDEX["PHRASES"]
        first: dict[bytes, int] = {}
        found = np.arange(len(self))
        for row, (vector, edges) in enumerate(zip(self.vectors, self.edges, strict=True)):
            pairs = vector[edges[group] : edges[group + 1]]
            if len(pairs) >= 4 * _FINGERPRINT:
                # Slots are hashes, so the least and the greatest are two MinHash sketches.
                keys = pairs[:_FINGERPRINT].tobytes(), pairs[-_FINGERPRINT:].tobytes()
                found[row] = min(first.get(key, row) for key in keys)
                first.update(dict.fromkeys(keys, int(found[row])))
        return found

    def folds(self, count: int) -> Rows:
        """Each message's fold: stretches of time within each class, near-duplicates together."""
        by_time = np.zeros(len(self), np.intp)
        for members in (self.spam, ~self.spam):
            by_time[members] = np.arange(members.sum()) * count // members.sum()
        together = by_time[self.originals()]
        # If one campaign is all the mail of its class, it has to be split.
        spread = all(len(set(together[members])) > 1 for members in (self.spam, ~self.spam))
        return together if spread else by_time
