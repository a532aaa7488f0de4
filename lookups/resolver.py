"""DNS for all checks: cached by TTL, shared while in flight, and quick to give up when dead.

`Resolver` lives as long as the settings do. `Lookups` is one message's use of it, and holds the
deadline: past it, only cached answers are given and all else raises LookupFailed. So a check ends
by itself with what it has, and none needs cancelling. A name can hold a list's key, so no name
goes into an error or a log.
"""

import asyncio
import logging
import math
import resource
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import dns.asyncquery
import dns.asyncresolver
import dns.exception
import dns.message
import dns.name
import dns.nameserver
import dns.rcode
import dns.resolver
from cachetools import TLRUCache

from ..config.settings import parse_resolver
from .errors import LookupFailed

log = logging.getLogger(__name__)

CACHE_BYTES = 16 * 1024 * 1024
MAX_TTL = 6 * 3600
MAX_NEGATIVE_TTL = 900
BARE_NEGATIVE_TTL = 60  # for a denial without the SOA record that would give its TTL
FAILURE_TTL = 5.0  # RFC 9520, 3.2
RETRY_DEAD = 5.0  # seconds between tests of a dead resolver


class Answer(NamedTuple):
    # TXT as joined bytes, the rest as text; a null MX is "". None if the lookup failed.
    records: tuple[Any, ...] | None
    expires: float  # by the monotonic clock
    size: int  # roughly, in bytes of memory
    exists: bool  # false for NXDOMAIN, which denies the name and not just this kind of record


class _Reply(NamedTuple):
    records: tuple[Any, ...] | None
    ttl: float
    exists: bool = True


def _name(text: str) -> dns.name.Name:
    # A backslash in mail is a character, not a zone file's escape.
    return dns.name.from_text(text.replace("\\", "\\\\"))


def _value(record: Any, rdtype: str) -> str | bytes:
    if rdtype == "TXT":
        return b"".join(record.strings)
    if rdtype in ("MX", "PTR"):
        target = record.exchange if rdtype == "MX" else record.target
        return b".".join(target.labels[:-1]).decode(errors="replace").lower()
    return str(record.address)


