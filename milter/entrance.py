"""What the entrances have in common: whom they admit, what they call, how they start and stop."""

import asyncio
import logging
import math
import socket
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from itertools import filterfalse
from time import monotonic
from typing import Literal, Protocol

from ..config.settings import Config
from ..mail.values import (
    TOO_LARGE,
    Clearance,
    Copy,
    Envelope,
    Fate,
    Feedback,
    Heading,
    Reason,
    Scan,
    Verdict,
)
from ..policy.refusal import Refusal
from .access import is_allowed
from .budget import Budget, Tenant

log = logging.getLogger(__name__)

SWEEP_SECONDS = 1.0  # between looks at the clocks of all clients: cheaper than a timer for each
STOP_SWEEP_SECONDS = 0.05
TURN_SECONDS = 0.002  # between large reads while several clients send that much
LOG_SECONDS = 1.0  # between lines about one limit, which a flood would hit thousands of times
JOURNALLED_A_MINUTE = 60  # refusals for size, so that a flood cannot crowd out other entries

Peer = tuple[str, int] | str | bytes | None  # as `peername` gives it
Limit = Literal["message_size", "connections", "buffered_bytes"]


class Counters(Protocol):
    """Where an entrance reports the mail that never reaches `scan`, and each message's fate."""

    def refused(self, limit: Limit) -> None: ...

    def unscanned(self, envelope: Envelope, verdict: Verdict, size: int) -> None: ...

    def settled(self, envelope: Envelope, verdict: Verdict, fate: Fate) -> None: ...

    def delivered(self, queue_id: str, copy: Copy, fate: Fate) -> None: ...


class Watch(Protocol):
    """Where an entrance shows our users' own mail. Neither method raises."""

    async def examine(
        self, user: str, raw: bytes | None, envelope: Envelope, size: int
    ) -> Clearance:
        """Whether it may go. `user` is the login, or "". `raw` is None if it could not be held."""

    async def count(self, clearance: Clearance) -> None:
        """The message has gone out. One that is deferred after all is counted when it returns."""


class Client(Tenant, asyncio.Protocol):
    """One connection to an entrance."""

    def check(self, now: float) -> None:
        """End it if the client has had its time."""
        raise NotImplementedError


