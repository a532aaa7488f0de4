"""Looks at this host, and plans what it takes to filter its mail."""

from pathlib import Path

from msgspec.structs import replace

from ...config.edit import with_settings
from ...config.settings import (
    Config,
    Delivery,
    Milter,
    Recall,
    SigningKey,
    parse_address,
)
from ...errors import MailsiftError
from .. import snippets
from ..checkup import UNITS
from ..dovecot import Dovecot
from ..neighbours import RSPAMD_MILTER, SPARE
from ..postfix import Postfix, leads_to
from ..programs import find, output_of
from .dovecot_plan import VERSIONS, mail_store, missing_packages, plan_dovecot
from .plan import Plan, Wishes
from .postfix_plan import TRANSPORT, PostfixChanges, Users, users_to_serve
from .record import content, toml_of
from .rspamd import Rspamd

SERVICE = "mailsift.service"
DROP_IN = UNITS / "mailsift-retrain.service.d/mailboxes.conf"


def is_running(unit: str) -> bool:
    return output_of("systemctl", "is-active", unit) is not None


def is_enabled(unit: str) -> bool:
    return output_of("systemctl", "is-enabled", unit) is not None


def make_plan(site: snippets.Installation, file: Path, wishes: Wishes) -> Plan:
    """`file` holds our settings. What is already as it should be is left out."""
    plan, config, before = Plan(), site.config, file.read_bytes()
    postfix, dovecot = _servers(plan, config, wishes)
    users = users_to_serve(plan, postfix, dovecot) if dovecot and not wishes.shadow else None
    _plan_listeners(plan, config, wishes, users)
    if config.delivery and not (users or _has_delivery_stage(postfix)):
        plan.settings["delivery"] = None
    old_filter_signs = wishes.shadow
    if find("rspamd"):
        plan.found.append("Rspamd is installed.")
        rspamd = Rspamd()
        rspamd.take_maps(plan, file.parent, toml_of(before))
        if not wishes.shadow:
            old_filter_signs = not rspamd.take_keys(plan, config, toml_of(before))
            rspamd.list_the_rest(plan)
    if find("spamassassin") and not wishes.shadow:
        plan.left.append(
            "SpamAssassin's rules and lists are not read, and users' calls of it stay."
        )
    plan.units += [SERVICE, "mailsift-retrain.timer"]
    if dovecot:
        _plan_with_dovecot(plan, config, dovecot, wishes)
    if wishes.digest:
        plan.units.append("mailsift-digest.timer")
        plan.steps.append("Send each user a daily digest of their Junk.")
    plan.mailsift[file] = with_settings(before, plan.settings)
    site = site._replace(config=_as_planned(config, plan))

    changes = PostfixChanges(plan, postfix, site)
    changes.filter_incoming()
    if not wishes.shadow:
        changes.watch_outgoing(old_filter_signs)
    if users:
        changes.deliver(users)
    changes.finish()
    if dovecot:
        plan.packages = missing_packages(delivers=bool(users))
        plan_dovecot(plan, dovecot, postfix, site, users)
    _leave_out_what_is_done(plan)
    return plan


def _servers(plan: Plan, config: Config, wishes: Wishes) -> tuple[Postfix, Dovecot | None]:
    if output_of("systemctl", "cat", SERVICE) is None:
        raise MailsiftError(f"systemd has no {SERVICE}: install the package, or the units")
    if not (postfix := Postfix.found()):
        raise MailsiftError("found no Postfix; for another server, see `mailsift setup --help`")
    if output_of("postfix", "status") is None:
        raise MailsiftError("Postfix is not running; start it first")
    if "proxy" in config.listeners:
        raise MailsiftError("this connects the milter: put [milter] in the place of [proxy] first")
    if wishes.shadow and _has_delivery_stage(postfix):
        raise MailsiftError("mailsift already delivers here; for a trial, first run setup --undo")
    screened = any(each.command == "postscreen" for each in postfix.services)
    plan.found.append(f"Postfix {postfix.main['mail_version']}{', with postscreen' * screened}.")
    if not find("doveconf"):
        plan.left.append("There is no Dovecot here, so spam is tagged but not filed.")
        return postfix, None
    dovecot = Dovecot()
    if dovecot.version not in VERSIONS:
        raise MailsiftError(f"Dovecot must be of version {' or '.join(VERSIONS)}")
    if not is_running("dovecot"):
        raise MailsiftError("Dovecot is not running; start it first")
    plan.found.append(f"Dovecot {dovecot.version}.")
    return postfix, dovecot


def _has_delivery_stage(postfix: Postfix) -> bool:
    return any(each.name == f"{TRANSPORT}/unix" for each in postfix.services)


def _plan_listeners(plan: Plan, config: Config, wishes: Wishes, users: Users | None) -> None:
    listen = (config.milter or Milter()).listen
    is_ours = config.milter and is_running(SERVICE)
    if find("rspamd") and leads_to(RSPAMD_MILTER, listen) and not is_ours:
        plan.settings["milter.listen"] = f"127.0.0.1:{int(parse_address(listen)[1]) + SPARE}"
    elif not config.milter:
        plan.settings["milter.listen"] = listen
    if wishes.shadow != config.actions.shadow:
        plan.settings["actions.shadow"] = wishes.shadow
    if wishes.shadow:
        plan.steps.append("Only try it: write X-Mailsift headers, and leave the present filter on.")
    if users and not config.delivery:
        plan.settings["delivery.listen"] = Delivery().listen


def _plan_with_dovecot(plan: Plan, config: Config, dovecot: Dovecot, wishes: Wishes) -> None:
    if not config.learning.socket:
        plan.settings["learning.socket"] = snippets.LESSON_SOCKET
    named, found = [*config.training.mailboxes], mail_store(dovecot)
    if found:
        plan.found.append(f"The mail is in {', '.join(found)}.")
    elif not named:
        plan.left.append("Found no Maildir or mbox, so the nightly run learns from lessons alone.")
    if not named or {*named} & {*found}:  # or else the admin has chosen
        named = [folder for folder in dict.fromkeys(named + found) if Path(folder).is_dir()]
    if named != [*config.training.mailboxes]:
        plan.settings["training.mailboxes"] = named
    if named:
        plan.mailsift[DROP_IN] = snippets.read_access_drop_in(tuple(named)).encode()
        plan.steps.append("Retrain every night, with the right to read the mail folders.")
    if wishes.recall or config.recall:
        plan.units.append("mailsift-recall.service")
        plan.steps.append("Recall a wave of spam from the inboxes.")
        if not config.recall:
            plan.settings["recall.junk"] = dovecot.junk_folder


def _as_planned(config: Config, plan: Plan) -> Config:
    """The settings as they will be. They cannot be loaded yet, as they name files to come."""
    empty = {"milter": Milter(), "delivery": Delivery(), "recall": Recall()}
    for key, value in plan.settings.items():
        table, _, name = key.partition(".")
        if key == "signing.keys" and isinstance(value, list):
            value = tuple(SigningKey(**each) for each in value)
        changed = replace(getattr(config, table) or empty[table], **{name: value}) if name else None
        config = replace(config, **{table: changed})
    return config


def _leave_out_what_is_done(plan: Plan) -> None:
    plan.steps = [*dict.fromkeys(plan.steps)]
    plan.units = [unit for unit in plan.units if not (is_enabled(unit) and is_running(unit))]
    for files in (plan.mailsift, plan.dovecot, plan.postfix):
        for path in [path for path, data in files.items() if content(path) == data]:
            del files[path]
