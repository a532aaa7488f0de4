"""The mail of a site's fit: what was given or kept, and then the lessons."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from zlib import crc32

import numpy as np

from ..config.settings import Config
from ..mail.addresses import login_of
from ..mail.values import Example
from ..model.lessons import SITE
from ..model.training.corpus import Corpus, Rows, read_corpora
from ..model.training.executor import Executor, in_process
from ..store.database import Store
from ..store.lessons import bodiless_lessons, sparing_reports, stored_lessons
from ..store.samples import stored_samples
from .sampler import key_of_example
from .training import MOST_HELD_OUT


class Material(NamedTuple):
    corpus: Corpus
    keys: list[str]
    names: list[str]
    sparing: frozenset[str] = frozenset()  # the keys of reports that spare their senders

    def part(self, rows: Rows) -> "Material":
        keys, names = ([each[row] for row in rows.tolist()] for each in (self.keys, self.names))
        return Material(self.corpus.part(rows), keys, names)

    def then(self, more: "Material") -> "Material":
        if not more.keys:
            return self
        keys, names = self.keys + more.keys, self.names + more.names
        return Material(self.corpus.then(more.corpus), keys, names)


def _key_and_name(example: Example, _: object) -> tuple[str, str]:
    return key_of_example(example), example.name


def read_mail(
    examples: Iterable[Example], config: Config, executor: Executor = in_process
) -> Material:
    (corpus,), notes = read_corpora(
        examples, [config.features], config, executor, _key_and_name, MOST_HELD_OUT
    )
    return Material(corpus, [key for key, _ in notes], [name for _, name in notes])


def read_samples(store: Store, config: Config) -> Material:
    corpus, keys = Corpus.read_noting(stored_samples(store), config, lambda each, _: each.name)
    return Material(corpus, keys, keys)


def read_lessons(store: Store, config: Config, last: int) -> Material:
    """Up to this id. One from the dashboard has no body, and serves by its vector."""
    keys = {}

    def examples() -> Iterator[Example]:
        for user, key, example in stored_lessons(store, last):
            keys[example.name] = key
            yield example._replace(owner=login_of(user))

    corpus, names = Corpus.read_noting(examples(), config, lambda each, _: each.name)
    rows = bodiless_lessons(store, config.features, last)
    bodiless = Corpus(
        (np.frombuffer(row["vector"], "<u4") for row in rows),
        np.array([row["spam"] for row in rows], bool),
        [""] * len(rows),
        senders=np.array([crc32(row["address"].encode()) for row in rows], np.uint32),
        owners=[login_of(row["user"]) for row in rows],
    )
    lessons = Material(corpus, [keys[name] for name in names], names).then(
        Material(bodiless, [row["key"] for row in rows], [f"lesson {row['id']}" for row in rows])
    )
    lessons.corpus.taught[:] = True
    return lessons._replace(sparing=sparing_reports(store))


def combine(mail: Material, lessons: Material) -> Material:
    """A lesson takes the place of a copy with the other label, unless that is someone else's.

    A report that spares its sender is left out if there is no good mail of that sender to set
    against it, or the fit would blame all that they write.
    """
    said = defaultdict(list)
    for key, *word in zip(lessons.keys, lessons.corpus.owners, lessons.corpus.spam, strict=True):
        said[key].append(word)
    stands = [
        not any(other != spam and (not owner or user in (owner, SITE)) for user, other in said[key])
        for key, owner, spam in zip(mail.keys, mail.corpus.owners, mail.corpus.spam, strict=True)
    ]
    whole = mail.part(np.flatnonzero(stands)).then(lessons)
    corpus = whole.corpus
    sparing = (
        corpus.taught & corpus.spam & np.array([k in lessons.sparing for k in whole.keys], bool)
    )
    left_out = sparing & ~np.isin(corpus.senders, np.setdiff1d(corpus.senders[~corpus.spam], [0]))
    return whole.part(np.flatnonzero(~left_out)) if left_out.any() else whole
