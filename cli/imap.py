"""`mailsift imap`: filter and learn in IMAP accounts, beside any mail client."""

from typing import TYPE_CHECKING

import click

from ..config.file import find_config, user_config
from ..config.settings import Account
from ..errors import MailsiftError
from ..mail.printable import printable
from .common import Setup, progress, setup_options, warn

if TYPE_CHECKING:
    from ..model.scorer import Model


@click.command()
@setup_options
@click.option("--once", is_flag=True, help="Catch up and exit.")
@click.option("--dry-run", is_flag=True, help="Show what one pass would do, and change nothing.")
@click.option("--move-existing", is_flag=True, help="Also move unread spam that is there already.")
def imap(setup: Setup, once: bool, dry_run: bool, move_existing: bool) -> None:
    """Move spam to Junk in your IMAP accounts, and learn from the mail that you move."""
    config = setup.config()
    if not config.imap.accounts:
        file = find_config(setup.config_file) or user_config()
        raise MailsiftError(f"no account to watch: add an [[imap.accounts]] table to {file}")
    if setup.model_file:
        setup.pipeline()  # refuses a file that is missing
    from ..clients.imap.companion import Companion, catch_up_all, watch_all
    from ..clients.imap.first_run import first_run, new_accounts, training_is_due
    from ..clients.imap.scans import Scans
    from ..clients.imap.workspace import alone, on_a_copy

    def tell(account: Account, text: str) -> None:
        click.echo(printable(f"{account.name}: {text}"))

    def prepare(new: list[Account]) -> "Model | None":
        """Returns the model that a dry run would have written."""
        if not (new or training_is_due(config)):
            return None
        with progress() as show:
            outcome = first_run(config, new, dry_run, lambda text: show(printable(text)), tell)
        warn(outcome.warning)
        click.echo(printable(outcome.summary))
        return outcome.model if dry_run else None

    def work() -> None:
        catch_up_all(companions, new, move_existing, everyone=once)
        if not once:
            watch_all(companions, lambda: prepare([]))

    once, scans = once or dry_run, Scans()
    with on_a_copy(config) if dry_run else alone(config) as config:
        unwritten = prepare(new := new_accounts(config))
        companions = [
            Companion(config, account, scans, click.echo, dry_run, unwritten)
            for account in config.imap.accounts
        ]
        scans.serve(work)
