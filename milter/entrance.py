"""What the entrances have in common: whom they admit, what they call, how they start and stop."""

import asyncio
import logging
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from itertools import filterfalse

from ..config import Config
from ..mail.values import Envelope, Feedback, Scan, Verdict
from .access import is_allowed

log = logging.getLogger(__name__)

Peer = tuple[str, int] | str | bytes | None  # as `peername` gives it


class Entrance:
    """Serves one listening socket. `config` returns the settings in force."""

    def __init__(
        self, scan: Scan, config: Callable[[], Config], feedback: Feedback | None = None
    ) -> None:
        self.scan = scan
        self.config = config
        self.feedback = feedback

    def admits(self, peer: Peer) -> bool:
        # A Unix socket has no address; its file's permissions say who may connect.
        if isinstance(peer, str | bytes):
            return True
        return peer is not None and is_allowed(peer[0], self.config().allow)

    def is_honeypot(self, recipient: str) -> bool:
        """Never without `feedback`, since there would be nowhere to keep the mail."""
        honeypots = self.config().learning.honeypots
        return bool(honeypots and self.feedback) and recipient.lower() in _folded(honeypots)

    def part_recipients(self, recipients: list[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The real recipients, and the honeypots."""
        return (
            tuple(filterfalse(self.is_honeypot, recipients)),
            tuple(filter(self.is_honeypot, recipients)),
        )

    async def trap(self, raw: bytes, envelope: Envelope, verdict: Verdict) -> None:
        if self.feedback and envelope.recipients:
            await self.feedback.trap(raw, envelope, verdict)

    async def judge(self, raw: bytes, envelope: Envelope) -> Verdict:
        """Never raises."""
        try:
            return await self.scan(raw, envelope)
        except Exception:
            log.exception("the scan failed, so the message goes on unscanned")
            return Verdict.failed("error", own_id=self.config().authentication.own_id)


class StreamEntrance(Entrance, ABC):
    """An entrance that gives each connection a task."""

    def __init__(
        self, scan: Scan, config: Callable[[], Config], feedback: Feedback | None = None
    ) -> None:
        super().__init__(scan, config, feedback)
        self._tasks: set[asyncio.Task[None]] = set()
        self._listener: asyncio.Server | None = None

    async def start(self, sock: socket.socket) -> None:
        listen = (
            asyncio.start_unix_server if sock.family == socket.AF_UNIX else asyncio.start_server
        )
        self._listener = await listen(self._accept, sock=sock, backlog=socket.SOMAXCONN)

    async def _close(self, patience: float | None) -> None:
        """Stop accepting, and wait for the connections; after `patience` seconds, end them."""
        if self._listener:
            self._listener.close()
        await asyncio.sleep(0)  # a connection that was just accepted gets its task
        while self._tasks:
            _, late = await asyncio.wait(self._tasks, timeout=patience)
            for task in late:
                task.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._serve(reader, writer))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    @abstractmethod
    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """One connection, from start to end."""


@lru_cache(maxsize=4)
def _folded(addresses: tuple[str, ...]) -> frozenset[str]:
    return frozenset(address.strip().lower() for address in addresses)
