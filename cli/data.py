"""`mailsift data`: export or erase what the store holds of one person."""

import json

import click

from ..errors import MailsiftError
from ..mail.printable import printable
from .common import Setup, setup_options


@click.command()
@setup_options
@click.option("--export", "to_export", metavar="ADDRESS", help="Print their data as JSON lines.")
@click.option("--erase", "to_erase", metavar="ADDRESS", help="Remove their data for good.")
def data(setup: Setup, to_export: str | None, to_erase: str | None) -> None:
    """Export or erase all that is stored about a user."""
    from ..store.database import Store, store_path
    from ..store.personal import Person, erase, export

    if (to_export is None) == (to_erase is None):
        raise MailsiftError("give either --export ADDRESS or --erase ADDRESS")
    person, config = Person(to_export or to_erase or ""), setup.config()
    store_path(config.state_dir).stat()  # a wrong folder must not look like an empty store
    with Store(config.state_dir) as store:
        if to_export:
            for row in export(store, person):
                click.echo(json.dumps(row))
            return
        counts = erase(store, person)
    rows = ", ".join(f"{table} {count:,}" for table, count in counts.items())
    click.echo(f"Erased for {printable(person.address)}: {rows}.")
    if counts["lessons"] or counts["samples"]:
        click.echo("Weights that the model learned from this mail stay until the next retrain")
        click.echo("that goes live, or the next train.")
