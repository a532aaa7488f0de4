"""All DNS checks of one message, side by side under one deadline. They yield an `Evidence`.

A check that fails or runs out of time leaves its field empty, or "temperror", and the others
stand. Private addresses are never looked up.
"""

import asyncio
import logging
import time
from collections.abc import Coroutine, Sequence
from itertools import islice
from typing import Any

from msgspec.structs import asdict

from ..config.settings import Dns
from ..mail.evidence import Evidence, Listing
from ..mail.reading import Reading
from ..mail.received import Hop
from . import hosts
from .auth.arc import check_arc
from .auth.dkim import verify_signatures
from .auth.dkim_syntax import domain_name
from .auth.dmarc import check_dmarc
from .auth.spf import Spf, spf_domain
from .errors import LookupFailed
from .listed import DnsList
from .lists import SETTINGS, describe
from .resolver import Lookups, Resolver

log = logging.getLogger(__name__)

MAX_LINK_DOMAINS = 20
TICK = 5.0  # seconds between looks at what is due for a probe

Work = Coroutine[Any, Any, object]


class _Inquiry:
    """The checks under way for one message, and the fields of Evidence found so far."""

    def __init__(self, resolver: Resolver, known: Evidence | None) -> None:
        self.lookups = Lookups(resolver)
        self.found: dict[str, Any] = asdict(known or Evidence())
        self.listings: list[Listing] = []
        self.jobs: list[asyncio.Task[None]] = []

    def lacks(self, field: str) -> bool:
        return self.found[field] is None

    def run(self, work: Work, *fields: str) -> asyncio.Task[None]:
        """Start a check, whose result goes into the fields named."""
        self.jobs.append(job := asyncio.create_task(self.guard(work, fields)))
        return job

    async def guard(self, work: Work, fields: tuple[str, ...] = ()) -> None:
        try:
            result: Any = await work
            if fields:
                self.found.update(zip(fields, result if fields[1:] else [result], strict=True))
        except LookupFailed:
            pass  # `lookups.failed` tells of it
        except Exception:  # the message boundary: a bug in one check must not cost the others
            log.exception("a DNS check failed, and counts as no evidence")

    async def consult(self, dns_list: DnsList, subject: str) -> None:
        found = await dns_list.listings(self.lookups, subject)
        self.listings.extend(found)

    async def finish(self) -> Evidence:
        await asyncio.sleep(0)  # every check begins, and with warm caches it also ends
        for job in self.jobs:
            await job
        self.listings.sort(key=lambda listing: (listing.role, listing.zone, listing.subject))
        self.found["listings"] = tuple(dict.fromkeys((*self.found["listings"], *self.listings)))
        self.found["unavailable"] |= self.lookups.failed
        return Evidence(**self.found)


