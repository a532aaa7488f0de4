"""`mailsift train`: fit a model to labelled mail and write it."""

import contextlib
import gc
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from ..files import check_writable, write_atomically
from ..mail.printable import printable
from ..sources.labelled import LabelledMail
from .common import Setup, progress, setup_options, warn
from .labelled import mail_options
from .outputs import MODEL, check_outputs
from .scheduler import executor_at, scheduler_option

if TYPE_CHECKING:
    from ..learning.gate import Trial
    from ..learning.material import Material

_LISTED = 10  # messages


@click.command()
@setup_options
@mail_options
@scheduler_option
@click.option("--from-scratch", is_flag=True, help="Leave out the shipped examples.")
@click.option("--force", is_flag=True, help="Use the new model even if it is worse.")
def train(
    setup: Setup, mail: LabelledMail, from_scratch: bool, force: bool, scheduler: str | None
) -> None:
    """Learn from your own mail and write the model if it is no worse. A daemon picks it up.

    A SOURCE is a message file, a folder of them, a Maildir, an mbox (also compressed), or -.
    """
    config = setup.config()
    check_writable(config.model_path)
    check_outputs({MODEL: config.model_path}, setup, mail)
    with progress() as show, executor_at(scheduler) as executor:
        show("Starting")
        with _without_collection():
            from ..learning.publishing import Decision, put_in_force, refusal, train_for_site
            from ..learning.sampler import Sampler
            from ..model.file import dump_model
            from ..model.threshold import choose_threshold
            from ..store.database import Store

        sampler = None if setup.model_file else Sampler()
        if sampler and config.store:
            Store(config.store).close()  # fail now, rather than after long work
        trained = train_for_site(mail.examples(show), config, from_scratch, show, executor, sampler)
        candidate, model = trained.candidate, trained.candidate.model
        if sampler:
            show("Comparing it with the model in force")
            decision = put_in_force(trained, config, force)
        else:  # an experiment, which leaves the store alone
            write_atomically(config.model_path, dump_model(model))
            decision = Decision(objection=candidate.objection)

    threshold = choose_threshold(model.held_out, config.decision)
    click.echo(f"Trained on {model.ham:,} ham and {model.spam:,} spam. Threshold: {threshold:.2f}")
    for line in (*_doubts(candidate.doubted), *_comparison(decision.trial)):
        click.echo(printable(line))
    warn(candidate.warning())
    if decision.objection and sampler and not force:
        raise refusal(decision.objection)
    warn(decision.objection)
    warn(decision.warning)
    published = config.store and not setup.model_file
    click.echo("Published to all nodes" if published else printable(f"Wrote {config.model_path}"))


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """scikit-learn loads many objects that are never garbage, and searching them is slow."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _doubts(doubted: "Material") -> Iterator[str]:
    if count := len(doubted.names):
        yield f"Left out, as they look like the other kind: {count:,}"
    for name, spam in zip(doubted.names[:_LISTED], doubted.corpus.spam, strict=False):
        yield f"  given as {'spam' if spam else 'ham'}: {name}"
    if count > _LISTED:
        yield f"  and {count - _LISTED:,} more"


def _comparison(trial: "Trial | None") -> Iterator[str]:
    """Counts, which unlike rates make sense for any amount of mail."""
    if not trial or not trial.ham + trial.spam:
        return
    ham, spam, before, after, objection, newly_tagged = trial
    yield f"{'On held-out mail':<26}{'Model in force':>16}{'New model':>12}"
    if ham:
        yield f"{f'Ham tagged, of {ham:,}':<26}{before.tagged:>16,}{after.tagged:>12,}"
    if spam:
        yield f"{f'Spam caught, of {spam:,}':<26}{before.caught:>16,}{after.caught:>12,}"
    yield f"{'Cost of the mistakes':<26}{before.cost:>16,.1f}{after.cost:>12,.1f}"
    if objection and newly_tagged:
        yield f"Given as ham, and tagged by the new model alone: {len(newly_tagged):,}"
        yield from (f"  {name}" for name in newly_tagged[:_LISTED])
