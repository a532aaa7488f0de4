"""`mailsift retrain`: a new model from the store, which goes live if it passes the gate."""

import json

import click

from ..mail.printable import printable
from .common import Setup, progress, setup_options


@click.command()
@setup_options
@click.option("--json", "as_json", is_flag=True, help="Print the outcome as one JSON object.")
@click.option("--no-folders", is_flag=True, help="Do not read training.mailboxes.")
def retrain(setup: Setup, as_json: bool, no_folders: bool) -> None:
    """Retrain on the folders, the kept mail and the lessons; keep the model if it is no worse."""
    config = setup.config_to_change()
    with progress() as show:
        show("Retraining")
        from ..learning.retrain import retrain as run

        outcome = run(config, folders=not no_folders)
    if as_json:
        click.echo(json.dumps(outcome._asdict()))
        return
    click.echo(printable(outcome.message))
    if outcome.cost is not None:
        click.echo(f"Cost on held-out mail: {outcome.cost:g}, against {outcome.cost_before:g}.")
    if outcome.left_out:
        click.echo(f"Left out, as they look like the other kind: {outcome.left_out:,}.")
