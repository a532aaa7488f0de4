"""Keeps the lessons and correspondents in a process's pipeline the same as those in the store.

If the store cannot be read, what was last read stays in force.
"""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial
from itertools import count

from ..learning.follower import Follower
from ..pipeline import Pipeline
from .store_thread import StoreThread

POLL = 0.25  # seconds between looks
FIRST_LOOK = 5.0  # seconds that a new process waits for the lessons before it serves without
FIRST_TRIES = 3  # on a full disk, processes that open the store at once can fail each other


class LessonPoller:
    def __init__(self, pipeline: Callable[[], Pipeline]) -> None:
        self._pipeline = pipeline
        self.store_thread = StoreThread(lambda: pipeline().config, wait=0.2)
        self._follower = Follower()
        self._looked = asyncio.Event()
        self._task = asyncio.create_task(self._follow())

    async def ready(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._looked.wait(), FIRST_LOOK)

    async def close(self) -> None:
        self._task.cancel()
        await self.store_thread.close(1.0)

    async def look(self) -> None:
        """Now, and not only at the next turn."""
        if self.store_thread.exists():
            await self.store_thread.run(partial(self._follower.follow, self._pipeline()))
        else:
            self.store_thread.fault = None
            self._follower.unlearn(self._pipeline())

    async def _follow(self) -> None:
        for look in count(1):
            await self.look()
            if not self.store_thread.fault or look >= FIRST_TRIES:
                self._looked.set()
            await asyncio.sleep(POLL)
