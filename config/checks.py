"""Checks what types cannot: how each setting is spelled, and that they fit together."""

import functools
import ipaddress
import itertools
import math
import re
from collections.abc import Callable
from typing import Any

from ..errors import MailsiftError
from .settings import (
    Account,
    Address,
    Authentication,
    Config,
    parse_address,
    parse_networks,
    parse_resolver,
    parse_sender,
    parse_zone,
)


def check_values(config: Config) -> None:
    threshold = config.decision.threshold
    if threshold != "auto" and not math.isfinite(threshold):
        raise MailsiftError(f'decision.threshold: expected "auto" or a number, got {threshold}')
    checks: tuple[tuple[str, Callable[[Any], object], object], ...] = (
        ("allow", _check_allowed, config.allow),
        ("trusted_networks", parse_networks, config.trusted_networks),
        ("forwarders", parse_networks, config.forwarders),
        ("dns.resolver", parse_resolver, config.dns.resolver or "127.0.0.1"),
        *(
            (f"dns.{key}", parse_zone, zone)
            for key in ("blocklists", "allowlists", "domain_blocklists")
            for zone in getattr(config.dns, key)
        ),
        ("authentication", _check_ids, config.authentication),
        ("imap.accounts", _check_accounts, config.imap.accounts),
        *(("recipients", parse_sender, key) for key in config.recipients),
        *(("protected.domains", _check_domain, text) for text in config.protected.domains),
        *((f"protected.names.{p[0]}", _check_person, p) for p in config.protected.names.items()),
        *(("alerts.to", _check_mailbox, text) for text in config.alerts.recipients),
        *(("sending.sender", _check_mailbox, text) for text in [config.sending.sender] if text),
        *(("portal.url", _check_url, each.url) for each in [config.portal] if each),
        ("sending.relay", _check_server, config.sending.relay),
        *(("learning.honeypots", _check_mailbox, text) for text in config.learning.honeypots),
        *((f"{name}.listen", parse_address, text) for name, text in config.listeners.items()),
        ("proxy.relay", functools.partial(check_relay, config.proxy.listen), config.proxy.relay),
    )
    for key, check, value in checks:
        try:
            check(value)
        except MailsiftError as error:
            raise MailsiftError(f"{key}: {error}") from None
    for (one, first), (other, second) in itertools.combinations(config.listeners.items(), 2):
        if same_address(parse_address(first), parse_address(second)):
            raise MailsiftError(f"{other}.listen: {second} is taken by {one}.listen")
    check_loops(config)
    for name, text in config.listeners.items():
        if parse_address(text) == config.learning.socket:
            raise MailsiftError(f"learning.socket: it is taken by {name}.listen")
    if config.delivery and not config.milter:
        raise MailsiftError("delivery: it works on what the milter has found, so add [milter]")
    if not config.listeners.keys() - {"metrics", "web", "portal", "outgoing"}:
        raise MailsiftError(
            "proxy.enabled: with no [milter], [spamd] or [rspamd], no mail could come in"
        )


def check_loops(config: Config) -> None:
    """Refuse a next hop that is one of our own listeners."""
    relays = {"proxy.relay": config.proxy.relay} if config.proxy.enabled else {}
    if config.outgoing and config.outgoing.enabled:
        key = "proxy.relay" if config.outgoing.relay is None else "outgoing.relay"
        relays[key] = config.proxy.relay if config.outgoing.relay is None else config.outgoing.relay
    if config.delivery:
        relays["delivery.relay"] = config.delivery.relay
    for key, relay in relays.items():
        try:
            for name, listen in config.listeners.items():
                check_relay(listen, relay, name)
        except MailsiftError as error:
            raise MailsiftError(f"{key}: {error}") from None


def _check_accounts(accounts: tuple[Account, ...]) -> None:
    names = [account.name.lower() for account in accounts]
    for account in accounts:
        if bool(account.secret_command) == bool(account.secret_credential):
            raise MailsiftError(f"{account.name} needs one of secret_command and secret_credential")
        if names.count(account.name.lower()) > 1:
            raise MailsiftError(f"{account.name} is named twice")


def _check_mailbox(text: str) -> None:
    # Never a whole domain: for a honeypot, one slip would swallow everyone's mail.
    if not re.fullmatch(r"[^\s@<>*,]+@[\w-]+(?:\.[\w-]+)*", text.strip()):
        raise MailsiftError(f"{text!r} is not one address such as name@example.org")


def _check_url(text: str | None) -> None:
    if not re.fullmatch(r"https?://[^\s/?#@<>\"]+[^\s?#<>\"]*", text or "", re.IGNORECASE):
        raise MailsiftError('expected its public address, such as "https://spam.example.org"')


def _check_server(text: str) -> None:
    if isinstance(parse_address(text), str):
        raise MailsiftError(f"{text!r} is not a host and a port, such as 127.0.0.1:25")


def _check_ids(names: Authentication) -> None:
    for name in (names.own_id, *names.trusted_ids, *names.arc_sealers):
        if not re.fullmatch(r"[\w.-]{1,253}", name, re.ASCII):
            raise MailsiftError(f"{name!r} is not a host name")
    if names.own_id in names.believed_ids:
        raise MailsiftError("id must differ from trusted_ids: fields with our id are removed")


def _check_domain(text: str) -> None:
    if not isinstance(entry := parse_sender(text), str) or "@" in entry or "." not in entry:
        raise MailsiftError(f"{text!r} is not a domain such as example.org")


def _check_person(person: tuple[str, tuple[str, ...]]) -> None:
    name, addresses = person
    if not any(map(str.isalpha, name)) or not addresses:
        raise MailsiftError('expected a name and its addresses: "Ann Lee" = ["ann@example.org"]')
    for text in addresses:
        if not isinstance(parse_sender(text), str):
            raise MailsiftError(f"{text!r} is not an address or a domain")


def _check_allowed(allow: tuple[str, ...]) -> None:
    if not allow:
        raise MailsiftError("the list is empty, so nobody could connect")
    networks = parse_networks(allow)
    ipv4 = ipaddress.collapse_addresses(n for n in networks if n.version == 4)
    ipv6 = list(ipaddress.collapse_addresses(n for n in networks if n.version == 6))
    # No site owns half of IPv4, all global IPv6, or all of IPv4 in its mapped form.
    whole = map(ipaddress.IPv6Network, ("2000::/3", "::ffff:0:0/96"))
    if sum(n.num_addresses for n in ipv4) >= 2**31 or any(
        n.supernet_of(everyone) for everyone in whole for n in ipv6
    ):
        raise MailsiftError("letting everyone in makes an open relay; list your mail servers only")


def check_relay(listen: str, relay: str, name: str = "proxy") -> None:
    """Refuse a next hop that is not an address, or is our own."""
    theirs = parse_address(relay)
    if isinstance(theirs, tuple) and theirs[1] == 0:
        raise MailsiftError("the next hop cannot have port 0")
    if same_address(parse_address(listen), theirs):
        raise MailsiftError(f"it is the same as {name}.listen, so mail would go round in a loop")


def same_address(one: Address, other: Address) -> bool:
    """Whether both lead to one socket. Port 0 is a new port each time."""
    if isinstance(one, str) or isinstance(other, str):
        return one == other
    hosts = {one[0].lower(), other[0].lower()}
    local = ({"localhost", "127.0.0.1", "0.0.0.0"}, {"localhost", "::1", "::"})
    return one[1] == other[1] != 0 and (len(hosts) == 1 or any(hosts <= names for names in local))
