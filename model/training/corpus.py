"""Training mail as vectors, and the folds that it is cut into."""

import logging
import sys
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
from ...features.groups import Sample, Slots, vectorise
from ...mail.printable import printable
from ...mail.reading import read
from ...mail.values import Example
from ..categories import guess_category
from .archive import Archive, ArchiveWriter
from .batch import Batch, Bools
from .campaigns import first_of_campaign
from .executor import Executor, T, in_process, portable
from .vectors import Rows as Rows
from .vectors import Shelf, Vectors

log = logging.getLogger(__name__)

Note = Callable[[Example, Sample], Any]

_RUN, _RUN_BYTES = 200, 4 << 20  # of mail in one task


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
    owners: list[str] = []
    archive, under_way = ArchiveWriter(most_kept), deque[list[Example]]()

    def task(mail: list[Example]) -> Callable[[], Extracted]:
        under_way.append(mail)
        return partial(_extract, mail, feature_sets, config, note)

    for run in executor(map(task, _runs(examples))):
        mail = under_way.popleft()
        for place in run.taken:
            archive.add(mail[place])
            owners.append(sys.intern(mail[place].owner))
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
    about = guessed, archive.archive(), np.array(senders, np.uint32), owners
    return [Corpus(s.vectors(), labels, categories, *about) for s in shelves], notes


class Corpus:
    """Messages in delivery order."""

    def __init__(
        self,
        vectors: Iterable[Slots],
        spam: NDArray[np.bool_],
        categories: list[str],
        automatic: Bools | None = None,
        mail: Archive | None = None,
        senders: Slots | None = None,
        owners: list[str] | None = None,
        taught: Bools | None = None,
    ) -> None:
        self.vectors = vectors if isinstance(vectors, Vectors) else Vectors.of(vectors)
        self.spam = spam
        self.categories = categories
        # Whose category is the tagger's guess.
        self.automatic = np.zeros(len(spam), bool) if automatic is None else automatic
        self.mail = mail or Archive.of([None] * len(spam))
        # A hash of the address in From, or 0 if it is not known.
        self.senders = np.zeros(len(spam), np.uint32) if senders is None else senders
        self.owners = owners or [""] * len(spam)  # who gave each label; "" for the admin
        self.taught = np.zeros(len(spam), bool) if taught is None else taught  # by a lesson
        self._originals: Rows | None = None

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

    def classes(self, among: Bools | None = None) -> tuple[int, int]:
        """How many hams and how many spams there are."""
        spam = self.spam if among is None else self.spam[among]
        return int((~spam).sum()), int(spam.sum())

    def part(self, rows: Rows) -> "Corpus":
        return Corpus(
            self.vectors.part(rows),
            self.spam[rows],
            [self.categories[row] for row in rows],
            self.automatic[rows],
            self.mail.part(rows),
            self.senders[rows],
            [self.owners[row] for row in rows],
            self.taught[rows],
        )

    def then(self, more: "Corpus") -> "Corpus":
        """These messages, and after them those."""
        return Corpus(
            Vectors.of_batches(chain(self.vectors.batches(), more.vectors.batches())),
            np.append(self.spam, more.spam),
            self.categories + more.categories,
            np.append(self.automatic, more.automatic),
            Archive.of(chain(self.mail, more.mail)),
            np.append(self.senders, more.senders),
            self.owners + more.owners,
            np.append(self.taught, more.taught),
        )

    def holding(self, signals: list[int]) -> NDArray[np.bool_]:
        """A row for each message, which says whether it holds each of these signals' slots."""
        return np.concatenate([batch.holding(signals) for batch in self.vectors.batches()])

    def originals(self) -> Rows:
        """For each message, the first one whose text is nearly the same: often itself."""
        if self._originals is None:
            self._originals = first_of_campaign(self.vectors)
        return self._originals

    def are_originals(self) -> Bools:
        first: Bools = self.originals() == np.arange(len(self))
        return first

    def folds(self, count: int) -> Rows:
        """Each message's fold: stretches of time within each class, near-duplicates together."""

        def in_stretches(among: Bools) -> Rows:
            stretch = np.zeros(len(self), np.intp)
            for members in (among & self.spam, among & ~self.spam):
                stretch[members] = np.arange(members.sum()) * count // max(1, members.sum())
            return stretch

        together = in_stretches(self.are_originals())[self.originals()]
        # If one campaign is all the mail of its class, it has to be split.
        spread = all(
            len(set(together[members])) > 1 for members in (self.spam, ~self.spam) if members.any()
        )
        return together if spread else in_stretches(np.ones(len(self), bool))
