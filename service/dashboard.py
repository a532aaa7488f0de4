"""Runs the dashboard or the users' page in a thread of its own, so that no page stalls the rest."""

import asyncio
import contextlib
import logging
import socket
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future

from ..pipeline import Pipeline
from .control import Status
from .lesson_poller import LessonPoller

log = logging.getLogger(__name__)

STOP_SECONDS = 3.0


class Dashboard:
    def __init__(
        self,
        name: str,
        sock: socket.socket,
        pipeline: Callable[[], Pipeline],
        status: Callable[[], Status],
    ) -> None:
        """`name` is that of its listener."""
        self._name = name
        self.problem: str | None = None
        self._sock, self._pipeline, self._status = sock, pipeline, status
        self._stopping: Future[None] = Future()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    async def close(self) -> None:
        if not self._stopping.done():
            self._stopping.set_result(None)
        await asyncio.to_thread(self._thread.join, STOP_SECONDS)

    def _problems(self) -> list[str]:
        status = self._status()
        failing = (f"DNS is failing: {source}" for source, up in status.dns.items() if not up)
        return [*status.problems, *failing]

    def _run(self) -> None:
        try:
            with contextlib.suppress(asyncio.CancelledError):
                asyncio.run(self._serve())
        except Exception as error:  # mail must outlive the dashboard
            what = "the dashboard" if self._name == "web" else "the users' page"
            self.problem = f"{what} has stopped: {error}"
            log.exception("%s has stopped", what)
            self._sock.close()  # or browsers would wait for ever

    async def _serve(self) -> None:
        from ..dashboard.server import serve_dashboard
        from ..portal.server import serve_portal

        if self._name == "portal":
            await self._until_stopped(serve_portal(self._sock, self._pipeline))
            return
        poller = LessonPoller(self._pipeline)  # a pasted message is judged with the lessons
        try:
            serving = serve_dashboard(self._sock, self._pipeline, poller.look, self._problems)
            await self._until_stopped(serving)
        finally:
            await poller.close()

    async def _until_stopped(self, work: Coroutine[None, None, None]) -> None:
        serving = asyncio.create_task(work)
        asyncio.wrap_future(self._stopping).add_done_callback(lambda _: serving.cancel())
        await serving
