"""A bounded sample of the site's labelled mail, kept for retraining.

`train` replaces it, and the nightly run keeps it up with the folders. A *mark* is a checksum of
where a message lies and how it is labelled there. The marks of the last run tell what is new.
"""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..mail.values import Example
from .database import Store, insertion
from .engine import Engine
from .serialise import DamagedError, unpack

log = logging.getLogger(__name__)

MOST_OF_A_CLASS = 2500

_OLDER = 0.2  # the share of a full class that is drawn from all earlier mail


class Packed(NamedTuple):
    id: int  # rises in delivery order
    key: str
    spam: bool
    category: str
    mail: bytes  # as `pack` made it
    mark: str = ""  # if it came from a folder that is followed
    owner: str = ""
    address: str = ""  # the one in From


def replace_samples(store: Store, samples: Iterable[Packed]) -> None:
    with store.writing() as db:
        db.execute("DELETE FROM samples")
        db.execute("DELETE FROM filed")  # so that the folders are read again
        _insert(db, samples)


def add_samples(store: Store, samples: list[Packed], most: int = MOST_OF_A_CLASS) -> None:
    """Each takes the place of its owner's or nobody's copy, whatever label that had."""
    with store.writing() as db:
        _add(db, samples, most)


def known_marks(store: Store, node: str) -> set[str]:
    return {mark for (mark,) in store.rows("SELECT mark FROM filed WHERE node = ?", node)}


def follow_marks(
    store: Store, node: str, new: set[str], gone: set[str], samples: list[Packed]
) -> None:
    """Spam that was expunged is still spam. Ham that was deleted may never have been wanted."""
    with store.writing() as db:
        query = "INSERT INTO filed (node, mark) VALUES (?, ?) ON CONFLICT DO NOTHING"
        db.executemany(query, ((node, mark) for mark in new))
        db.executemany("DELETE FROM filed WHERE node = ? AND mark = ?", ((node, m) for m in gone))
        ham = db.execute("SELECT id, mark FROM samples WHERE spam = 0").fetchall()
        _delete(db, [number for number, mark in ham if mark in gone])
        _add(db, samples, MOST_OF_A_CLASS)


def _add(db: Engine, samples: list[Packed], most: int) -> None:
    latest = {(sample.key, sample.owner): sample for sample in samples}
    last = db.execute("SELECT coalesce(max(id), 0) FROM samples").fetchall()[0][0]
    db.executemany("DELETE FROM samples WHERE key = ? AND owner IN (?, '')", latest)
    _insert(db, (each._replace(id=n) for n, each in enumerate(latest.values(), last + 1)))
    older = int(_OLDER * most)
    for spam in (0, 1):
        query = "SELECT key, id FROM samples WHERE spam = ? ORDER BY id DESC"
        earlier = db.execute(query, [spam]).fetchall()[most - older :]
        # Keys are checksums, so the lowest are a fair draw, and much the same one every night.
        _delete(db, [number for _, number in sorted(map(tuple, earlier))[older:]])


def _insert(db: Engine, samples: Iterable[Packed]) -> None:
    now, query = time.time(), insertion("samples", ("time", *Packed._fields))
    db.executemany(query, ((now, *sample) for sample in samples))


def _delete(db: Engine, ids: list[int]) -> None:
    db.executemany("DELETE FROM samples WHERE id = ?", ([number] for number in ids))


def stored_samples(store: Store) -> Iterator[Example]:
    """In delivery order, each named by its key."""
    for key, spam, category, mail, owner in store.rows(
        "SELECT key, spam, category, mail, owner FROM samples ORDER BY id"
    ):
        try:
            yield Example(key, unpack(mail), bool(spam), category, owner=owner)
        except DamagedError:
            log.warning("sample %s is damaged, and is left out", key)
