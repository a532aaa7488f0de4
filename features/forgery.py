"""Mail that misuses the recipient's own domain: in its From, or in the mail that it bounces.

Both signs are near-certain, so whatever honest mail may look the same is excused. An excuse only
takes that blame away: the message is still judged on all else.
"""

import re

from ..mail.address_fields import first_mailbox
from ..mail.domains import is_free_mail, is_known, registered
from ..mail.evidence import Evidence
from ..mail.links import is_evidence, targets_of, written_links
from ..mail.mime import Message
from ..mail.reading import Reading
from ..mail.received import parse_received
from ..mail.route import MAX_HOPS, Route, is_authors_hop
from ..mail.sender import addressees, claimed_signers, from_mailbox
from .groups import Sample
from .routing import traits

_ENCLOSED_BYTES = 32 * 1024  # read of a part, to find the header of the mail that bounced
_MOST_PARTS, _MOST_LINKS = 8, 100
_QUOTED_HEADER = re.compile(rb"^(?:Return-[Pp]ath|Received):", re.M)
# Their servers' domains have no site of their own, so the table of known domains may lack them.
_SENDING_SERVICES = frozenset(
    "amazonses.com mailgun.net mailjet.com mandrillapp.com mcdlv.net mcsv.net mtasv.net rsgsv.net "  # noqa: SIM905
    "sendgrid.net smtp2go.com sparkpostmail.com".split()
)
_ENCLOSURES = ("message/rfc822", "message/global", "message/global-headers", "text/rfc822-headers")


def _home(message: Message, field: str) -> str:
    return registered(first_mailbox(message.first.get(field, "")).domain)


def _own_domains(message: Message, route: Route) -> set[str]:
    """The recipients' domains. The sender chose To, so it counts only if our server is in it."""
    domains = set(route.recipient_domains)
    if not domains:
        ours = [value for name, value in message.fields[: route.own_fields] if name == "received"]
        if _home(message, "to") in {registered(parse_received(value).by) for value in ours}:
            domains = {first_mailbox(message.first.get("to", "")).domain}
    return {domain for domain in domains if "." in domain and not is_free_mail(domain)}


def _is_server(route: Route) -> bool:
    return bool(route.relay and route.relay.name and (route.claims or not traits(route.relay)))


def _is_service(route: Route) -> bool:
    if route.relay is None or traits(route.relay):
        return False
    return is_known(route.relay.name) or registered(route.relay.name) in _SENDING_SERVICES


def _came_back(reading: Reading) -> bool:
    """Whether it went from us to an address elsewhere, whose own servers have forwarded it."""
    route, home = reading.route, reading.sender.home
    servers = {registered(name) for hop, _ in route.claims for name in (hop.name, hop.by)}
    bringers = registered(route.sender_domain), registered(route.relay.name if route.relay else "")
    return (
        reading.sender.relayed
        and home in servers | reading.sender.claimed_signers
        and (_home(reading.message, "to") in bringers or _is_service(route))
    )


def _is_from_web_host(reading: Reading) -> bool:
    """Whether it is like the mail of the site's own shop or contact form.

    That is made on the sending server or links to the site, and sends its reader nowhere strange.
    """
    sender, claims, view = reading.sender, reading.route.claims, reading.views[0]
    hosts = targets_of(written_links(view, view.text)[:_MOST_LINKS]).values()
    linked = {
        registered(host) for host in hosts if host and is_evidence(host) and not is_known(host)
    }
    made_there = bool(claims) and not any(hop.public for hop, _ in claims)
    to_itself = sender.address in addressees(reading.message) and not sender.reply_to.address
    return linked == {sender.home} or (made_there and not linked and not to_itself)


def _add_own_domain(sample: Sample, reading: Reading, own: set[str], bounce: bool) -> None:
    sender, route, evidence = reading.sender, reading.route, reading.evidence or Evidence()
    if route.relay is None or sender.vouched or sender.home not in map(registered, own):
        return
    if registered(route.relay.name) == sender.home and evidence.reverse is not False:
        return
    sound = _is_server(route) and evidence.spf not in ("fail", "softfail")
    allowed = evidence.dmarc_policy in ("", "none")
    unchecked = evidence.dkim is None or evidence.unavailable
    excused = (
        sender.domain not in own  # a machine of the site's that writes under its own host name
        or route.forwarded
        or bounce  # a smarthost reports under its customer's name
        or sender.mailing_list
        or _came_back(reading)
        # Without DNS, a colleague who writes through an outside provider looks no different.
        or (unchecked and (sender.home in sender.claimed_signers or reading.is_reply))
        # SPF might have vouched for what looks like a mail server, had there been an answer.
        or (sound and registered(route.sender_domain) == sender.home)
        # A service or a web host may send for a customer who has not set up DNS for it.
        or (allowed and (_is_service(route) or (_is_server(route) and _is_from_web_host(reading))))
    )
    sample.signals["OWN_DOMAIN_UNVOUCHED" if excused else "OWN_DOMAIN_FORGED"] = sender.domain


def _bounced(reading: Reading) -> Message | None:
    """The header of the mail that came back: enclosed (RFC 6522), or quoted as qmail does."""
    sender = reading.sender.address if reading.route.sender is None else reading.route.sender
    if sender.partition("@")[0] not in ("", "mailer-daemon"):
        return None
    parts = reading.message.parts[:_MOST_PARTS]
    for part in parts:
        if part.media_type in _ENCLOSURES:
            return Message(part.data(_ENCLOSED_BYTES).lstrip())
    for part in parts:
        if part.media_type == "text/plain":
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
    if registered(from_mailbox(sent).domain) not in ours:
        return  # an alias or a list of ours may have passed it on
    # A mail server of ours would have written a field below the one that took the mail from it.
    source = hops[-1]
    if not source.public or "smtp" not in source.protocol or is_authors_hop(source, fields[-1]):
        return
    # A server that gives the mail its Message-ID has taken it from a user of its own.
    if (writer := _home(sent, "message-id")) in servers - {""}:
        return
    signs = traits(source)
    if writer and writer == registered(source.helo) and "DYNAMIC_NAME" not in signs:
        return
    if "DYNAMIC_NAME" in signs or ("NO_REVERSE_NAME" in signs and "HELO_NOT_A_HOST" in signs):
        sample.signals["BOUNCE_NEVER_SENT"] = source.address


def add_forgery(sample: Sample, reading: Reading) -> None:
    if reading.route.relay is not None and (own := _own_domains(reading.message, reading.route)):
        sent = _bounced(reading)
        _add_own_domain(sample, reading, own, sent is not None)
        if sent:
            _add_backscatter(sample, sent, own)
