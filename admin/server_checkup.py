"""The checks of `doctor` that ask a server: our listeners, the next hop, Postfix and DNS."""

import asyncio
import logging
from collections.abc import Iterator

from ..config.settings import Config, Dns, parse_address
from ..lookups.errors import LookupFailed
from ..lookups.listed import DnsList
from ..lookups.lists import SETTINGS, describe
from ..lookups.resolver import Lookups, Resolver
from ..mail.values import Verdict
from ..model.points import GTUBE_SCORE
from ..policy.refusal import Refusal
from . import probes
from .finding import Finding
from .programs import find, output_of

PATIENCE = 5.0  # seconds for a server's reply, on top of the time that a scan may take
KEEP_SIZE = "Keep Postfix's message_size_limit above 0 and at most limits.message_size."
SEE_LOG = "See the log: journalctl -u mailsift"
PROBES = {
    "milter": probes.milter_finds_spam,
    "spamd": probes.spamd_finds_spam,
    "rspamd": probes.rspamd_finds_spam,
}


def examine_dns(config: Config) -> Iterator[Finding]:
    if config.dns.enabled:
        yield from asyncio.run(_dns(config.dns))
    else:
        yield Finding("resolver", "skipped", "dns.enabled is false")


def _cause(error: OSError) -> str:
    return error.strerror or str(error)


def examine_delivery(config: Config, address: str) -> Finding:
    if parse_address(address)[-1] == 0:
        return Finding("delivery", "skipped", f"{address}: the system chooses the port")
    try:
        with probes.mail_session(address, config.proxy.timeout, lmtp=True):
            pass
    except OSError as error:
        remedy = "Start mailsift, or restart it if the address is new: systemctl restart mailsift"
        return Finding("delivery", "failed", f"{address}: {_cause(error)}", remedy)
    return Finding("delivery", "ok", f"{address} answers")


def examine_postfix_size(config: Config) -> Finding | None:
    """Nothing if Postfix is not on this host. An LMTP next hop and a milter cannot tell."""
    if not find("postconf") or not config.listeners.keys() & {"proxy", "milter", "outgoing"}:
        return None
    try:
        allowed = int(output_of("postconf", "-xh", "message_size_limit") or "")
    except ValueError:
        return Finding("postfix", "skipped", "postconf does not tell message_size_limit")
    relayed = config.listeners.keys() & {"proxy", "outgoing", "delivery"}
    return _size("postfix", "Postfix", allowed, config, "bounce" if relayed else "pass unscanned")


def _size(check: str, server: str, allowed: int, config: Config, fate: str) -> Finding:
    """`allowed` is 0 for a server without a limit."""
    limit = config.limits.message_size
    if 0 < allowed <= limit:
        return Finding(check, "ok", f"{server} takes up to {allowed} bytes")
    takes = f"{allowed} bytes" if allowed else "any size"
    detail = f"{server} takes {takes}, but mail over limits.message_size ({limit}) would {fate}"
    return Finding(check, "failed", detail, KEEP_SIZE)


def examine_next_hop(config: Config, table: str, relay: str, lmtp: bool) -> Finding:
    try:
        with probes.mail_session(relay, min(config.proxy.timeout, 2 * PATIENCE), lmtp) as client:
            size = client.esmtp_features.get("size")
    except OSError as error:
        remedy = (
            f"Add its listener (see `mailsift setup {'dovecot' if lmtp else 'postfix'}`) and "
            f"reload it, or correct {table}.relay"
            + (" and proxy.relay_protocol." if table == "proxy" else ".")
        )
        return Finding("next hop", "failed", f"{relay}: {_cause(error)}", remedy)
    if size is None and table == "delivery":  # Dovecot names none; Postfix's is checked
        return Finding("next hop", "ok", f"{relay} answers")
    if size is None:
        detail = f"{relay} answers, but names no size limit"
        return Finding("next hop", "warning", detail, KEEP_SIZE)
    allowed = int(size) if size.isdecimal() else 0  # RFC 1870, 4: 0 or nothing means no limit
    return _size("next hop", relay, allowed, config, "bounce")


