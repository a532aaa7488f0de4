"""Dovecot's part of the plan: the shipped snippets, fitted around the admin's own settings."""

import itertools
import os
import re
from pathlib import Path

from ...config.settings import parse_address
from .. import snippets
from ..dovecot import Dovecot
from ..postfix import Postfix
from .plan import Plan
from .postfix_plan import Users

VERSIONS = ("2.3", "2.4")
SHIPPED_FOLDER = "/etc/dovecot"
_WITHOUT_DOMAIN = {"2.3": "%Ln", "2.4": "%{user | username | lower}"}


def missing_packages(delivers: bool) -> list[str]:
    programs = {"dovecot-sieve": "/usr/bin/sievec"}
    programs |= {"dovecot-lmtpd": "/usr/lib/dovecot/lmtp"} if delivers else {}
    return [name for name, program in programs.items() if not os.path.exists(program)]


def mail_store(dovecot: Dovecot) -> list[str]:
    """The folders that hold everyone's mail, and little else."""
    folders: set[Path] = set()
    if address := next((user for user in dovecot.users if "@" in user), None):
        names = {address, *address.split("@")}
        for folder in dovecot.folders_of(address):
            folders.add(Path(*itertools.takewhile(lambda part: part not in names, folder.parts)))
    for user in (user for user in dovecot.users if "@" not in user):
        folders.update(dovecot.folders_of(user))  # the rest of a home is not ours to read
    return sorted(str(each) for each in folders if each.is_dir() and each != each.parent)


def plan_dovecot(
    plan: Plan, dovecot: Dovecot, postfix: Postfix, site: snippets.Installation, users: Users | None
) -> None:
    folder, version, junk = dovecot.file.parent, dovecot.version, dovecot.junk_folder
    shipped = {
        name: text.replace(SHIPPED_FOLDER, str(folder))
        for name, text in snippets.dovecot(site).files.items()
    }
    programs = Path(dovecot.sieve("sieve_pipe_bin_dir") or folder / "mailsift-bin")
    learn = shipped[f"learn-{version}.conf"].replace(f"{folder}/mailsift-bin", str(programs))
    learn = re.sub(r"(?m)(?<== )Junk$", lambda _: junk, learn)
    learn = re.sub(r"(?m)Junk(?= \{$)", lambda _: f'"{dovecot.junk[1]}"', learn)
    files = {
        folder / "conf.d/96-mailsift-learn.conf": _merged(learn, dovecot),
        folder / "conf.d/97-mailsift-site.conf": _for_this_site(dovecot, postfix, users),
        programs / "mailsift-learn": shipped["mailsift-learn"],
    }
    scripts = ["mailsift-learn.sieve"]
    plan.steps.append(f"Learn from mail that users move into or out of {junk}.")
    if not site.config.actions.shadow:
        rules = shipped[f"dovecot-{version}.conf"]
        relay = site.config.delivery and parse_address(site.config.delivery.relay)
        if relay and str(relay[1]) in dovecot.lmtp_ports:
            rules = rules.partition(snippets.LMTP_LISTENER)[0]
        files[folder / "conf.d/95-mailsift.conf"] = _merged(rules, dovecot)
        scripts += ["mailsift.sieve", "mailsift-ban.sieve"]
        plan.steps += [f"File spam into {junk}."] if users else []
    for name in scripts:
        files[folder / name] = re.sub('"Junk(?=[".\\/])', lambda _: f'"{junk}', shipped[name])
    main = dovecot.file.read_text()
    if not re.search(r"(?m)^!include(_try)? .*conf\.d/(\*|9\?-mailsift\*)\.conf", main):
        files[dovecot.file] = f"{main}\n!include_try conf.d/9?-mailsift*.conf\n"
    plan.dovecot |= {path: text.encode() for path, text in files.items()}


def _merged(text: str, dovecot: Dovecot) -> str:
    """Where ours would replace a setting of the admin's, it follows theirs."""
    if dovecot.version != "2.3":
        setting = "mail_access_groups"
        keys = [
            key for key in dovecot.settings if re.fullmatch(f"(protocol imap/)?{setting}/.*", key)
        ]
        theirs = [dovecot.settings.get(key, "") for key in (setting, f"protocol imap/{setting}")]
        return _with_words(text, setting, [*theirs, *(key.rpartition("/")[2] for key in keys)])

    def is_free(name: str) -> bool:
        return "mailsift" in (dovecot.sieve(name) or "mailsift")

    for name in ("sieve_before", "sieve_after"):
        numbered = (f"{name}{number}" for number in itertools.count(2))
        free = next(filter(is_free, itertools.chain([name], numbered)))
        text = text.replace(f"  {name} =", f"  {free} =")
    taken = next(
        number
        for number in itertools.count()
        if not dovecot.sieve(f"imapsieve_mailbox{number + 1}_name")
        or "mailsift" in dovecot.sieve(f"imapsieve_mailbox{number + 1}_before")
    )
    text = re.sub(r"(?<=imapsieve_mailbox)\d", lambda found: str(int(found[0]) + taken), text)
    for name in ("sieve_plugins", "sieve_global_extensions"):
        text = _with_words(text, name, [dovecot.sieve(name)])
    return text


def _with_words(text: str, setting: str, theirs: list[str]) -> str:
    def both(found: re.Match[str]) -> str:
        return " ".join([found[1], *sorted({*found[2].split(), *" ".join(theirs).split()})])

    return re.sub(rf"(?m)^( *{setting} =) (.*)", both, text)


def _for_this_site(dovecot: Dovecot, postfix: Postfix, users: Users | None) -> str:
    lines = ["# Written by `mailsift setup --apply`, for this site."]
    namespace, name = dovecot.junk
    if namespace:
        flag = r"\Junk" if dovecot.version == "2.3" else r'"\\Junk"'
        mailbox = f'  mailbox "{name}" {{\n    auto = subscribe\n    special_use = {flag}\n  }}'
        lines.append(f"namespace {namespace} {{\n{mailbox}\n}}")
    if users:
        old = dovecot.version == "2.3"
        lines.append("protocols = $protocols lmtp" if old else "protocols {\n  lmtp = yes\n}")
        if (delimiter := postfix.main["recipient_delimiter"]) not in ("", "+"):
            lines.append(f'recipient_delimiter = "{delimiter}"')
        if users == "system":
            login = _WITHOUT_DOMAIN[dovecot.version]
        elif not old and any("@" in user for user in dovecot.users):  # Debian's drops the domain
            login = dovecot.settings.get("auth_username_format", "%{user | lower}")
        else:
            return "\n".join([*lines, ""])
        lines.append(f"protocol lmtp {{\n  auth_username_format = {login}\n}}")
    return "\n".join([*lines, ""])