class Checker:
    """Making one does no I/O. It belongs to one event loop."""

    def __init__(self, dns: Dns, arc_sealers: tuple[str, ...] = ()) -> None:
        self.dns = dns
        self.arc_sealers = arc_sealers
        self._resolver = Resolver(dns.resolver, dns.timeout)
        self._spf = Spf()
        zones = [
            describe(text, role) for key, role in SETTINGS.items() for text in getattr(dns, key)
        ]
        self._lists = [DnsList(zone) for zone in {(z.suffix, z.role): z for z in zones}.values()]

    async def check(self, reading: Reading, link_domains: Sequence[str] = ()) -> Evidence:
        """Never raises. What the reading's evidence holds is kept, and not checked again."""
        inquiry = _Inquiry(self._resolver, reading.evidence)
        await inquiry.guard(self._begin(inquiry, reading, link_domains))
        try:
            return await inquiry.finish()
        finally:
            for job in inquiry.jobs:
                job.cancel()  # none is left, unless we were cancelled ourselves

    async def maintain(self) -> None:
        """Probe the lists now and whenever they are due, and a dead resolver, until cancelled."""
        while self.dns.enabled:
            self._resolver.retry()
            due = [each for each in self._lists if each.due <= time.monotonic()]
            await asyncio.gather(*(each.probe(Lookups(self._resolver)) for each in due))
            await asyncio.sleep(TICK)

    def health(self) -> dict[str, bool]:
        """The resolver and each list, by public name: True unless it was found at fault."""
        lists = {each.zone.name: each.healthy is not False for each in self._lists}
        return {"resolver": self._resolver.alive, **lists}

    def close(self) -> None:
        """Drop the queries in flight. Checks that wait for them end with what they have."""
        self._resolver.close()

    async def _begin(
        self, inquiry: _Inquiry, reading: Reading, link_domains: Sequence[str]
    ) -> None:
        message, route, sender = reading.message, reading.route, reading.sender
        author = inquiry.found["from_domain"] = domain_name(sender.domain) if sender.plain else ""
        if not self.dns.enabled:
            return
        txt = inquiry.lookups.txt
        proofs = []
        if route.relay and route.relay.public:
            proofs += self._check_client(inquiry, route.relay, route.sender)
        if self.dns.dkim and inquiry.lacks("dkim"):
            proofs.append(inquiry.run(verify_signatures(message.raw, txt), "dkim"))
        if self.dns.dmarc and author and inquiry.lacks("dmarc"):
            inquiry.run(self._check_dmarc(inquiry, author, proofs), "dmarc", "dmarc_policy")
        if self.arc_sealers and "arc-seal" in message.first and inquiry.lacks("arc"):
            arc = check_arc(message.raw, author, self.arc_sealers, txt)
            inquiry.run(arc, "arc", "arc_dmarc_pass")
        for each in self._lists:
            if each.zone.role == "domain":
                names = dict.fromkeys(domain.lower() for domain in link_domains)
                for domain in islice(filter(hosts.is_name, names), MAX_LINK_DOMAINS):
                    inquiry.run(inquiry.consult(each, domain))

    def _check_client(
        self, inquiry: _Inquiry, client: Hop, sender: str | None
    ) -> list[asyncio.Task[None]]:
        """Start the checks that need a public client. Returns those that DMARC waits for."""
        lookups, helo = inquiry.lookups, client.helo or ""
        inquiry.found["client"] = inquiry.found["client"] or client.address
        if self.dns.reverse_name and inquiry.lacks("reverse"):
            inquiry.run(hosts.reverse_confirmed(lookups, client.address), "reverse")
        if self.dns.helo and helo and inquiry.lacks("helo"):
            inquiry.run(hosts.helo_resolves(lookups, helo), "helo")
        for each in self._lists:
            if each.zone.role != "domain":
                inquiry.run(inquiry.consult(each, client.address))
        if sender is None:  # not known, which is not the same as a bounce
            return []
        domain = spf_domain(sender, helo)
        if self.dns.sender_domain and sender and inquiry.lacks("sender_domain"):
            inquiry.run(hosts.sender_domain(lookups, domain), "sender_domain")
        if not (self.dns.spf and domain and inquiry.lacks("spf")):
            return []
        inquiry.found["spf_domain"] = domain
        return [inquiry.run(self._spf.check(lookups, client.address, sender, helo), "spf")]

    async def _check_dmarc(
        self, inquiry: _Inquiry, author: str, proofs: list[asyncio.Task[None]]
    ) -> tuple[str | None, str]:
        found, lookups = inquiry.found, inquiry.lookups

        async def judge() -> tuple[str, str]:
            proven = found["spf"], found["spf_domain"], found["dkim"] or ()
            return await check_dmarc(author, *proven, lookups.txt, lookups.exists)

        while pending := [proof for proof in proofs if not proof.done()]:
            # Fetch the records meanwhile: a slow proof may use up all the time.
            await judge()
            await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        result, policy = await judge()
        undecided = result == "fail" or (result == "temperror" and not lookups.failed)
        if undecided and None in (found["spf"], found["dkim"]):
            return None, policy  # a proof that was never examined might have passed
        return result, policy
