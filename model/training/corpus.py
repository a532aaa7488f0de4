"""Training mail as vectors, and the folds that it is cut into."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ...config.settings import Config, Features
from ...features.extract import sample_from
from ...features.groups import SIZE, Sample, Slots, vectorise
from ...mail.printable import printable
from ...mail.reading import read
from ...mail.values import Example
from ..categories import guess_category
from .archive import Archive, ArchiveWriter
from .batch import Batch, Counts
from .executor import Executor, T, in_process, portable
from .vectors import Rows as Rows
from .vectors import Shelf, Vectors

log = logging.getLogger(__name__)

Note = Callable[[Example, Sample], Any]

_RUN, _RUN_BYTES = 200, 4 << 20  # of mail in one task
_FEW = 30_000  # messages whose counts fit in 16 bits, which saves a small fit 17 MB a tally


class Extracted(NamedTuple):
    """A run of messages, without the test messages among them."""

    batches: list[Batch]  # one for each set of feature settings
    spam: list[bool]
    categories: list[str]
    automatic: list[bool]
    senders: list[int]
    notes: list[Any]
    taken: list[int]  # the places of these messages in the run
    unread: list[str]  # a line for each message that was skipped


def _extract(
    examples: Iterable[Example], feature_sets: Sequence[Features], config: Config, note: Note | None
) -> Extracted:
    """Each message is parsed once. Spam without a category gets the built-in tagger's."""
    vectors: list[list[Slots]] = [[] for _ in feature_sets]
    spam, categories, automatic, senders, notes, taken, unread = [], [], [], [], [], [], []
    for place, example in enumerate(examples):
        try:
            reading = read(example.raw, example.envelope, config, example.evidence)
            samples = [sample_from(reading, features) for features in feature_sets]
        except Exception as error:  # noqa: BLE001 - the message boundary
            unread.append(f"{example.name} is skipped, as it cannot be read: {error!r}")
            continue
        if reading.is_test_spam:
            continue
        for found, sample in zip(vectors, samples, strict=True):
            found.append(vectorise(sample))
        if note:
            notes.append(note(example, samples[0]))
        taken.append(place)
        senders.append(crc32(reading.sender.address.encode()))
        spam.append(example.spam)
        automatic.append(example.spam and not example.category)
        categories.append(guess_category(samples[0]) if automatic[-1] else example.category)
    return Extracted(
        [*map(Batch.of, vectors)], spam, categories, automatic, senders, notes, taken, unread
    )


def _runs(examples: Iterable[Example]) -> Iterator[list[Example]]:
    run, size = [], 0
    for example in examples:
        run.append(example)
        size += len(example.raw)
        if len(run) == _RUN or size >= _RUN_BYTES:
            yield run
            run, size = [], 0
    if run:
        yield run


def read_corpora(
    examples: Iterable[Example],
    feature_sets: Sequence[Features],
    config: Config,
    executor: Executor = in_process,
    note: Note | None = None,
    most_kept: int | None = None,
) -> tuple[list["Corpus"], list[Any]]:
    """A corpus for each set of feature settings, and what `note` makes of each of their rows.

    Of more than `most_kept` messages, only so many are kept whole.
    """
    config, shelves, notes = portable(config), [Shelf() for _ in feature_sets], []
    spam: list[bool] = []
    categories: list[str] = []
    automatic: list[bool] = []
    senders: list[int] = []
    archive, under_way = ArchiveWriter(most_kept), deque[list[Example]]()

    def task(mail: list[Example]) -> Callable[[], Extracted]:
        under_way.append(mail)
        return partial(_extract, mail, feature_sets, config, note)

    for run in executor(map(task, _runs(examples))):
        mail = under_way.popleft()
        for place in run.taken:
            archive.add(mail[place])
        for shelf, batch in zip(shelves, run.batches, strict=True):
            shelf.add(batch)
        spam += run.spam
        categories += run.categories
        automatic += run.automatic
        senders += run.senders
        notes += run.notes
        for line in run.unread:
            log.warning("%s", printable(line))
    labels, guessed = np.array(spam, bool), np.array(automatic, bool)
    about = None, guessed, archive.archive(), np.array(senders, np.uint32)
    return [Corpus(s.vectors(), labels, categories, *about) for s in shelves], notes


class Corpus:
    """Messages in delivery order."""

    def __init__(
        self,
        vectors: Iterable[Slots],
        spam: NDArray[np.bool_],
        categories: list[str],
        importance: NDArray[np.float64] | None = None,
        automatic: NDArray[np.bool_] | None = None,
        mail: Archive | None = None,
        senders: Slots | None = None,
    ) -> None:
        self.vectors = vectors if isinstance(vectors, Vectors) else Vectors.of(vectors)
        self.spam = spam
        self.categories = categories
        self.importance = importance  # how much each counts in the fit; else all 1
        self.automatic = automatic  # whose category is the tagger's guess; else nobody's
        # A hash of the address in From, or 0 if it is not known.
        self.senders = np.zeros(len(spam), np.uint32) if senders is None else senders
        self.mail = mail or Archive.of([None] * len(spam))

    @staticmethod
    def read(
        examples: Iterable[Example],
        config: Config,
        executor: Executor = in_process,
        most_kept: int | None = None,
    ) -> "Corpus":
        return read_corpora(examples, [config.features], config, executor, None, most_kept)[0][0]

    @staticmethod
    def read_noting(
        examples: Iterable[Example],
        config: Config,
        note: Callable[[Example, Sample], T],
        executor: Executor = in_process,
    ) -> tuple["Corpus", list[T]]:
        (corpus,), notes = read_corpora(examples, [config.features], config, executor, note)
        return corpus, notes

    def __len__(self) -> int:
        return len(self.vectors)

    def features(self) -> int:
        return int(self.vectors.sizes().sum())

    def part(self, rows: Rows) -> "Corpus":
        return Corpus(
            self.vectors.part(rows),
            self.spam[rows],
            [self.categories[row] for row in rows],
            None if self.importance is None else self.importance[rows],
            None if self.automatic is None else self.automatic[rows],
            self.mail.part(rows),
            self.senders[rows],
        )

    def frequencies(self, rows: Rows) -> Counts:
        """In how many of these messages each feature stands."""
        counts: Counts = np.zeros(SIZE, np.int16 if len(self) < _FEW else np.int32)
        for batch in self.vectors.part(rows).batches():
            batch.count_into(counts)
        return counts

    def holding(self, signals: list[int]) -> NDArray[np.bool_]:
        """A row for each message, which says whether it holds each of these signals' slots."""
        return np.concatenate([batch.holding(signals) for batch in self.vectors.batches()])

    def originals(self) -> Rows:
        """For each message, the first one whose text is nearly the same: often itself."""
        first: dict[bytes, int] = {}
        found = np.arange(len(self))
        prints = chain.from_iterable(map(Batch.fingerprints, self.vectors.batches()))
        for row, keys in enumerate(prints):
            found[row] = original = min([first.get(key, row) for key in keys], default=row)
            first.update(dict.fromkeys(keys, original))
        return found

    def folds(self, count: int) -> Rows:
        """Each message's fold: stretches of time within each class, near-duplicates together."""
        by_time = np.zeros(len(self), np.intp)
        for members in (self.spam, ~self.spam):
            by_time[members] = np.arange(members.sum()) * count // max(1, members.sum())
        together = by_time[self.originals()]
        # If one campaign is all the mail of its class, it has to be split.
        spread = all(
            len(set(together[members])) > 1 for members in (self.spam, ~self.spam) if members.any()
        )
        return together if spread else by_time
