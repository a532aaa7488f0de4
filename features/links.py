"""Links: where they lead, against what they show and who sent them."""

from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from ..mail.domains import is_address, is_known, is_under, registered
from ..mail.hostnames import AUTHORITY, ascii_name, host_of
from ..mail.links import MAX_LINKS, is_evidence, targets_of, written_links
from ..mail.reading import Reading
from ..mail.views import View
from ..mail.wrappers import is_gateway, unwrap
from ..tables import table
from .brands import imitated_brand
from .groups import Sample
from .markup import FEW_WORDS
from .routing import FOLD

_SPELLED_OUT = 10  # links whose letters are features
_EXAMINED = 30  # hosts, and labels


class _Host(NamedTuple):
    domain: str
    known: bool
    signals: dict[str, str]


@lru_cache(4096)
def _described(host: str) -> _Host:
    known, signals = is_known(host), []
    if is_address(host):
        signals.append("LINK_TO_ADDRESS")
    elif host in table("shorteners"):
        signals.append("LINK_SHORTENED")
    elif imitated_brand(host):
        signals.append("LINK_LOOKALIKE")
    if is_under(host, "free_hosting"):
        signals.append("LINK_FREE_HOSTING")
    elif not known and is_under(host, "abused_suffixes"):
        signals.append("LINK_ABUSED_SUFFIX")
    return _Host(registered(host), known, dict.fromkeys(signals, host))


def _respelled(link: str) -> str:
    """The start of a link, with its host as DNS has it."""
    if link.isascii() or not (match := AUTHORITY.match(link := link[:500].lower())):
        return link[:80]
    return link.replace(match[2], ascii_name(match[2]), 1)[:80]


def add_links(sample: Sample, reading: Reading, view: View, opening: str) -> None:
    written = written_links(view, opening)
    if not (written or view.markup.outline):
        return
    targets = targets_of(written[:MAX_LINKS])
    links = [link for link, host in targets.items() if is_evidence(host)]
    images = [source for source in view.markup.images if is_evidence(host_of(source))]
    starts = dict.fromkeys(map(_respelled, links[:_SPELLED_OUT] + images))
    sample.texts["LINKS"] = " ".join(starts).encode().translate(FOLD)
    names = filter(is_evidence, filter(None, dict.fromkeys(targets.values())))
    if not (hosts := [*map(_described, islice(names, _EXAMINED))]):
        return

    signals = sample.signals
    domains = dict.fromkeys([host.domain for host in hosts])
    sample.add_tokens("IDENTITY", [f"link:{domain}" for domain in domains])
    for host in hosts:
        signals |= host.signals
    if not any(host.known for host in hosts):
        signals["LINK_NO_KNOWN_SITE"] = ""
    for link in links:
        if "@" in link and (match := AUTHORITY.match(link)) and "." in (match[1] or ""):
            signals["LINK_WITH_USER"] = match[2]
    in_text = sum(map(len, filter(opening.__contains__, links))) if "://" in opening else 0
    if len(opening) - in_text < FEW_WORDS:
        signals["LINK_ONLY"] = ""
    for target, label in view.markup.labels[:_EXAMINED]:
        shown, real = host_of(unwrap(label)), host_of(unwrap(target))
        telling = shown and real and is_evidence(real) and not is_gateway(shown)
        if telling and registered(shown) != registered(real):
            signals["LINK_TEXT_MISMATCH"] = f"{shown} is {real}"
    if reading.sender.home not in domains:
        signals["LINK_ELSEWHERE"] = ""
    elif "LINK_TEXT_MISMATCH" not in signals:  # phishing links to the real site as well
        signals["LINK_HOME"] = ""
