"""`mailsift setup --apply` and `--undo`: show the plan, ask, and act."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

import click

from ..admin.connect.carry_out import carry_out, install, undo
from ..admin.connect.plan import Plan, Wishes
from ..admin.connect.record import NAME, read_record
from ..admin.connect.survey import is_enabled, make_plan
from ..admin.snippets import Installation
from ..config.file import SYSTEM_CONFIG
from ..errors import MailsiftError
from ..mail.printable import printable


def apply(site: Installation, wishes: Wishes, yes: bool) -> None:
    file = _settings_of_the_service(site.config_file)
    plan = make_plan(site, file, wishes)
    _show("Found", plan.found)
    if sys.stdin.isatty() and not (yes or wishes.shadow or plan.is_done):
        wishes = _offer(wishes, site, plan)
        plan = make_plan(site, file, wishes)
    if not plan.is_done:
        _show("Plan", [*(f"Install {name}." for name in plan.packages), *plan.steps])
        _show("Files to write", map(str, [*plan.keys, *plan.files]))
        _show("To enable and start", plan.units)
    _show("Left to you", plan.left)
    if plan.is_done:
        click.echo("All is set up. Nothing was changed.")
        return
    _confirm(yes, "Go ahead? Dovecot and mailsift may be restarted, and Postfix reloaded")
    if plan.packages:
        install(plan.packages)
        plan = make_plan(site, file, wishes)  # they bring settings of their own
    _tell(carry_out(plan, file))
    click.echo("Done. Next, run `mailsift train`. To go back, run `mailsift setup --undo`.")


def take_back(config_file: Path | None, yes: bool) -> None:
    file = _settings_of_the_service(config_file)
    if not file.with_name(NAME).exists():
        click.echo("There is nothing to undo.")
        return
    record = read_record(file.with_name(NAME))
    _show("Files to put back or remove", record.files)
    _show("To stop and disable", record.units)
    _confirm(yes, "Go ahead? Mail will no longer go through mailsift")
    _tell(undo(file))
    click.echo("Done. The model, the lessons and the installed packages stay.")


def _settings_of_the_service(file: Path | None) -> Path:
    if os.geteuid() != 0:
        raise MailsiftError("--apply and --undo need root")
    if file is None or file.resolve() != SYSTEM_CONFIG.resolve():
        raise MailsiftError(f"--apply and --undo work with the service's settings, {SYSTEM_CONFIG}")
    return SYSTEM_CONFIG


def _offer(wishes: Wishes, site: Installation, plan: Plan) -> Wishes:
    if plan.dovecot and not (wishes.recall or site.config.recall):
        question = "When users report a wave of spam, move its unread copies to Junk?"
        wishes = wishes._replace(recall=click.confirm(question))
    if not (wishes.digest or is_enabled("mailsift-digest.timer")):
        wishes = wishes._replace(digest=click.confirm("Send each user a daily digest of Junk?"))
    return wishes


def _confirm(yes: bool, question: str) -> None:
    if not (yes or sys.stdin.isatty()):
        raise MailsiftError("nothing was changed; to go ahead without questions, add --yes")
    if not yes:
        click.confirm(question, abort=True)


def _show(heading: str, lines: Iterable[str]) -> None:
    if text := "".join(f"  {printable(line)}\n" for line in lines):
        click.echo(f"{heading}:\n{text}")


def _tell(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(printable(line))
