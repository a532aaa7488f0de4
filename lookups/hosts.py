"""What DNS says about the client's names and the sender's domain. Each may raise LookupFailed."""

import ipaddress
from functools import lru_cache

from .errors import LookupFailed
from .lists import reversed_address
from .resolver import Lookups

MAX_REVERSE_NAMES = 10  # as in RFC 7208, 4.6.4

_parsed = lru_cache(4096)(ipaddress.ip_address)


def is_name(text: str) -> bool:
    """Whether it could be a public name: no address, no literal and no single label."""
    head, _, top = text.removesuffix(".").rpartition(".")
    return bool(head) and top[:1].isalpha() and "[" not in head and len(text) <= 254


async def _has_address(lookups: Lookups, name: str) -> bool:
    return bool(await lookups.get(name, "A") or await lookups.get(name, "AAAA"))


async def reverse_confirmed(lookups: Lookups, client: str) -> bool:
    """Whether a reverse name of the address leads back to it (RFC 8601, 3)."""
    zone, rdtype = ("ip6.arpa", "AAAA") if ":" in client else ("in-addr.arpa", "A")
    names = await lookups.get(f"{reversed_address(client)}.{zone}", "PTR")
    failure = None
    for name in names[:MAX_REVERSE_NAMES]:
        try:
            if _parsed(client) in map(_parsed, await lookups.get(name, rdtype)):
                return True
        except LookupFailed as error:
            failure = error
    if failure:
        raise failure
    return False


async def helo_resolves(lookups: Lookups, helo: str) -> bool:
    return is_name(helo) and await _has_address(lookups, helo)


async def sender_domain(lookups: Lookups, domain: str) -> str:
    """Whether the domain takes mail: ok, missing or null (RFC 5321, 5.1; RFC 7505)."""
    if not is_name(domain):
        return "missing"
    if exchanges := await lookups.get(domain, "MX"):
        return "ok" if any(exchanges) else "null"
    return "ok" if await _has_address(lookups, domain) else "missing"
