"""The checks of `doctor` that follow the mail: does Postfix ask us, and does Dovecot act on it?"""

import os
import pwd
import re
import shlex
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from ..config.settings import Config, parse_address
from ..milter.submitter import signs_for_sendmail
from ..store.database import Store, store_exists
from . import probes
from .dovecot import Dovecot
from .finding import Finding
from .neighbours import is_old_filter
from .postfix import Postfix, Service, items, leads_to
from .server_checkup import PATIENCE, SEE_LOG

APPLY = "Run: mailsift setup --apply"
TRANSPORTS = ("virtual_transport", "mailbox_transport", "local_transport")


def examine_route(config: Config, postfix: Postfix) -> Iterator[Finding]:
    listeners = [config.listeners[name] for name in ("milter", "proxy") if name in config.listeners]
    if not listeners:  # a program such as spamc asks us, which master.cf need not show
        return
    findings = [_incoming(config, postfix, service) for service in postfix.incoming]
    if config.signing.keys:
        findings += _signed(config, postfix)
    serves_others = any(map(_is_public, listeners))  # then this host's Postfix may not matter
    for each in findings:
        yield each._replace(status="warning") if serves_others and each.status == "failed" else each


def _is_public(listen: str) -> bool:
    address = parse_address(listen)
    return isinstance(address, tuple) and not re.match(r"127\.|::1$|localhost$", address[0])


def _ours(config: Config, milters: list[str]) -> list[str]:
    return [each for each in milters if config.milter and leads_to(each, config.milter.listen)]


def _filters(config: Config, postfix: Postfix, service: Service, listener: str) -> int:
    """How many of this service's filters, before or after the queue, are that listener."""
    hops = [postfix.setting(service, name) for name in ("content_filter", "smtpd_proxy_filter")]
    if listener == "proxy":
        hops += {postfix.main.get(name, "") for name in TRANSPORTS}
    listen = config.listeners.get(listener)
    return sum(leads_to(hop, listen) for hop in hops) if listen else 0


def _incoming(config: Config, postfix: Postfix, service: Service) -> Finding:
    milters, name = postfix.milters(service), service.name
    ours = _ours(config, milters)
    if name.endswith("/pass"):
        name += ", to which postscreen hands the mail,"
    if ours and (hindrance := postfix.hindrance(service)):
        detail = f"{name} has {hindrance}, so its milters see no message"
        return Finding("route", "failed", detail, "Remove that setting, and reload Postfix.")
    times = len(ours) + _filters(config, postfix, service, "proxy")
    if not times:
        remedy = APPLY if config.milter else "Follow: mailsift setup postfix"
        return Finding("route", "failed", f"{name} does not ask mailsift", remedy)
    if times > 1:
        remedy = APPLY if len(ours) > 1 else "Keep either the milter or the proxy in Postfix."
        return Finding("route", "failed", f"{name} asks mailsift {times} times", remedy)
    if ours and not config.actions.shadow:
        if _passes_while_down(ours[0], postfix.setting(service, "milter_default_action")):
            detail = f"while mailsift is down, {name} lets forged verdicts pass"
            return Finding("route", "warning", detail, APPLY)
        if old := [each for each in milters if is_old_filter(config, each)]:
            return Finding("route", "warning", f"{name} also asks the filter at {old[0]}", APPLY)
    return Finding("route", "ok", f"{name} asks mailsift")


def _passes_while_down(milter: str, default_action: str) -> bool:
    own = re.search(r"default_action\s*=\s*(\w+)", milter)
    return (own[1] if own else default_action) == "accept"


def _signed_by_milter(name: str, milter: str, default_action: str) -> Finding:
    if _passes_while_down(milter, default_action):
        detail = f"while mailsift is down, the mail of {name} leaves unsigned"
        return Finding("route", "failed", detail, APPLY)
    return Finding("route", "ok", f"{name} has its mail signed")


def _submitted(config: Config, postfix: Postfix, service: Service) -> Finding:
    name = service.name
    if milters := _ours(config, postfix.milters(service)):
        default_action = postfix.setting(service, "milter_default_action")
        return _signed_by_milter(name, milters[0], default_action)
    if not _filters(config, postfix, service, "outgoing"):
        detail = f"there are keys, but {name} does not show mailsift its mail"
        return Finding("route", "failed", detail, APPLY)
    if postfix.setting(service, setting := "smtpd_sasl_authenticated_header") != "yes":
        remedy = f"Run: postconf -P '{name}/{setting}=yes' && postfix reload"
        return Finding("route", "failed", f"{name} does not tell mailsift the login", remedy)
    return Finding("route", "ok", f"{name} has its mail signed")


