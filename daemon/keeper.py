"""The daemon's way to the store: a thread with one connection, so that no event loop waits."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ..config import Config
from ..store.database import Store, StoreError, store_path
from .watch import stamp

log = logging.getLogger(__name__)

T = TypeVar("T")


class Keeper:
    """Runs jobs in order. After a failure, or if the file was replaced, it opens the store anew."""

    def __init__(self, config: Callable[[], Config], wait: float) -> None:
        """`wait` is seconds for a lock."""
        self.fault: str | None = None  # why the last job failed
        self._config, self._wait = config, wait
        self._thread = ThreadPoolExecutor(1)
        self._store: Store | None = None
        self._file: tuple[int, ...] = ()

    def exists(self) -> bool:
        """False only if it is surely absent. One that is out of reach is a fault to be told."""
        try:
            store_path(self._config().state_dir).stat()
        except OSError as error:
            if isinstance(error, FileNotFoundError | NotADirectoryError):
                if self._store:
                    self._thread.submit(self._disconnect)
                return False
        return True

    def run(self, job: Callable[[Store], T]) -> "asyncio.Future[T | None]":
        """The job's result, or None if it failed. The store is made if there is none."""
        return asyncio.get_running_loop().run_in_executor(self._thread, self._run, job)

    async def close(self, patience: float) -> None:
        """Give the waiting jobs so many seconds, then finish the one in hand and drop the rest."""
        closed = asyncio.get_running_loop().run_in_executor(self._thread, self._disconnect)
        await asyncio.wait([closed], timeout=patience)
        await asyncio.to_thread(self._thread.shutdown, cancel_futures=True)

    def _run(self, job: Callable[[Store], T]) -> T | None:
        try:
            result = job(self._connected())
        except Exception as error:  # the message boundary: no job may end the service
            if not isinstance(error, StoreError) and str(error) != self.fault:
                log.exception("work on the store failed")
            self.fault = str(error)
            self._disconnect()
            return None
        self.fault = None
        return result

    def _connected(self) -> Store:
        folder = self._config().state_dir
        if self._store is None or self._file != (stamp(store_path(folder)) or ())[:2]:
            self._disconnect()
            self._store = Store(folder, self._wait)
            self._file = (stamp(self._store.path) or ())[:2]
        return self._store

    def _disconnect(self) -> None:
        if self._store:
            self._store.close()
        self._store = None