class Entrance(ABC):
    """Serves one listening socket. `config` returns the settings in force."""

    first_to_meet_mail = True  # so that incoming mail which it refuses is in no other's entry

    def __init__(
        self,
        scan: Scan,
        config: Callable[[], Config],
        feedback: Feedback | None = None,
        budget: Budget | None = None,
        counters: Counters | None = None,
        watch: Watch | None = None,
    ) -> None:
        self.scan = scan
        self.config = config
        self.feedback = feedback
        self.budget = budget or Budget(config)
        self.counters = counters
        self.watch = watch
        self.clients: set[Client] = set()
        self.stopped_at = math.inf
        self._listener: asyncio.Server | None = None
        self._sweeper: asyncio.TimerHandle | None = None
        self._logged: dict[Limit, float] = {}
        self._oversized = deque([-math.inf] * JOURNALLED_A_MINUTE, JOURNALLED_A_MINUTE)
        self._refusal: Refusal | None = None
        self._turns: deque[Callable[[], None]] = deque()

    @property
    def refusal(self) -> Refusal:
        """Under the settings in force."""
        if self._refusal is None or self._refusal.config is not self.config():
            self._refusal = Refusal(self.config())
        return self._refusal

    @property
    def stopping(self) -> bool:
        return self.stopped_at < math.inf

    async def start(self, sock: socket.socket) -> None:
        self.loop = loop = asyncio.get_running_loop()
        listen = loop.create_unix_server if sock.family == socket.AF_UNIX else loop.create_server
        self._listener = await listen(self._client, sock=sock, backlog=socket.SOMAXCONN)
        self._keep_sweeping()

    async def stop(self) -> None:
        """Stop accepting, and return when the clients are done or have had their time."""
        self.stopped_at = monotonic()
        if self._listener and self._sweeper:
            self._listener.close()
            self._sweeper.cancel()
        await asyncio.sleep(0)  # a connection that was just accepted joins `clients`
        while self.clients:
            await asyncio.sleep(STOP_SWEEP_SECONDS)
            self._sweep()

    def forget(self, client: Client) -> None:
        self.clients.discard(client)
        self.budget.leave(client)

    def take_turn(self, go_on: Callable[[], None]) -> None:
        """Let a client that sends much read on, one such client at a time, with others between."""
        self._turns.append(go_on)
        if len(self._turns) == 1:
            self.loop.call_soon(self._next_turn)

    def _next_turn(self) -> None:
        go_on = self._turns.popleft()
        if self._turns:
            # The first wait may be spent on the read itself. The second is for other clients.
            self.loop.call_later(TURN_SECONDS, self.loop.call_later, TURN_SECONDS, self._next_turn)
        go_on()

    def refused(self, limit: Limit) -> None:
        if self.counters:
            self.counters.refused(limit)
        if (now := monotonic()) - self._logged.get(limit, -math.inf) >= LOG_SECONDS:
            self._logged[limit] = now
            value = getattr(self.config().limits, limit)
            log.warning("refused mail: over limits.%s (%d)", limit, value)

    def refused_for_size(self, envelope: Envelope) -> None:
        """Each is counted, and as many are journalled as there is room for."""
        self.refused("message_size")
        if self.first_to_meet_mail and (now := monotonic()) - self._oversized[0] >= 60:
            self._oversized.append(now)
            # With a key of its own, it is not taken for a new try of other unread mail.
            verdict = Verdict.failed("size")._replace(heading=Heading(TOO_LARGE))
            self.settled(envelope, self._explained(verdict), Fate("refused"))

    def _explained(self, verdict: Verdict) -> Verdict:
        text = f"larger than the {self.config().limits.message_size:,} bytes that the filter takes"
        return verdict._replace(reasons=(Reason(TOO_LARGE, 0.0, text),))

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
        if not self.config().learning.honeypots:
            return tuple(recipients), ()
        return (
            tuple(filterfalse(self.is_honeypot, recipients)),
            tuple(filter(self.is_honeypot, recipients)),
        )

    async def judge(self, raw: bytes, envelope: Envelope) -> Verdict:
        """Never raises."""
        try:
            return await self.scan(raw, envelope)
        except Exception:
            log.exception("the scan failed, so the message goes on unscanned")
            return Verdict.failed("error", own_id=self.config().authentication.own_id)

    def defers(self, verdict: Verdict) -> bool:
        """Whether the message must come again, because other mail left no time to scan it."""
        return verdict.overloaded and not self.config().actions.shadow

    def too_big_to_scan(self, envelope: Envelope, size: int) -> Verdict:
        """The verdict on a message that goes on for its size. It is counted and journalled."""
        verdict = Verdict.failed("size", own_id=self.config().authentication.own_id)
        if self.counters:
            self.counters.unscanned(envelope, verdict, size)
        self.settled(envelope, self._explained(verdict), Fate("passed"))
        return verdict

    def settled(self, envelope: Envelope, verdict: Verdict, fate: Fate) -> None:
        """Say what became of a message that was judged, once for each time that it came."""
        if self.counters:
            self.counters.settled(envelope, verdict, fate)

    @abstractmethod
    def _client(self) -> Client:
        """The protocol for a new connection."""

    def _keep_sweeping(self) -> None:
        self._sweeper = self.loop.call_later(SWEEP_SECONDS, self._keep_sweeping)
        self.budget.follow_settings()
        self._sweep()

    def _sweep(self) -> None:
        now = monotonic()
        for client in list(self.clients):
            if not client.busy:
                client.check(now)


@lru_cache(maxsize=4)
def _folded(addresses: tuple[str, ...]) -> frozenset[str]:
    return frozenset(address.strip().lower() for address in addresses)
