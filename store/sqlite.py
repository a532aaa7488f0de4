"""The store as one SQLite file, readable by the service alone.

On a full disk it opens for reading alone, and each write fails with the disk's error.
"""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..files import make_folder

_RETRY_SECONDS = 0.005
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE, sqlite3.SQLITE_IOERR_SHMOPEN)


def store_path(folder: str) -> Path:
    return Path(folder, "store.sqlite")


class Sqlite:
    errors: tuple[type[Exception], ...] = (sqlite3.Error, OSError)

    def __init__(self, folder: str, wait: float) -> None:
        self._path, self._wait = store_path(folder), wait
        self._open = contextlib.ExitStack()
        self.name = str(self._path)
        self._no_room: sqlite3.Error | None = None

    @property
    def read_only(self) -> bool:
        return self._no_room is not None

    def connect(self) -> None:
        self._create()
        try:
            self._connect("mode=rwc")
            self._use_write_ahead_log()
            self._db.executescript("PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON")
            self.version()
            self._no_room = self._held_to_reading()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode not in _NO_ROOM:
                raise
            self.close()
            self._no_room = error
            # Even a reader makes the log's index, a file. This one keeps it in memory.
            self._connect("mode=ro&readonly_shm=1")

    def _held_to_reading(self) -> sqlite3.Error | None:
        """A process has one index of the log. While that is a reader's, none of it can write."""
        self._db.execute("PRAGMA busy_timeout = 0")
        try:
            self._db.executescript("BEGIN IMMEDIATE; ROLLBACK")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_READONLY and os.access(self._path, os.W_OK):
                return error
        finally:
            self._db.execute(f"PRAGMA busy_timeout = {self._wait * 1000:.0f}")
        return None

    def _use_write_ahead_log(self) -> None:
        """Of two that switch a new file at once, SQLite fails one without waiting for the lock."""
        deadline = time.monotonic() + self._wait
        while True:
            try:
                self._db.executescript("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            time.sleep(_RETRY_SECONDS)

    def _connect(self, options: str) -> None:
        uri = f"{self._path.absolute().as_uri()}?{options}"
        self._db = sqlite3.connect(uri, self._wait, isolation_level=None, uri=True)
        self._open.callback(self._db.close)
        self._db.row_factory = sqlite3.Row

    def close(self) -> None:
        self._open.close()

    def execute(self, query: str, values: Sequence[object] = ()) -> sqlite3.Cursor:
        return self._db.execute(query, values)

    def executemany(self, query: str, rows: Iterable[Sequence[object]]) -> None:
        self._db.executemany(query, rows)

    @contextlib.contextmanager
    def transaction(self, alone: bool) -> Iterator[None]:
        """SQLite has one writer at a time, asked for or not."""
        if self._no_room:
            raise sqlite3.OperationalError(f"{self._no_room}; is the disk full?")
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def version(self) -> int:
        return int(self._db.execute("PRAGMA user_version").fetchall()[0][0])

    def set_version(self, version: int) -> None:
        self._db.execute(f"PRAGMA user_version = {version}")

    def _create(self) -> None:
        """What root makes belongs to the folder's owner. SQLite gives its side files the same."""
        make_folder(self._path.parent)
        with contextlib.suppress(FileExistsError):
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            if os.geteuid() == 0:
                folder = self._path.parent.stat()
                os.fchown(descriptor, folder.st_uid, folder.st_gid)
            os.close(descriptor)