class _TestedList(DnsList):
    """Keeps the cause that the daemon would log."""

    fault: str | None = "it does not answer"

    def _judge(self, fault: str | None) -> None:
        self.fault = fault


async def _dns(dns: Dns) -> list[Finding]:
    logging.getLogger(Resolver.__module__).addHandler(logging.NullHandler())  # we report it
    resolver, name = Resolver(dns.resolver, dns.timeout), dns.resolver or "the system's resolver"
    zones = [describe(text, role) for key, role in SETTINGS.items() for text in getattr(dns, key)]
    lists = [_TestedList(zone) for zone in zones]
    try:
        await Lookups(resolver).get("example.org", "A")
        await asyncio.gather(*(each.probe(Lookups(resolver)) for each in lists))
    except LookupFailed:
        remedy = "Start it, name another in dns.resolver, or set dns.enabled = false."
        return [
            Finding("resolver", "failed", f"{name} resolves nothing in {dns.timeout:g} s", remedy),
            *(Finding("list", "skipped", f"{zone.name} needs the resolver") for zone in zones),
        ]
    finally:
        resolver.close()
    remedy = "Check its name, key and terms. Many lists refuse public resolvers: run your own."
    return [
        Finding("resolver", "ok", f"{name} answers"),
        *(
            Finding("list", "failed", f"{each.zone.name}: {each.fault}", remedy)
            if each.fault
            else Finding("list", "ok", f"{each.zone.name} passes its test")
            for each in lists
        ),
    ]


def examine_entrance(config: Config, name: str, recipient: str | None) -> Finding:
    address, timeout = config.listeners[name], config.limits.scan_time + PATIENCE
    if parse_address(address)[-1] == 0:
        return Finding(name, "skipped", f"{address}: the system chooses the port")
    try:
        if name == "proxy":
            return _proxy(config, timeout, recipient)
        if PROBES[name](address, timeout):
            return Finding(name, "ok", f"{address} calls the test message spam")
    except PermissionError as error:
        return Finding(name, "failed", f"{address}: {_cause(error)}", "Run doctor as root.")
    except (ConnectionRefusedError, FileNotFoundError):
        remedy = "Start mailsift, or restart it if the address is new: systemctl restart mailsift"
        return Finding(name, "failed", f"nothing listens on {address}", remedy)
    except OSError as error:
        remedy = f"Check that no other program has the address, and `allow` has us. {SEE_LOG}"
        return Finding(name, "failed", f"{address}: {_cause(error)}", remedy)
    return Finding(name, "failed", f"{address} lets the test message pass", SEE_LOG)


def _proxy(config: Config, timeout: float, recipient: str | None) -> Finding:
    address = config.proxy.listen
    with probes.mail_session(address, timeout, lmtp=False) as client:
        if recipient is None:
            detail = f"{address} answers, but a test message through it would be delivered"
            return Finding("proxy", "skipped", detail, "To send one, add --to ADDRESS.")
        step, code, text = probes.send_mail(client, recipient)
    if code == 250:
        field = "X-Mailsift-Status" if config.actions.shadow else "X-Spam-Status"
        return Finding("proxy", "ok", f"sent to {recipient}; look there for `{field}: Yes`")
    test_spam = Verdict(True, GTUBE_SCORE, 1.0, 0.0)
    rejects = config.proxy.before_queue and Refusal(config).by_all(test_spam, [recipient])
    if rejects and step == "message" and code >= 500 and text.startswith("5.7.1"):
        return Finding("proxy", "ok", f"{address} refuses the test message: {code} {text}")
    remedy = "Name a mailbox that exists." if step == "recipient" and code >= 500 else SEE_LOG
    return Finding("proxy", "failed", f"the {step} was refused: {code} {text}", remedy)
