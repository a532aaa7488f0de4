"""The options that name labelled mail, for `train` and the workbench's commands."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..config.file import find_config
from ..errors import MailsiftError
from ..learning.sorted_mail import judged_by_starter
from ..mail.printable import printable
from ..sources.labelled import LabelledMail
from .common import FILE, Setup

MAIL_OPTIONS = ("ham", "spam", "index", "mailbox", "doveadm", "doveadm_user")


def mail_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the mail options. It receives them as `mail`, a LabelledMail."""

    @click.option("--ham", multiple=True, metavar="SOURCE", help="Good mail. Repeatable.")
    @click.option("--spam", multiple=True, metavar="SOURCE", help="Spam. Repeatable.")
    @click.option(
        "--index",
        multiple=True,
        type=FILE,
        metavar="FILE",
        help="Lines of 'ham PATH' or 'spam PATH [CATEGORY]', in delivery order.",
    )
    @click.option(
        "--mailbox",
        multiple=True,
        type=FILE,
        metavar="DIR",
        help="Sorted mail: Junk folders are spam, the rest is ham.",
    )
    @click.option("--doveadm", is_flag=True, help="Everyone's sorted mail, read through Dovecot.")
    @click.option(
        "--doveadm-user",
        multiple=True,
        metavar="MASK",
        help="The same for one user, or for several, as in '*@example.org'. Repeatable.",
    )
    @functools.wraps(command)
    def wrapper(
        setup: Setup,
        ham: tuple[str, ...],
        spam: tuple[str, ...],
        index: tuple[Path, ...],
        mailbox: tuple[Path, ...],
        doveadm: bool,
        doveadm_user: tuple[str, ...],
        **options: Any,
    ) -> Any:
        users = doveadm_user or ("*",) * doveadm
        if not (ham or spam or index or mailbox or users):
            mailbox = tuple(map(Path, setup.config().training.mailboxes))
            users = ("*",) if not mailbox and _is_connected_to_dovecot(setup) else ()
        if not (ham or spam or index or mailbox or users):
            raise MailsiftError(
                "no mail given: use --ham and --spam, --index, --mailbox, or --doveadm"
            )
        mail = LabelledMail(ham, spam, index, mailbox, show=_show, dovecot_users=users)
        return command(setup, mail=judged_by_starter(mail, setup.config()), **options)

    return wrapper


def _is_connected_to_dovecot(setup: Setup) -> bool:
    from ..admin.connect.record import NAME, read_record

    file = find_config(setup.config_file)
    return bool(file and os.geteuid() == 0 and read_record(file.with_name(NAME)).dovecot)


def _show(lines: list[str]) -> None:
    for line in lines:
        click.echo(printable(line), err=True)
