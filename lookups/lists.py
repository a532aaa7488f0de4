"""What is known about DNS lists (RFC 5782): zone names, answer codes and test points. No I/O.

An answer counts only if the list documents it, because lists report errors as addresses too.
A zone may start with an account's key; only `Zone.name` is fit to be shown.
"""

import ipaddress
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from ..config.settings import parse_zone

# The setting that names a list, and the role of the listings that it yields.
SETTINGS = {"blocklists": "client", "allowlists": "allowed", "domain_blocklists": "domain"}

_KEY = re.compile(r"(?=.*\d).{12,}|.{20,}")
_OTHER_CODE = re.compile(r"127\.(?!255\.|0\.0\.[01]$)\d+\.\d+\.(?!255)\d+")
_REFUSAL = re.compile(r"(?!127\.).*|127\.255\.255\.\d+|127\.0\.0\.1|127\.0\.\d+\.255")


class Zone(NamedTuple):
    role: str  # client, allowed or domain
    codes: Mapping[str, str] | None = None  # to a listing's role, or "" for no evidence
    test_domain: str = "test"
    refusals: tuple[str, ...] = ()  # that look like listings
    name: str = ""  # public
    suffix: str = ""  # of queries, with the key

    def meaning(self, code: str) -> str | None:
        """The listing's role, "" if it says nothing, or None if the code is not documented."""
        if self.codes is None:
            return self.role if _OTHER_CODE.fullmatch(code) else None
        return None if code in self.refusals else self.codes.get(code)

    def refuses(self, code: str) -> bool:
        """Whether the code means that the list will not serve us, or has lapsed."""
        return code in self.refusals or _REFUSAL.fullmatch(code) is not None

    def test_points(self) -> tuple[tuple[str, ...], str]:
        """Subjects of which one must be listed, and one that must not be (RFC 5782, 5)."""
        if self.role == "domain":
            return tuple(dict.fromkeys((self.test_domain, "test"))), "invalid"
        return ("2.0.0.127",), "1.0.0.127"


def _codes(role: str, numbers: Iterable[int], prefix: str = "127.0.0") -> dict[str, str]:
    return {f"{prefix}.{number}": role for number in numbers}


def _bits(mask: int, counted: int) -> dict[str, str]:
    return {f"127.0.0.{n}": "domain" if n & counted else "" for n in range(2, 255) if not n & ~mask}


_ZEN = Zone("client", _codes("client", (2, 3, 4, 5, 6, 7, 9, 30)) | _codes("policy", (10, 11)))
_DBL = Zone(
    "domain",
    # From 102 on, the domain is a legitimate one that somebody abused.
    _codes("domain", range(2, 100), "127.0.1") | _codes("", range(102, 200), "127.0.1"),
    "dbltest.com",
)
_PLAIN = Zone("client", _codes("client", (2,)))
_SPAMHAUS = dict.fromkeys(("zen", "sbl", "xbl", "pbl", "sbl-xbl"), _ZEN) | {"dbl": _DBL}
_DNSWL = {  # 127.0.category.trust, where trust 0 is none
    f"127.0.{category}.{trust}": "allowed" if trust else ""
    for category in range(2, 21)
    for trust in range(4)
}
# 2 is a spam wave, and 10 to 20 are reputations from the worst to the best.
_MAILSPIKE = (
    _codes("client", (2, 10, 11, 12)) | _codes("", range(13, 18)) | _codes("allowed", (18, 19, 20))
)
_ABUSIX = Zone("client", _codes("client", (2, 3, 4, 200)) | _codes("policy", (11, 12)))
KNOWN = {
    **{f"{name}.spamhaus.org": zone for name, zone in _SPAMHAUS.items()},
    **{f"{name}.dq.spamhaus.net": zone for name, zone in _SPAMHAUS.items()},
    "bl.spamcop.net": _PLAIN,
    "b.barracudacentral.org": _PLAIN,
    "psbl.surriel.com": _PLAIN,
    **{f"{name}.mailspike.net": Zone("client", _MAILSPIKE) for name in ("bl", "z", "rep")},
    "wl.mailspike.net": Zone("allowed", _MAILSPIKE),
    **{f"{name}.mail.abusix.zone": _ABUSIX for name in ("combined", "black", "exploit", "dynamic")},
    "dblack.mail.abusix.zone": Zone("domain", _codes("domain", (1, 2, 3), "127.0.1"), "a.test"),
    "white.mail.abusix.zone": Zone("allowed"),
    # Far over its quota, it gives "special case, high trust" for any address.
    "list.dnswl.org": Zone("allowed", _DNSWL, refusals=("127.0.10.3",)),
    "multi.surbl.org": Zone("domain", _bits(0b11111110, 0b11011000), "test.surbl.org"),
    "multi.uribl.com": Zone("domain", _bits(0b1110, 0b0010), "test.uribl.com"),
}


def _public(zone: str) -> str:
    for name in KNOWN:
        if zone == name or zone.endswith("." + name):
            return name
    labels = zone.split(".")
    if zone.endswith((".dq.spamhaus.net", ".mail.abusix.zone")):
        return ".".join(labels[-4:])
    return ".".join([label for label in labels[:-2] if not _KEY.fullmatch(label)] + labels[-2:])


def describe(text: str, role: str) -> Zone:
    """A well-known zone is used as what it is, whichever setting names it."""
    suffix = parse_zone(text)
    name = _public(suffix)
    return KNOWN.get(name, Zone(role))._replace(name=name, suffix=suffix)


@lru_cache(4096)
def reversed_address(address: str) -> str:
    return ipaddress.ip_address(address).reverse_pointer.rsplit(".", 2)[0]