class Resolver:
    def __init__(self, server: str | None, timeout: float) -> None:
        self.timeout = timeout
        self.alive = True
        self._server = parse_resolver(server) if server else None
        self._stub: dns.asyncresolver.Resolver | None = None
        self._servers: list[tuple[str, int]] = []
        self._cache: TLRUCache[tuple[str, str], Answer] = TLRUCache(
            CACHE_BYTES,
            lambda _key, answer, _now: answer.expires,
            getsizeof=lambda answer: answer.size,
        )
        self._flights: dict[tuple[str, str], asyncio.Task[Answer]] = {}
        self._test: asyncio.Task[None] | None = None
        self._tested = self._heard = -math.inf
        # Each query has its own socket, for its random port. Leave most descriptors to the mail.
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._sockets = asyncio.Semaphore(files // 3 if 0 < files < 12288 else 4096)

    def cached(self, name: str, rdtype: str) -> Answer | None:
        return self._cache.get((name, rdtype))

    def ask(self, name: str, rdtype: str) -> asyncio.Task[Answer]:
        """The query in flight for this name, which is started if there is none."""
        key = (name, rdtype)
        if key not in self._flights:
            self._flights[key] = flight = asyncio.create_task(self._fly(name, rdtype))
            flight.add_done_callback(lambda _: self._flights.pop(key))
        return self._flights[key]

    def retry(self) -> None:
        """Test a dead resolver again in the background, if it is time."""
        if not self.alive and time.monotonic() - self._tested >= RETRY_DEAD:
            self._suspect(math.inf)

    def close(self) -> None:
        for task in (*self._flights.values(), self._test):
            if task is not None and not task.get_loop().is_closed():
                task.cancel()

    def _configured(self) -> dns.asyncresolver.Resolver:
        if self._stub is None:
            stub = dns.asyncresolver.Resolver(configure=self._server is None)
            stub.timeout, stub.lifetime = self.timeout * 0.6, self.timeout
            stub.use_edns(0, 0, 1232)
            self._stub = stub
            self._use([self._server] if self._server else [(str(n), 53) for n in stub.nameservers])
        return self._stub

    def _use(self, servers: list[tuple[str, int]]) -> None:
        self._servers = servers
        self._configured().nameservers = [dns.nameserver.Do53Nameserver(*s) for s in servers]

    async def _fly(self, name: str, rdtype: str) -> Answer:
        # Early enough that a dead resolver is known as such by the first message's deadline.
        loop = asyncio.get_running_loop()
        alarm = loop.call_later(self.timeout * 0.25, self._suspect, time.monotonic())
        try:
            async with asyncio.timeout(self.timeout):
                await self._sockets.acquire()
                # It ends by its own lifetime. Cancelled, uvloop would leak a half-made socket.
                query = asyncio.create_task(self._tried(name, rdtype))
                query.add_done_callback(lambda _: self._sockets.release())
                records, ttl, exists = await asyncio.shield(query)
        except TimeoutError:
            records, ttl, exists = self._failure()
        finally:
            alarm.cancel()
        size = 500 + len(name) + sum(60 + len(record) for record in records or ())
        self._cache[name, rdtype] = answer = Answer(records, time.monotonic() + ttl, size, exists)
        return answer

    def _failure(self) -> _Reply:
        return _Reply(None, FAILURE_TTL if self.alive else 0)

    async def _tried(self, name: str, rdtype: str) -> _Reply:
        try:
            return await self._query(name, rdtype)
        except (dns.exception.DNSException, OSError):
            return self._failure()

    async def _query(self, name: str, rdtype: str) -> _Reply:
        try:
            question = _name(name)
        except (dns.exception.DNSException, UnicodeError):
            return _Reply((), MAX_NEGATIVE_TTL, exists=False)  # it cannot be spelled in DNS
        response: Any
        try:
            answer = await self._configured().resolve(question, rdtype, raise_on_no_answer=False)
            response = answer.response
        except dns.resolver.NXDOMAIN as denial:
            response = denial.kwargs["responses"][question]
        self._hear()
        chain = response.resolve_chaining()
        if chain.answer is not None:
            records = tuple(_value(record, rdtype) for record in chain.answer)
            return _Reply(records, min(chain.minimum_ttl, MAX_TTL))
        limit = MAX_NEGATIVE_TTL if response.authority else BARE_NEGATIVE_TTL
        # After an alias, NXDOMAIN speaks of its target (RFC 6604, 3).
        exists = response.rcode() != dns.rcode.NXDOMAIN or bool(chain.cnames)
        return _Reply((), min(chain.minimum_ttl, limit), exists)

    def _hear(self) -> None:
        self._heard = time.monotonic()
        if not self.alive:
            self.alive = True
            log.info("the DNS resolver answers again")

    def _suspect(self, since: float) -> None:
        """A query is slow. That may be one domain's fault, so ask what any resolver knows."""
        if self._heard < since and (self._test is None or self._test.done()):
            self._test = asyncio.create_task(self._test_servers())

    async def _answers(self, address: str, port: int) -> bool:
        try:
            query = dns.message.make_query(".", "NS")
            await dns.asyncquery.udp(query, address, self.timeout * 0.6, port)
        except (dns.exception.DNSException, OSError):
            return False
        self._hear()  # even a refusal shows that it is there
        return True

    async def _test_servers(self) -> None:
        self._tested = began = time.monotonic()
        servers = self._servers
        answered = await asyncio.gather(*(self._answers(*server) for server in servers))
        if any(answered):
            self._use(sorted(servers, key=lambda server: not answered[servers.index(server)]))
        elif self.alive and self._heard < began:
            self.alive = False
            log.warning(
                "the DNS resolver (%s) does not answer; mail is judged without DNS until it does",
                ", ".join(f"{address} port {port}" for address, port in servers),
            )


class Lookups:
    """The lookups of one message, or of one probe."""

    def __init__(self, resolver: Resolver, deadline: float | None = None) -> None:
        self.resolver = resolver
        self.deadline = time.monotonic() + resolver.timeout if deadline is None else deadline
        self.failed = False
        self.expires = math.inf  # when the first of the answers given runs out

    async def get(self, name: str, rdtype: str, fresh: bool = False) -> tuple[Any, ...]:
        """The records of a name; none for NXDOMAIN or NODATA. Raises LookupFailed."""
        return (await self._answer(name, rdtype, fresh)).records or ()

    async def txt(self, name: str) -> Sequence[bytes]:
        return await self.get(name, "TXT")

    async def exists(self, name: str) -> bool:
        return (await self._answer(name, "A", fresh=False)).exists

    async def _answer(self, name: str, rdtype: str, fresh: bool) -> Answer:
        name = name.lower().removesuffix(".")
        answer = None if fresh else self.resolver.cached(name, rdtype)
        if answer is None:
            answer = await self._wait(name, rdtype)
        if answer is None or answer.records is None:
            self.failed = True
            raise LookupFailed(f"no answer to a query for {rdtype}")
        self.expires = min(self.expires, answer.expires)
        return answer

    async def _wait(self, name: str, rdtype: str) -> Answer | None:
        self.resolver.retry()
        remaining = self.deadline - time.monotonic()
        if remaining <= 0 or not self.resolver.alive:
            return None
        flight = self.resolver.ask(name, rdtype)
        await asyncio.wait([flight], timeout=remaining)  # which leaves it running for others
        return flight.result() if flight.done() and not flight.cancelled() else None
