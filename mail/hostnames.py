"""One spelling for each host name, and which hosts a link names. Nothing here raises."""

import re
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote

from turbohtml.extract import normalize_url

_URL_SYNTAX = re.compile(r"[\s/\\?#@:%]")
# What stands before an @, and the host. Nothing is cut first, or the one could pass for the other.
AUTHORITY = re.compile(
    r"(?:(?i:https?):[/\\]*+|(?=(?i:www)\.))(?:([^/\\?#]*)@)?"
    r"(\[[0-9a-fA-F:.]{2,45}\]|[^/\\?#:\s]{1,253})"
)


def ascii_name(name: str) -> str:
    """A lower-case name as DNS has it, mapped as browsers map it (UTS 46; RFC 3492)."""
    if not (name.isascii() or _URL_SYNTAX.search(name := name[:253])):
        with suppress(ValueError):  # no browser would go there
            return normalize_url(f"http://{name}/")[len("http://") : -1]
    return name


def from_field(text: str) -> str:
    """Text of a field, which holds its bytes as Latin-1, read as UTF-8 (RFC 6532)."""
    return text if text.isascii() else text.encode("latin-1", "replace").decode(errors="replace")


def host_of(link: str) -> str:
    """The host that a browser would go to, or "" if this is no link to the web."""
    return _spelled(match[2]) if (match := AUTHORITY.match(link)) else ""


@lru_cache(1024)
def _spelled(host: str) -> str:
    return ascii_name(unquote(host).lower()).rstrip(".,;")
