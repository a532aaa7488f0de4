"""`mailsift digest`: tell each user what has gone to their Junk."""

import click

from ..errors import MailsiftError
from ..mail.addresses import mailbox_of
from ..mail.printable import printable
from .common import Setup, setup_options, warn


@click.command()
@setup_options
@click.option(
    "--user", metavar="ADDRESS", help="Only theirs, however often they have asked for it."
)
@click.option("--print", "show", is_flag=True, help="Show it, and send nothing. Needs --user.")
def digest(setup: Setup, user: str | None, show: bool) -> None:
    """Send each user one mail that lists what went to their Junk since the last one."""
    from ..portal.digest import Digests
    from ..sending import is_address
    from ..store.database import Store, store_exists

    if show and user is None:
        raise MailsiftError("--print needs --user")
    only = None if user is None else mailbox_of(user.strip())
    if only is not None and not is_address(only):
        raise MailsiftError(f"--user: {user!r} is not an address")
    config, faults = setup.config(), list[str]()
    if not config.learning.journal_days:
        raise MailsiftError("a digest needs the journal, and learning.journal_days is 0")
    if not store_exists(config.store_place):
        raise MailsiftError(f"there is no store in {config.state_dir}, so no mail has come yet")
    with Store(config.store_place) as store:
        digests = Digests(store, config)
        if not (due := digests.due(only)):
            click.echo("Nothing new has gone to Junk, so there is no digest.")
        elif show:
            subject, text, _ = digests.parts(due[0])
            click.echo(printable(f"To: {only}") + f"\nSubject: {subject}\n\n{text}")
        else:
            click.echo(f"Digests sent: {digests.send(due, faults.append):,}")
    for fault in faults:
        warn(fault)
