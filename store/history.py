"""The model's history: changing the file in force, the one kept for rollback, and the record."""

import contextlib
import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..config import Config
from ..errors import MailsiftError
from ..model.file import STARTER_PATH, dump_model, load_model
from ..model.scorer import Model
from .database import Store
from .files import make_folder, write_atomically


class BusyError(MailsiftError):
    """Another process is changing the model."""


class Entry(NamedTuple):
    """A row of the table `models`."""

    event: str  # trained, retrained, refused, rolled back or rebuilt
    ham: int
    spam: int
    note: str
    cost: float | None = None
    cost_before: float | None = None
    digest: str = ""  # of the model that went live
    basis: str = ""
    last_lesson: int = 0  # the newest that there was; 0 for `train`, which sees none
    from_scratch: bool = False


def record(store: Store, entry: Entry) -> None:
    names, marks = ", ".join(entry._fields), ", ?" * len(entry)
    with store.writing() as db:
        db.execute(f"INSERT INTO models (time, {names}) VALUES (?{marks})", (time.time(), *entry))


def entries(store: Store) -> list[Entry]:
    """Newest first."""
    rows = store.rows(f"SELECT {', '.join(Entry._fields)} FROM models ORDER BY id DESC")
    return [Entry(*row) for row in rows]


def basis_of(store: Store, config: Config, last_lesson: int) -> str:
    """Changes with anything that would make a retrain up to this lesson come out otherwise."""
    (samples,) = store.rows("SELECT count(*), max(time) FROM samples")
    (lessons,) = store.rows("SELECT count(*), max(id) FROM lessons WHERE id <= ?", last_lesson)
    settings = config.features, config.training, config.decision
    return _digest(msgspec.json.encode([*samples, *lessons, *settings]))


def digest_of(model: Model) -> str:
    return _digest(model.weights.tobytes())


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


@contextlib.contextmanager
def model_lock(path: Path, wait: bool) -> Iterator[None]:
    """One change of this model at a time. The lock is on its folder, and ends with the process."""
    make_folder(path.parent)
    descriptor = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise BusyError("Another retrain, train or rollback is at work.") from None
        yield
    finally:
        os.close(descriptor)


def previous_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.previous")


def install(path: Path, model: Model) -> str:
    """Put the model in force and return its digest. The one before is kept, if it was usable."""
    try:
        before = load_model(path if os.path.lexists(path) else STARTER_PATH)
    except MailsiftError:
        before = None
    # In this order, a full disk leaves the model in force where it is.
    if before:
        write_atomically(previous_path(path), dump_model(before))
    write_atomically(path, dump_model(model))
    return digest_of(model)
