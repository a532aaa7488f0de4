"""`mailsift share`: copy this machine's store and model into the shared store."""

from pathlib import Path

import click

from ..config.settings import Config
from ..errors import MailsiftError
from ..learning.effects import refit_layers
from ..learning.fingerprints import digest_of
from ..learning.model_versions import Models, changing_model
from ..mail.printable import printable
from ..model.file import dump_model, load_model, load_or_starter
from ..model.scorer import Model
from ..store import transfer
from ..store.database import Store, store_exists, store_path
from ..store.history import Entry, record
from .common import Setup, progress, setup_options


@click.command()
@setup_options
@click.option("--force", is_flag=True, help="Publish the model even if it is worse.")
def share(setup: Setup, force: bool) -> None:
    """Copy this machine's store and model into the shared store. Running it again does no harm.

    With --model, publish that file to all nodes and copy nothing.
    """
    config = Setup(setup.config_file, None).config()
    if not config.store:
        raise MailsiftError('there is no shared store: set store = "postgresql://..." first')
    if setup.model_file:
        _publish(config, setup.model_file, force)
        return
    if not store_exists(config.state_dir):
        raise MailsiftError(f"there is no store to copy: {store_path(config.state_dir)}")
    counts = {}
    with Store(config.state_dir) as own, Store(config.store) as shared, progress() as show:
        for table in (*transfer.DEPOSITED, *transfer.IMAP, *transfer.CHOSEN, *transfer.JOURNAL):
            show(f"Copying {table}")
            counts[table] = transfer.copy_table(own, shared, table, config.node_name)
        show("Copying the model")
        outcome = _copy_model(config, own, shared, force)
    rows = ", ".join(f"{table} {count:,}" for table, count in counts.items() if count)
    click.echo(printable(f"Now in {shared.name}: {rows or 'no rows, as there were none'}."))
    click.echo(outcome)
    click.echo(printable(f"{own.name} is no longer used, and may be removed."))


def _copy_model(config: Config, own: Store, shared: Store, force: bool) -> str:
    with changing_model(config, wait=True) as models:
        if models.exists():
            return "A model is published already. It stays, with its sample and history."
        if (model := load_or_starter(config)).starter:
            return "This machine has no trained model to publish."
        if not force:
            _pass_gate(model, models, own, config)
        transfer.copy_training(own, shared)
        models.install(dump_model(model))
    return "The model is published, with its sample and history."


def _pass_gate(model: Model, models: Models, store: Store, config: Config) -> None:
    from ..learning.publishing import objection_to_file, record_refusal, refusal

    if objection := objection_to_file(model, models, store, config):
        record_refusal(model, objection, config)
        raise refusal(objection)


def _publish(config: Config, path: Path, force: bool) -> None:
    model = load_model(path)
    with changing_model(config, wait=True) as models, Store(config.store_place) as store:
        if not force:
            _pass_gate(model, models, store, config)
        models.install(dump_model(model))
        note = f"Published the model of {model.created}."
        record(store, Entry("published", model.ham, model.spam, note, digest=digest_of(model)))
        refit_layers(store, model, config)
    click.echo(printable(note))
