"""A lasting way to the store, which outlives a failure, a replaced file and a new setting."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ..config.settings import Config
from .database import DEADLINE, Store, StoreError, is_shared, store_path

T = TypeVar("T")

AWAY_SECONDS = 5.0  # after a shared store has failed, in which no lesson waits for it again


def outbox_of(config: Config) -> str:
    """A store like any other, for what could not go to the shared one yet."""
    return str(Path(config.state_dir, "outbox"))


class Access:
    """For one thread. `wait` and `deadline` are those of `Store`."""

    def __init__(self, wait: float, deadline: float = DEADLINE) -> None:
        self.away: str | None = None  # why `deposit` is using the outbox
        self._patience = wait, deadline
        self._store: Store | None = None
        self._opened: object = None
        self._next_try = 0.0

    def run(self, place: str, job: Callable[[Store], T]) -> T:
        """The store is made if there is none."""
        try:
            if self._store is None or self._opened != _identity(place):
                self.close()
                self._store = Store(place, *self._patience)
                self._opened = _identity(place)
            return job(self._store)
        except BaseException:
            self.close()
            raise
        finally:
            if self._store and self._store.read_only:
                self.close()  # while it is open, no thread of this process can write

    def deposit(self, config: Config, job: Callable[[Store], T]) -> T:
        """For a job that gives something to keep. If a shared store fails, the outbox takes it."""
        if not config.store:
            return self.run(config.state_dir, job)
        if time.monotonic() >= self._next_try:
            try:
                self.away = None
                return self.run(config.store, job)
            except StoreError as error:
                self.away, self._next_try = str(error), time.monotonic() + AWAY_SECONDS
        return self.run(outbox_of(config), job)

    def close(self) -> None:
        if self._store:
            self._store.close()
        self._store = None


def _identity(place: str) -> object:
    if not is_shared(place):
        with contextlib.suppress(OSError):
            file = store_path(place).stat()
            return file.st_dev, file.st_ino
    return place
