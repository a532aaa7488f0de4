"""Links: where they lead, against what they show and who sent them."""

import re
from itertools import chain, islice, zip_longest

from ..mail.content import Content
from ..mail.hostnames import AUTHORITY, ascii_name, host_of
from ..mail.mime import Message
from ..mail.views import every_view
from ..mail.wrappers import is_gateway, unwrap
from .domains import imitated_brand, is_local, registered
from .groups import Sample
from .markup import FEW_WORDS
from .routing import FOLD
from .tables import table

MAX_LINKS = 100  # of a view, for its features
MAX_UNWRAPPED = 300  # of all views, for rules and DNS lists
_WRAPPED_LENGTH = 250  # characters. A gateway makes links longer, so all of those are unwrapped.

_IN_TEXT = re.compile(
    r"https?://\[[0-9a-fA-F:.]{2,45}\][^\s<>\"')\]]*|(?:https?://|www\.)[^\s<>\"')\]]+"
)


def _respelled(link: str) -> str:
    """The link with its host as DNS has it."""
    if link.isascii() or not (match := AUTHORITY.match(lowered := link.lower())):
        return link
    host = match[2]
    return link if host.isascii() else lowered.replace(host, ascii_name(host), 1)


def find_links(content: Content, text: str) -> list[str]:
    """The targets that a reader could follow, in the HTML or in `text`, out of their wrappers."""
    return list(dict.fromkeys(unwrap(link)[:500] for link in _written(content, text)[:MAX_LINKS]))


def every_link(*views: Content) -> list[str]:
    """The views take turns, since only so many links are taken out of their wrappers."""
    by_turns = chain.from_iterable(zip_longest(*[_written(view, view.text) for view in views]))
    links = [*dict.fromkeys(filter(None, by_turns))]
    most = max(MAX_UNWRAPPED, sum(map(len, links)) // _WRAPPED_LENGTH)
    links[:most] = map(unwrap, links[:most])
    return [link[:500] for link in links]


def _written(content: Content, text: str) -> list[str]:
    targets = [target for page in content.pages for target, _ in page.links]
    targets += content.links
    if "://" in text or "www." in text:
        targets += _IN_TEXT.findall(text)
    return [*dict.fromkeys(targets)]


def _tells(host: str) -> bool:
    """Whether a link to this host is evidence of anything."""
    return not (is_local(host) or is_gateway(host))


def link_domains(message: Message) -> list[str]:
    """The first registered domains that the links lead to, wherever in any view they stand."""
    return domains_in(*every_view(message))


def domains_in(*views: Content) -> list[str]:
    hosts = map(host_of, every_link(*views)[:MAX_UNWRAPPED])
    named = (host for host in filter(_tells, hosts) if "." in host and not host[-1].isdigit())
    return list(dict.fromkeys(map(registered, named)))


def add_links(sample: Sample, content: Content, text: str, sender_domain: str) -> list[str]:
    """Returns the hosts that the links lead to."""
    links = [link for link in find_links(content, text) if _tells(host_of(link))]
    if not (links or content.pages):
        return []
    images = [source for page in content.pages for source in page.images[:10]]
    images = [source for source in images if _tells(host_of(source))]
    shortened = dict.fromkeys([_respelled(link[:500])[:80] for link in (*links[:30], *images)])
    sample.texts["LINKS"] = " ".join(shortened).encode().translate(FOLD)

    signals = sample.signals
    hosts = dict.fromkeys(filter(None, map(host_of, links)))
    for host in hosts:
        if host[-1].isdigit() or host[0] == "[":
            signals["LINK_TO_ADDRESS"] = host
        elif host in table("shorteners"):
            signals["LINK_SHORTENED"] = host
        elif imitated_brand(host):
            signals["LINK_LOOKALIKE"] = host
    for link in links:
        if (
            "@" in link
            and (match := AUTHORITY.match(link[:500].lower()))
            and "." in (match[1] or "")
        ):
            signals["LINK_WITH_USER"] = match[2]
    domains = dict.fromkeys(map(registered, hosts))
    sample.add_tokens("IDENTITY", [f"link:{domain}" for domain in domains])
    # The first sum is far quicker, and rules most mail out.
    if (
        hosts
        and len(text) - sum(map(len, links)) < FEW_WORDS
        and len(text) - sum(map(len, filter(text.__contains__, links))) < FEW_WORDS
    ):
        signals["LINK_ONLY"] = ""
    # Pages take turns, so that one full of links cannot use up what is read.
    by_turns = chain(*zip_longest(*[page.links[:MAX_LINKS] for page in content.pages]))
    for target, label in islice(filter(None, by_turns), 2 * MAX_LINKS):
        if not host_of(label) or is_gateway(shown := host_of(unwrap(label))):
            continue
        real = host_of(unwrap(target))
        if real and _tells(real) and registered(shown) != registered(real):
            signals["LINK_TEXT_MISMATCH"] = f"{shown} is {real}"
    if hosts and registered(sender_domain) not in domains:
        signals["LINK_ELSEWHERE"] = ""
    elif hosts and "LINK_TEXT_MISMATCH" not in signals:  # phishing links to the real site as well
        signals["LINK_HOME"] = ""
    return list(hosts)
