"""One DNS list in use. It counts only while both of its test points give the right answer."""

import asyncio
import logging
import math
import time

from ..mail.evidence import Listing
from .errors import LookupFailed
from .lists import Zone, reversed_address
from .resolver import Lookups

log = logging.getLogger(__name__)

PROBE_HEALTHY = 900.0  # seconds between probes
PROBE_SICK = 60.0


class DnsList:
    def __init__(self, zone: Zone) -> None:
        self.zone = zone
        self.healthy: bool | None = None  # until the first probe
        self.due = -math.inf

    async def probe(self, lookups: Lookups) -> None:
        listed, unlisted = self.zone.test_points()
        probes = [self._ask(lookups, point, fresh=True) for point in (unlisted, *listed)]
        wrong, *answers = await asyncio.gather(*probes)
        codes = [code for answer in answers for code in answer or ()]
        if wrong:
            self._judge(f"it answers {wrong[0]} for a test point that must not be listed")
        elif wrong is not None and any(self.zone.meaning(code) is not None for code in codes):
            self._judge(None)
        elif codes and wrong is not None:
            self._judge(f"it answers {codes[0]} for its test point, which is not a listing")
        elif wrong is not None and None not in answers:
            self._judge("it does not list its test point")
        elif lookups.resolver.alive:  # otherwise the list is not to blame
            self._judge("it does not answer")

    async def listings(self, lookups: Lookups, subject: str) -> list[Listing]:
        if self.healthy is False:
            return []
        query = subject if self.zone.role == "domain" else reversed_address(subject)
        if self.healthy is None:
            codes, _ = await asyncio.gather(self._ask(lookups, query), self.probe(lookups))
        else:
            codes = await self._ask(lookups, query)
        for code in codes or ():
            if self.healthy and self.zone.refuses(code):
                self._judge(f"it answers {code}, which is not a listing")
        roles = {role for code in codes or () if self.healthy and (role := self.zone.meaning(code))}
        return [Listing(role, self.zone.name, subject) for role in sorted(roles)]

    async def _ask(
        self, lookups: Lookups, query: str, fresh: bool = False
    ) -> tuple[str, ...] | None:
        try:
            return await lookups.get(f"{query}.{self.zone.suffix}", "A", fresh)
        except LookupFailed:
            return None

    def _judge(self, fault: str | None) -> None:
        if fault and self.healthy is not False:
            log.warning(
                "DNS list %s is switched off until it passes its test: %s. Check its name and "
                "terms; many lists refuse public resolvers and heavy users",
                self.zone.name,
                fault,
            )
        elif not fault and self.healthy is False:
            log.info("DNS list %s passes its test and is switched on again", self.zone.name)
        self.healthy = not fault
        self.due = time.monotonic() + (PROBE_SICK if fault else PROBE_HEALTHY)
