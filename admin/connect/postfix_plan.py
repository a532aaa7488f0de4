"""Postfix's part of the plan. The milter and the transport are those of the shipped snippets."""

import pwd
import re
from pathlib import Path
from typing import Literal

from ...config.settings import Config
from ...errors import MailsiftError
from ...milter.submitter import signs_for_sendmail
from ...sources.doveadm import is_a_person
from .. import snippets
from ..dovecot import Dovecot
from ..neighbours import is_old_filter
from ..postfix import Postfix, Service, items, leads_to
from . import postconf
from .plan import Plan

Users = Literal["virtual", "system"]
TRANSPORT, PEOPLE, SEAL_CHECKS = "mailsift-lmtp", "mailsift-mailboxes", "seal.header_checks"


def users_to_serve(plan: Plan, postfix: Postfix, dovecot: Dovecot) -> Users | None:
    """Whose mail can go by the delivery stage. None if that would change where it ends up."""
    main, users = postfix.main, dovecot.users
    kind: Users = "virtual" if main["virtual_mailbox_domains"] else "system"
    setting = "virtual_transport" if kind == "virtual" else "mailbox_transport"
    transport, obstacle = main[setting], ""
    plan.found.append(f"Postfix delivers to {kind} users.")
    if _is_dovecots_lmtp(transport, dovecot):
        return kind
    if transport not in ("", "virtual") and "dovecot" not in postfix.piped_to(transport):
        obstacle = f"{setting} is {transport}"
    elif kind == "virtual":
        addresses = [user for user in users if "@" in user]
        plan.witness = next(iter(addresses), "")
        obstacle = "" if addresses else "`doveadm user '*'` lists no address"
    else:
        own = ["luser_relay", "fallback_transport", "fallback_transport_maps"]
        own += [] if "dovecot" in main["mailbox_command"] else ["mailbox_command"]
        people = [each.pw_name for each in pwd.getpwall() if each.pw_name in users]
        plan.witness = next((f"{name}@{main['myhostname']}" for name in people), "")
        obstacle = next((f"{name} is set" for name in own if main[name]), "")
        obstacle = obstacle or ("" if people else "Dovecot lists no system user")
    by_postfix = "dovecot" not in postfix.piped_to(transport) + main["mailbox_command"]
    if by_postfix and not (
        obstacle or _reads_what_postfix_writes(dovecot, main, kind, plan.witness)
    ):
        obstacle = "Dovecot keeps mail in another place than Postfix"
    if obstacle:
        plan.witness = ""
        plan.left.append(
            f"Delivery stays as it is, since {obstacle}. Spam is tagged, but it goes to Junk, and "
            "users get their own verdicts, only if Dovecot's LMTP delivers. See the Dovecot guide."
        )
    return None if obstacle else kind


def _reads_what_postfix_writes(
    dovecot: Dovecot, main: dict[str, str], kind: Users, address: str
) -> bool:
    user, place = address, Path(main["virtual_mailbox_base"])
    if kind == "system":
        user, own = address.partition("@")[0], main["home_mailbox"]
        place = Path(pwd.getpwnam(user).pw_dir, own or main["mail_spool_directory"])
    return any(each.resolve().is_relative_to(place.resolve()) for each in dovecot.folders_of(user))


def _is_dovecots_lmtp(transport: str, dovecot: Dovecot) -> bool:
    local = any(leads_to(transport, f"localhost:{port}") for port in dovecot.lmtp_ports)
    return transport.startswith(f"{TRANSPORT}:") or (
        transport.startswith("lmtp:") and (local or bool(re.search("unix:.*dovecot", transport)))
    )


