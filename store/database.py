"""The store: one SQLite file in the state folder, readable by the service alone.

Its schema version is `PRAGMA user_version`, the number of MIGRATIONS that it has had. A released
migration is never edited; a change is a new one at the end. Every failure is a StoreError, which
callers on the path of mail must survive.
"""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from ..errors import MailsiftError
from .files import make_folder

MIGRATIONS = (
    """
    CREATE TABLE journal (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, key TEXT NOT NULL, entrance TEXT NOT NULL,
        queue_id TEXT, client TEXT, sender TEXT, recipients TEXT NOT NULL, author TEXT NOT NULL,
        subject TEXT NOT NULL, verdict TEXT NOT NULL, score REAL NOT NULL,
        threshold REAL NOT NULL, reasons TEXT NOT NULL, envelope TEXT NOT NULL, evidence TEXT
    );
    CREATE INDEX journal_by_time ON journal (time);
    CREATE INDEX journal_by_key ON journal (key);
    CREATE TABLE lessons (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, user TEXT NOT NULL,
        key TEXT NOT NULL, spam INTEGER NOT NULL, source TEXT NOT NULL, author TEXT NOT NULL,
        subject TEXT NOT NULL, score_before REAL NOT NULL, score_after REAL NOT NULL,
        envelope TEXT NOT NULL, evidence TEXT, features TEXT NOT NULL, vector BLOB NOT NULL,
        mail BLOB NOT NULL, UNIQUE (user, key)
    );
    CREATE TABLE samples (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, key TEXT NOT NULL UNIQUE,
        spam INTEGER NOT NULL, category TEXT NOT NULL, mail BLOB NOT NULL
    );
    CREATE TABLE caught (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, key TEXT NOT NULL, sender TEXT,
        recipients TEXT NOT NULL, subject TEXT NOT NULL, mail BLOB NOT NULL
    );
    CREATE TABLE correspondents (
        user TEXT NOT NULL, kind TEXT NOT NULL, value TEXT NOT NULL, time REAL NOT NULL,
        PRIMARY KEY (user, kind, value)
    ) WITHOUT ROWID;
    CREATE INDEX correspondents_by_time ON correspondents (time);
    CREATE TABLE imap_folders (
        user TEXT NOT NULL, host TEXT NOT NULL, folder TEXT NOT NULL, validity INTEGER NOT NULL,
        next_uid INTEGER NOT NULL, renumbered INTEGER NOT NULL, PRIMARY KEY (user, host, folder)
    ) WITHOUT ROWID;
    CREATE TABLE imap_messages (
        user TEXT NOT NULL, host TEXT NOT NULL, digest TEXT NOT NULL, key TEXT NOT NULL,
        state TEXT NOT NULL, validity INTEGER, uid INTEGER, PRIMARY KEY (user, host, digest)
    ) WITHOUT ROWID;
    CREATE INDEX imap_messages_by_key ON imap_messages (key);
    CREATE TABLE models (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, event TEXT NOT NULL, ham INTEGER NOT NULL,
        spam INTEGER NOT NULL, cost REAL, cost_before REAL, note TEXT NOT NULL,
        digest TEXT NOT NULL DEFAULT '', basis TEXT NOT NULL DEFAULT '',
        last_lesson INTEGER NOT NULL DEFAULT 0, from_scratch INTEGER NOT NULL DEFAULT 0
    )
    """,
)


class StoreError(MailsiftError):
    """The store is locked, full, damaged or out of reach."""


def store_path(state_dir: str) -> Path:
    return Path(state_dir, "store.sqlite")


class Store:
    """One connection, for one thread. Rows have their columns by name."""

    def __init__(self, state_dir: str, wait: float = 10.0) -> None:
        """Open the store, making or migrating it if need be. `wait` is seconds for a lock."""
        self.path = store_path(state_dir)
        with self._errors():
            self._create()
            self._db = sqlite3.connect(self.path, wait, isolation_level=None)
            self._db.row_factory = sqlite3.Row
            try:
                self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON")
                self._migrate()
            except BaseException:
                self._db.close()
                raise

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._errors():
            return self._db.execute(query, values).fetchall()

    @contextlib.contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction: all of it is kept, or none."""
        with self._errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            raise StoreError(f"the store {self.path}: {cause}") from None

    def _create(self) -> None:
        """What root makes belongs to the folder's owner. SQLite gives its side files the same."""
        make_folder(self.path.parent)
        with contextlib.suppress(FileExistsError):
            descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            if os.geteuid() == 0:
                folder = self.path.parent.stat()
                os.fchown(descriptor, folder.st_uid, folder.st_gid)
            os.close(descriptor)

    def _version(self) -> int:
        version: int = self.rows("PRAGMA user_version")[0][0]
        if version > len(MIGRATIONS):
            raise StoreError(f"the store {self.path} is of a newer release: upgrade mailsift")
        return version

    def _migrate(self) -> None:
        if self._version() == len(MIGRATIONS):
            return
        with self.writing() as db:
            # Read again under the lock, since another process may have been first.
            for script in MIGRATIONS[self._version() :]:
                for statement in script.split(";"):
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
