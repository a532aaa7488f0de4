"""Mail that misuses the recipient's own domain: in its From, or in the mail that it bounces.

Whatever might show that the site did send it is an excuse, even where it could be forged. An
excuse only takes blame away, so forging one earns no credit.
"""

import re

from ..mail.evidence import Evidence
from ..mail.mime import Message
from ..mail.received import parse_received
from ..mail.route import MAX_HOPS, Route, is_authors_hop
from .domains import registered
from .evidence import is_authenticated
from .groups import Sample
from .headers import claimed_signers, split_address
from .reputation import is_free_mail, is_known
from .routing import traits

_ENCLOSED_BYTES = 32 * 1024  # read of a part, to find the header of the mail that bounced
_MOST_PARTS = 8
_QUOTED_HEADER = re.compile(rb"^(?:Return-[Pp]ath|Received):", re.M)
# Their servers' domains have no site of their own, so the table of known domains may lack them.
_SENDING_SERVICES = frozenset(
    "amazonses.com mailgun.net mailjet.com mandrillapp.com mcdlv.net mcsv.net mtasv.net rsgsv.net "  # noqa: SIM905
    "sendgrid.net smtp2go.com sparkpostmail.com".split()
)
_ENCLOSURES = ("message/rfc822", "message/global", "message/global-headers", "text/rfc822-headers")


def _domain(message: Message, field: str) -> str:
    return split_address(message.first.get(field, ""))[2]


def _receivers(message: Message, route: Route) -> set[str]:
    """The domains of the servers that took the message in for us."""
    fields = message.fields[: route.own_fields]
    return {registered(parse_received(v).by) for name, v in fields if name == "received"} - {""}


def _own_domains(message: Message, route: Route) -> set[str]:
    """The recipients' domains. The sender chose To, so it counts only if our server is in it."""
    domains = set(route.recipient_domains)
    if not domains and registered(named := _domain(message, "to")) in _receivers(message, route):
        domains = {named}
    return {domain for domain in domains if "." in domain and not is_free_mail(domain)}


def _add_own_domain(
    sample: Sample, message: Message, route: Route, evidence: Evidence, own: set[str]
) -> None:
    domain, relay = _domain(message, "from"), route.relay
    home = registered(domain)
    if relay is None or home not in map(registered, own) or is_authenticated(evidence, domain):
        return
    if registered(relay.name) == home and evidence.reverse is not False:
        return
    bounces_home = registered((route.sender or "").rpartition("@")[2]) == home
    unchecked_signature = evidence.dkim is None or evidence.unavailable
    excused = (
        domain not in own  # a machine of the site's that writes under its own host name
        or route.forwarded
        or _bounced(message, route) is not None  # a smarthost reports under its customer's name
        or sample.kind == "list"
        or "list-id" in message.first
        or "LINK_HOME" in sample.signals  # the site's own shop, forum or contact form
        or (unchecked_signature and home in claimed_signers(message))
        # SPF might have vouched for what looks like a mail server, had there been an answer.
        or (bounces_home and evidence.spf not in ("fail", "softfail") and _is_server(route))
        # A well-known service may send for a customer who has not set up DNS for it.
        or (evidence.dmarc_policy in ("", "none") and _is_service(route))
    )
    sample.signals["OWN_DOMAIN_UNVOUCHED" if excused else "OWN_DOMAIN_FORGED"] = domain


def _is_server(route: Route) -> bool:
    return bool(route.relay and route.relay.name and (route.claims or not traits(route.relay)))


def _is_service(route: Route) -> bool:
    if route.relay is None or traits(route.relay):
        return False
    return is_known(route.relay.name) or registered(route.relay.name) in _SENDING_SERVICES


def _bounced(message: Message, route: Route) -> Message | None:
    return message.once("bounced", lambda: _find_bounced(message, route))


def _find_bounced(message: Message, route: Route) -> Message | None:
    """The header of the mail that came back: enclosed (RFC 6522), or quoted as qmail does."""
    sender = route.sender
    if sender is None:
        sender = split_address(message.first.get("from", ""))[1]
    if sender.partition("@")[0] not in ("", "mailer-daemon"):
        return None
    parts = message.parts[:_MOST_PARTS]
    for part in parts:
        if part.kind in _ENCLOSURES:
            return Message(part.data(_ENCLOSED_BYTES).lstrip())
    for part in parts:
        if part.kind == "text/plain":
            text = part.data(_ENCLOSED_BYTES)
            if found := _QUOTED_HEADER.search(text):
                return Message(text[found.start() :])
    return None


def _add_backscatter(sample: Sample, sent: Message, own: set[str]) -> None:
    """Blames a bounce only if the mail that was `sent` came straight from what looks like a bot."""
    fields = [value for name, value in sent.fields if name == "received"][:MAX_HOPS]
    hops = [*map(parse_received, fields)]
    ours = set(map(registered, own))
    servers = {registered(name) for hop in hops for name in (hop.name, hop.by)}
    if not hops or ours & (servers | claimed_signers(sent)):
        return
    if registered(_domain(sent, "from")) not in ours:
        return  # an alias or a list of ours may have passed it on
    # A mail server of ours would have written a field below the one that took the mail from it.
    source = hops[-1]
    if not source.public or "smtp" not in source.protocol or is_authors_hop(source, fields[-1]):
        return
    # A server that gives the mail its Message-ID has taken it from a user of its own.
    if (writer := registered(_domain(sent, "message-id"))) in servers - {""}:
        return
    signs = traits(source)
    if writer and writer == registered(source.helo) and "DYNAMIC_NAME" not in signs:
        return
    if "DYNAMIC_NAME" in signs or ("NO_REVERSE_NAME" in signs and "HELO_NOT_A_HOST" in signs):
        sample.signals["BOUNCE_NEVER_SENT"] = source.address


def add_forgery(sample: Sample, message: Message, route: Route, evidence: Evidence | None) -> None:
    if route.relay is not None and (own := _own_domains(message, route)):
        _add_own_domain(sample, message, route, evidence or Evidence(), own)
        if sent := _bounced(message, route):
            _add_backscatter(sample, sent, own)