def _from_sendmail(config: Config, postfix: Postfix) -> Iterator[Finding]:
    milters = _ours(config, items(postfix.main.get("non_smtpd_milters", "")))
    if milters and signs_for_sendmail(config.signing):
        yield _signed_by_milter("sendmail", milters[0], postfix.main["milter_default_action"])
    elif milters:
        detail = "what programs hand to sendmail is filtered as a stranger's, and not signed"
        yield Finding("route", "warning", detail, "Set signing.sendmail = true.")
    elif config.signing.sendmail and config.milter:
        detail = "signing.sendmail is set, but non_smtpd_milters does not name mailsift"
        yield Finding("route", "failed", detail, APPLY)


def _signed(config: Config, postfix: Postfix) -> Iterator[Finding]:
    yield from (_submitted(config, postfix, service) for service in postfix.submission)
    yield from _from_sendmail(config, postfix)
    logins = any(postfix.setting(s, "smtpd_sasl_auth_enable") == "yes" for s in postfix.incoming)
    if not (postfix.submission or logins or config.signing.networks or config.signing.sendmail):
        remedy = f"Switch on the submission service in master.cf. {APPLY}"
        yield Finding("route", "failed", "there are keys, but no user can submit mail", remedy)


def examine_transport(config: Config, postfix: Postfix) -> Iterator[Finding]:
    """Whether Postfix hands the mail to the delivery stage."""
    if not config.delivery:
        return
    hops = [postfix.main.get(name, "") for name in TRANSPORTS]
    for name in ("transport_maps", "mailbox_transport_maps"):
        for table in items(postfix.main.get(name, "")):
            if (file := Path(table.partition(":")[2])).is_file() and os.access(file, os.R_OK):
                hops += file.read_text(errors="replace").split()
    hops = [hop for hop in hops if leads_to(hop, config.delivery.listen)]
    forwards = (f"{hop.partition(':')[0]}/unix/lmtp_send_xforward_command" for hop in hops)
    if not any(postfix.options.get(option) == "yes" for option in forwards):
        detail = "Postfix does not seem to deliver to the delivery stage with XFORWARD"
        yield Finding("route", "warning", detail, APPLY)


def examine_arrival(config: Config, recipient: str) -> Finding:
    """Sends the test spam to Postfix as a stranger would, and looks for it in the journal."""
    relay = config.sending.relay
    try:
        with probes.mail_session(relay, config.limits.scan_time + PATIENCE, lmtp=False) as client:
            step, code, text = probes.send_mail(client, recipient)
    except OSError as error:
        return Finding("arrival", "failed", f"{relay}: {error}", "Start Postfix.")
    if step == "message" and code >= 500 and config.actions.reject is not None:
        return Finding("arrival", "ok", f"Postfix refuses the test message: {code} {text}")
    if code != 250:
        remedy = "Name a mailbox that exists." if step == "recipient" and code >= 500 else SEE_LOG
        return Finding("arrival", "failed", f"the {step} was refused: {code} {text}", remedy)
    if config.signing.networks or not config.learning.journal_days:
        return Finding("arrival", "skipped", f"sent to {recipient}, but it leaves no record here")
    queue_id, deadline = text.split()[-1], time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        time.sleep(0.25)
        if store_exists(config.store_place):
            with Store(config.store_place) as store:
                if store.rows("SELECT 1 FROM journal WHERE queue_id = ?", queue_id):
                    return Finding("arrival", "ok", f"{queue_id}, to {recipient}, was filtered")
    remedy = f"Reload Postfix, if its files have changed. Else {APPLY.lower()}"
    return Finding("arrival", "failed", f"{queue_id}, to {recipient}, was not filtered", remedy)


def examine_dovecot(config: Config, dovecot: Dovecot) -> Iterator[Finding]:
    if config.delivery and not dovecot.mentions("mailsift.sieve"):
        yield Finding("junk", "warning", "Dovecot lacks the rule that files spam", APPLY)
    if not dovecot.mentions("mailsift-learn.sieve"):
        return
    script = Path(dovecot.sieve("sieve_pipe_bin_dir"), "mailsift-learn")
    if fault := _fault_of(script, config):
        yield Finding("lessons", "failed", f"moves teach nothing: {fault}", APPLY)
    else:
        yield Finding("lessons", "ok", f"{script} runs")


def _fault_of(script: Path, config: Config) -> str:
    try:
        text = script.read_text(errors="replace")
    except OSError as error:
        return f"{script}: {error.strerror}"
    if "spool=" not in text:  # it speaks HTTP, or is the admin's own
        return ""
    if not config.learning.socket:
        return "learning.socket is not set"
    if f"spool={shlex.quote(config.learning.spool)}" not in text:
        return f"{script} does not write to learning.spool"
    # As Dovecot would, without rights. With this argument, it only gets as far as our --help.
    user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
    command = ["sh", "-c", '"$0" help doctor', str(script)]
    done = subprocess.run(command, input=b"", capture_output=True, user=user, cwd="/")
    said = " ".join(done.stderr.decode(errors="replace").splitlines())
    return f"{script} says: {said}" if done.returncode or said else ""
