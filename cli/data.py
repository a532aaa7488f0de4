"""`mailsift data`: export or erase what the store holds of one person."""

import json
from collections import Counter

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
    from ..mail.addresses import Person
    from ..store.access import outbox_of
    from ..store.database import Store, store_exists, store_path
    from ..store.personal import erase, export

    if (to_export is None) == (to_erase is None):
        raise MailsiftError("give either --export ADDRESS or --erase ADDRESS")
    person, config = Person(to_export or to_erase or ""), setup.config()
    if not config.store:
        store_path(config.state_dir).stat()  # a wrong folder must not look like an empty store
    counts: Counter[str] = Counter()
    # The outbox first, or its rows could move to the store behind our back.
    places = [outbox_of(config), config.store_place]
    if to_erase and config.store:
        places.insert(1, config.state_dir)  # what `share` has copied, and could copy again
    for place in filter(store_exists, places):
        with Store(place) as store:
            if to_export:
                for row in export(store, person):
                    click.echo(json.dumps(row))
            else:
                counts.update(erase(store, person))
    if to_export:
        return
    rows = ", ".join(f"{table} {count:,}" for table, count in counts.items())
    click.echo(f"Erased for {printable(person.address)}: {rows}.")
    if counts["lessons"] or counts["samples"]:
        click.echo("Weights that the model learned from this mail stay until the next retrain")
        click.echo("that goes live, or the next train.")
