"""What a host name tells: who registered it, and what is known of them."""

import re
from functools import cache, lru_cache
from pathlib import Path

from publicsuffixlist import PSLFILE, PublicSuffixList

from ..tables import Name, table
from .hostnames import ascii_name
from .received import canonical_address, is_private

# A single label, or a suffix that public DNS does not have (RFC 6761, 6762, 8375).
_LOCAL_NAME = re.compile(
    r"[a-z][a-z0-9_-]*|.*\.(?:local|localhost|localdomain|lan|home|home\.arpa|internal|intranet"
    r"|corp|private)"
)


@cache
def _suffixes(punycode: bool) -> PublicSuffixList:
    """With the punycode of its foreign names, the list takes five times as long to load."""
    rules = re.findall(r"\n([^/\s]\S*)", Path(PSLFILE).read_text("utf-8"))
    return PublicSuffixList(rules, accept_encoded_idn=punycode)


def is_address(host: str) -> bool:
    """Whether it is an IP address in any spelling. No top-level domain ends in a digit."""
    return host[-1:].isdigit() or host.startswith("[")


@lru_cache(8192)
def registered(host: str) -> str:
    """The part of a host name that its owner registered: example.co.uk for www.example.co.uk."""
    if is_address(host := ascii_name(host)):
        return host
    domain: str | None = _suffixes("xn--" in host.lower()).privatesuffix(host)
    return domain or host


def is_public_suffix(host: str) -> bool:
    return _suffixes("xn--" in host).is_public(host)


def owner(host: str) -> str:
    """The registered name without its suffix: example for www.example.co.uk."""
    return registered(host).partition(".")[0]


def is_under(host: str, name: Name) -> bool:
    """Whether the table holds this host, or a domain that it lies in."""
    domains = table(name)
    while host and host not in domains:
        host = host.partition(".")[2]
    return bool(host)


def is_local(host: str) -> bool:
    """Whether only the reader's own network can reach this host, so that no spammer can run it."""
    address = is_address(host) and canonical_address(host.strip("[]"))
    return is_private(address) if address else bool(_LOCAL_NAME.fullmatch(host))


def is_known(host: str) -> bool:
    """Whether this is a well-known site, on which not just anyone can have a page."""
    return registered(host) in table("known_domains") and not is_under(host, "free_hosting")


def is_free_mail(domain: str) -> bool:
    return domain in table("free_mail")
