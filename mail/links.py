"""The links of a view, out of their wrappers."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, zip_longest

from .domains import is_address, is_local, registered
from .hostnames import host_of
from .views import View
from .wrappers import is_gateway, is_wrapper, unwrap

MAX_LINKS = 100  # of a view, for its features
MAX_LISTED = 300  # of all views, for the DNS lists

_IN_TEXT = re.compile(
    r"https?://\[[0-9a-fA-F:.]{2,45}\][^\s<>\"')\]]*|(?:https?://|www\.)[^\s<>\"')\]]+"
)


def written_links(view: View, text: str) -> list[str]:
    """Those of its markup, and those that stand in this text."""
    if "://" in text or "www." in text:
        return [*dict.fromkeys(view.markup.links + _IN_TEXT.findall(text))]
    return view.markup.links


def targets_of(links: Sequence[str]) -> dict[str, str]:
    """Where these links lead, each with its host. That is "" unless it is a link to the web."""
    hosts = [*map(host_of, links)]
    if any(map(is_wrapper, set(hosts))):
        links = [*map(unwrap, links)]
        hosts = [*map(host_of, links)]
    return dict(zip(links, hosts, strict=True))


@lru_cache(4096)
def is_evidence(host: str) -> bool:
    """Whether a link to this host tells anything."""
    return not (is_local(host) or is_gateway(host))


def _by_turns(views: Sequence[View]) -> list[str]:
    turns = zip_longest(*[written_links(view, view.text) for view in views])
    return [*dict.fromkeys(filter(None, chain.from_iterable(turns)))]


def every_link(views: Sequence[View]) -> list[str]:
    return [*targets_of(_by_turns(views))]


def link_domains(views: Sequence[View]) -> list[str]:
    """The first registered domains that the links lead to, wherever in any view they stand."""
    hosts = dict.fromkeys(targets_of(_by_turns(views)[:MAX_LISTED]).values())
    named = (host for host in hosts if "." in host and is_evidence(host) and not is_address(host))
    return [*dict.fromkeys(map(registered, named))]
