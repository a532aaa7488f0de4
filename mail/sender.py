"""Who wrote a message, what vouches for that, and who passed it on.

A claim that anyone can make, such as a List-Id or a "via" in the name, counts for nothing here
unless the route or a check bears it out.
"""

import re

from msgspec import Struct

from .address_fields import ADDRESS, Mailbox, first_mailbox, respelled
from .domains import is_free_mail, is_known, is_under, registered
from .evidence import Evidence
from .hostnames import from_field
from .mime import Message
from .route import Route

_AFTER_BARE_CR = re.compile(rb"\r(?i:from)[ \t]*:")  # which starts a line for some readers
_SIGNER = re.compile(r"(?:^|;)\s*d\s*=\s*([^;\s]{1,253})")
_POSTING = re.compile(r"(?:mailto:|^list )([^\s<>@;?]{1,200}@[\w.-]{1,253})")


class Sender(Struct, frozen=True, gc=False, omit_defaults=True):
    """It is stored, so a new field needs a default."""

    name: str = ""
    address: str = ""  # the first in From
    domain: str = ""
    plain: bool = False  # From is that one address, and readers cannot differ on it
    home: str = ""  # the registered domain
    reply_to: Mailbox = Mailbox("", "", "", False)
    claimed_signers: frozenset[str] = frozenset()  # the domains that its signatures name, unchecked
    vouched: bool = False  # SPF or DKIM passed for the domain, and From is plain
    free_mail: bool = False
    known: bool = False  # the domain is a well-known site's, and no free mail
    service: bool = False  # it sends for strangers from one address, each under their own name
    alias: bool = False  # an alias service passed it on under the name of whoever wrote to it
    mailing_list: str = ""  # the address of the list that sent it
    relayed: bool = False  # it was addressed to another, and a third party brought it
    bulk: bool = False  # it says that it is sent to a list of readers

    @property
    def writes_for_another(self) -> bool:
        """Whether the name may honestly be that of someone who has another address."""
        on_lists_address = self.plain and self.address == self.mailing_list
        return self.alias or on_lists_address or (self.known and self.vouched)


def from_mailbox(message: Message) -> Mailbox:
    """The mailbox in From. If there are several such fields, its name holds the others."""
    values = [value for name, value in message.fields if name == "from"]
    author = first_mailbox(", ".join(values[:2] + values[2:][-1:]))
    if "headers" in message.exceeded or _AFTER_BARE_CR.search(message.raw, 0, message.root.start):
        return author._replace(plain=False)  # there may be another that we did not see
    return author


def claimed_signers(message: Message) -> frozenset[str]:
    fields = [value for name, value in message.fields if name == "dkim-signature"]
    return frozenset(registered(found[1].lower()) for found in map(_SIGNER.search, fields) if found)


def claimed_list(message: Message) -> str:
    """The address of the mailing list that the message says it comes from, or ""."""
    field = message.first.get("list-post") or message.first.get("mailing-list")
    return found[1] if field and (found := _POSTING.search(field.lower())) else ""


def addressees(message: Message) -> str:
    """A line of To and one of Cc, in lower case, with their domains as DNS has them."""
    text = from_field(f"{message.first.get('to', '')}\n{message.first.get('cc', '')}").lower()
    return text if text.isascii() else ADDRESS.sub(respelled, text)


def vouching_domains(evidence: Evidence) -> list[str]:
    """Those for which DKIM or SPF passed."""
    domains = [signature.domain for signature in evidence.dkim or () if signature.result == "pass"]
    return [*domains, evidence.spf_domain] if evidence.spf == "pass" else domains


def vouches_for(evidence: Evidence | None, domain: str) -> bool:
    """Whether SPF or DKIM passed for a domain aligned with this one."""
    if not (evidence and domain):
        return False
    vouching = vouching_domains(evidence)
    # By DMARC's tree walk, one customer of a subdomain provider can pass for another.
    passed = evidence.arc_dmarc_pass or (evidence.dmarc == "pass" and not vouching)
    if domain == evidence.from_domain and passed:
        return True
    return registered(domain) in map(registered, vouching)


def _came_from(domain: str, route: Route, evidence: Evidence | None) -> bool:
    """Whether a check vouches for this domain, or the envelope names it and SPF does not object."""
    if route.sender is None or vouches_for(evidence, domain):
        return True  # only a saved message lacks its envelope
    denied = evidence is not None and evidence.spf in ("fail", "softfail")
    return not denied and registered(route.sender_domain) == registered(domain)


def sender_of(message: Message, route: Route, evidence: Evidence | None) -> Sender:
    name, address, domain, plain = from_mailbox(message)
    home, free_mail = registered(domain), is_free_mail(domain)
    known = not free_mail and is_known(domain)
    # Apple's aliases share their domain with its free mail, which has no such long mailboxes.
    alias = is_under(domain, "alias_services") or (
        domain == "icloud.com" and "_at_" in address and address.index("@") > 20
    )
    mailing_list = claimed_list(message)
    if mailing_list and not _came_from(mailing_list.rpartition("@")[2], route, evidence):
        mailing_list = ""
    relayed = (
        route.relay is not None
        and bool(route.recipient_domains and route.sender)
        and home not in (registered(route.sender_domain), registered(route.relay.name))
        and not _is_addressed_to(route.recipient_domains, addressees(message))
    )
    return Sender(
        name,
        address,
        domain,
        plain,
        home,
        first_mailbox(message.first.get("reply-to", "")),
        claimed_signers(message),
        plain and vouches_for(evidence, domain),
        free_mail,
        known,
        known or alias or (not free_mail and is_under(domain, "free_hosting")),
        alias and plain and (vouches_for(evidence, domain) if evidence else _is_alias_relay(route)),
        mailing_list,
        relayed,
        "list-unsubscribe" in message.first or "list-id" in message.first,
    )


def _is_addressed_to(domains: tuple[str, ...], addressees: str) -> bool:
    ours = {*map(registered, domains[:10])}
    return any(registered(host) in ours for _, host in ADDRESS.findall(addressees))


def _is_alias_relay(route: Route) -> bool:
    return route.relay is not None and is_under(route.relay.name, "alias_services")
