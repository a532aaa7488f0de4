"""Reads the first mailbox of a field such as From (RFC 5322, 3.4). Nothing here raises."""

import re
from functools import lru_cache
from typing import NamedTuple

from .decoding import decode_header
from .hostnames import ascii_name, from_field

# What merely looks like an address, wherever it stands.
ADDRESS = re.compile(r"(?<![^\s<>\"',;:()])([^\s<>\"',;:()@]{1,64})@([^\s<>\"',;:()@]{1,253})")

_QUOTED_OR_COMMENT = re.compile(
    r'"(?:[^"\\]|\\.?)*+("?)|\((?:[^()\\]|\\.?|\((?:[^()\\]|\\.?)*+\)?)*+(\)?)', re.S
)
_SPEC = r' *+([^ <>@,;:\\()\[\]\0]++) *+@ *+([^ <>@,;:"()\0]{1,253}+) *+'
_ONE_MAILBOX = re.compile(rf"([^<>;)\0]*+)(<{_SPEC}>) *+|{_SPEC}")
_IN_BRACKETS = re.compile(rf"<{ADDRESS.pattern}>?")
_QUOTING = re.compile(r'\\(.)|"')
_GAP = re.compile(r"\s{4,}")


class Mailbox(NamedTuple):
    name: str  # all that stands beside the address, comments too, since mail programs show them
    address: str  # in lower case, with its domain as DNS has it; "" if there is none
    domain: str
    plain: bool  # the field holds this one address, and readers cannot differ on it


def _masked(found: re.Match[str]) -> str:
    """Of the same length, so that places hold. What never closes is fit for no address."""
    return ('"' if found[1] else " " if found[2] else "\0") * len(found[0])


def respelled(address: re.Match[str]) -> str:
    """A match of ADDRESS, with its domain as DNS has it."""
    return address[0] if address[2].isascii() else f"{address[1]}@{ascii_name(address[2].lower())}"


@lru_cache(256)
def first_mailbox(value: str) -> Mailbox:
    """`value` is that of a field, with its bytes as Latin-1."""
    masked = _QUOTED_OR_COMMENT.sub(_masked, value)
    if found := _ONE_MAILBOX.fullmatch(masked):
        before, at = found[1] or "", 3 if found[2] else 5
        local, host = value[slice(*found.span(at))], found[at + 1]
        start, end = found.span(2) if found[2] else (found.start(at), found.end(at + 1))
        # An unquoted "@" before the brackets could be a second address, unless it is the same.
        plain = "@" not in before or before.strip().lower() == f"{local}@{host}".lower()
        if '"' in local:
            local = _QUOTING.sub(r"\1", local)
    elif found := _IN_BRACKETS.search(masked) or ADDRESS.search(masked) or ADDRESS.search(value):
        local, host, (start, end), plain = found[1], found[2], found.span(), False
    else:
        local, host, start, end, plain = "", "", 0, 0, False
    name = _GAP.sub("   ", decode_header(f"{value[:start]} {value[end:]}")).strip("\"' ")
    if name.startswith("(") and name.endswith(")"):
        name = name[1:-1]
    domain = ascii_name(from_field(host).lower()).rstrip(".")
    return Mailbox(name, domain and f"{from_field(local).lower()}@{domain}", domain, plain)