class PostfixChanges:
    def __init__(self, plan: Plan, postfix: Postfix, site: snippets.Installation) -> None:
        self._plan, self._postfix, self._site = plan, postfix, site
        self._config: Config = site.config
        self._folder = Path(postfix.main["config_directory"])
        self._files = {name: (self._folder / name).read_bytes() for name in postconf.FILES}
        self._written = postconf.settings_in("master.cf", self._files["master.cf"])
        self._changes: dict[str, dict[str, str | None]] = {name: {} for name in postconf.FILES}

    def filter_incoming(self) -> None:
        if not (services := self._postfix.incoming):
            raise MailsiftError("Postfix's master.cf has no service for port 25")
        ours = _milter_in(snippets.postfix(self._site))
        for service in services:
            if hindrance := self._postfix.hindrance(service):
                raise MailsiftError(
                    f"{service.name} has {hindrance}, so a milter would see no mail"
                )
            self._add_milter(service, "incoming_milters", ours, self._config.actions.shadow)
            if not self._config.actions.shadow:
                self._drop_content_filter(service)
        self._plan.steps.append(f"Filter the mail of {_names(services)}.")
        known = [*services, *self._postfix.submission]
        others = [s for s in self._postfix.services if s.command == "smtpd" and s not in known]
        if public := [s for s in others if not re.match(r"127\.|localhost|\[::1]", s.name)]:
            self._plan.left.append(f"The mail of {_names(public)} is not filtered.")

    def watch_outgoing(self, old_filter_signs: bool) -> None:
        ours = _milter_in(snippets.outgoing_milter(self._site))
        for service in self._postfix.submission:
            self._add_milter(service, "outgoing_milters", ours, old_filter_signs)
        if services := self._postfix.submission:
            self._plan.steps.append(f"Watch the outgoing mail of {_names(services)}.")
        if old_filter_signs:
            return
        signing = self._config.signing
        local = items(self._postfix.main["non_smtpd_milters"])
        signs = bool(signing.keys and signs_for_sendmail(signing))
        wanted = self._others(local, keep_old=bool(signing.keys) and not signs)
        wanted += [ours] if signs else []
        if any(is_old_filter(self._config, each) for each in wanted):
            self._plan.left.append(
                "Keep the old filter running: it still signs what programs hand to sendmail. To "
                "have mailsift do that, set signing.sendmail = true, and run this again."
            )
        present = items(self._postfix.main["smtpd_milters"])
        rest = [each for each in present if not is_old_filter(self._config, each)]
        if rest != present:
            self._changes["main.cf"]["smtpd_milters"] = ", ".join(rest)
        if wanted != local or (local and rest != present):  # one may be defined by the other
            self._changes["main.cf"]["non_smtpd_milters"] = ", ".join(wanted)

    def deliver(self, users: Users) -> None:
        text = snippets.dovecot(self._site).files["postfix-lmtp.cf"]
        self._changes["master.cf"] |= postconf.settings_in("master.cf", text.encode())
        (transport,) = re.findall("virtual_transport=([^']*)", text)
        main = self._postfix.main
        if users == "virtual" or main["mailbox_transport"]:
            name = "virtual_transport" if users == "virtual" else "mailbox_transport"
            self._changes["main.cf"][name] = transport
        else:
            file = self._folder / PEOPLE
            names = "|".join(re.escape(a.pw_name) for a in pwd.getpwall() if not is_a_person(a))
            self._plan.postfix[file] = (
                "# Dovecot does not deliver to root or to a service's account, so Postfix does.\n"
                f"!/^({names})([^[:alnum:]._-]|$)/ {transport}\n"
            ).encode()
            tables = [each for each in items(main["mailbox_transport_maps"]) if PEOPLE not in each]
            self._changes["main.cf"]["mailbox_transport_maps"] = " ".join(
                [*tables, f"regexp:{file}"]
            )
        self._plan.steps.append("Give each user their own verdict, and deliver by Dovecot's LMTP.")
        self._keep_seal_at_home()

    def _keep_seal_at_home(self) -> None:
        file = self._folder / SEAL_CHECKS
        self._plan.postfix[file] = (snippets.ROOT / "integrations/postfix" / file.name).read_bytes()
        for name in ("smtp_header_checks", "smtp_nested_header_checks"):
            if SEAL_CHECKS not in (theirs := self._postfix.main[name]):
                self._changes["main.cf"][name] = f"regexp:{file} {theirs}".strip()

    def finish(self) -> None:
        for name, changes in self._changes.items():
            self._plan.postfix[self._folder / name] = postconf.edited(
                name, self._files[name], changes
            )

    def _others(self, milters: list[str], keep_old: bool) -> list[str]:
        listen = self._config.listeners["milter"]
        old = [] if keep_old else [each for each in milters if is_old_filter(self._config, each)]
        self._plan.steps += [f"Stop asking the filter at {each}." for each in old]
        return [each for each in milters if each not in old and not leads_to(each, listen)]

    def _add_milter(self, service: Service, shared: str, ours: str, keep_old: bool) -> None:
        """master.cf cannot hold the spaces of a list, so the list gets a name in main.cf."""
        option = f"{service.name}/smtpd_milters"
        if self._written.get(option, f"${shared}") == f"${shared}":
            # It follows main.cf's list, and keeps what the admin has added to the copy.
            both = [*items(self._postfix.main["smtpd_milters"]), *self._postfix.milters(service)]
            name, milters = shared, [*dict.fromkeys(both)]
        else:
            name = re.sub(r"\W+", "_", f"{service.name}_milters").strip("_")
            milters = self._postfix.milters(service)
        self._changes["main.cf"][name] = ", ".join([*self._others(milters, keep_old), ours])
        self._changes["master.cf"][option] = f"${name}"

    def _drop_content_filter(self, service: Service) -> None:
        transport = self._postfix.setting(service, "content_filter")
        if re.search("spamc|spamassassin", self._postfix.piped_to(transport)):
            self._changes["master.cf"][f"{service.name}/content_filter"] = ""
            self._plan.steps.append(f"Stop sending mail through the content filter {transport}.")
        elif transport:
            self._plan.left.append(
                f"The content filter {transport} stays. Switch off its spam checks. Mail that it "
                "queues anew keeps the site's verdict, so users get none of their own."
            )


def _milter_in(snippet: snippets.Snippets) -> str:
    (text,) = snippet.files.values()
    return str(re.findall("(?m)^ours='(.*)'", text)[0])


def _names(services: list[Service]) -> str:
    return " and ".join(service.name for service in services)
