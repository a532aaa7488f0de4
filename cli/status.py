"""`mailsift status`: what the running daemon says of itself."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from ..mail.printable import printable
from .common import Setup, setup_options

if TYPE_CHECKING:
    from ..service.control import Status

NOT_RUNNING = 3  # as from `systemctl status`
_INCIDENTS = 10


@click.command()
@setup_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def status(setup: Setup, as_json: bool) -> None:
    """Show the model in force, the threshold and the counts.

    Exits 3 if the daemon is not running.
    """
    from ..service.control import ask_status

    folder = Path(setup.config().state_dir)
    found = ask_status(folder)
    if as_json:
        click.echo(msgspec.json.encode(found or {"running": False}))
    elif found:
        for name, text in _lines(found):
            click.echo(printable(f"{name:<11}{text}"))
    else:
        click.echo(printable(f"mailsift is not running: no daemon answers in {folder}"))
    if not found:
        raise click.exceptions.Exit(NOT_RUNNING)


def _lines(found: "Status") -> Iterator[tuple[str, str]]:
    model = found.model
    yield "Running", f"since {found.started}, as process {found.pid}"
    if model.starter:
        yield "Model", f"the starter model, until `mailsift train` writes {model.path}"
    else:
        yield "Model", f"{model.path}, of {model.created} ({model.ham} ham, {model.spam} spam)"
    yield "Threshold", f"{found.threshold:.2f}"
    yield "Messages", _counted(found.counts)
    if any(found.outgoing.values()):
        yield "Outgoing", _counted(found.outgoing)
    for each in found.senders:
        spam = f"{each.spam:,} spam ({each.spam_last_hour:,} in the last hour)"
        counts = f"{each.messages:,} sent in 24 hours, {spam}, {each.deferred:,} deferred"
        yield "Sender", f"{each.user}: {counts}"
    for event in found.incidents[-_INCIDENTS:]:
        began = f"{datetime.fromtimestamp(event.time):%H:%M}"
        counts = f", {event.messages:,} messages" * bool(event.messages)
        counts += f", {event.moved:,} recalled" * bool(event.moved)
        yield event.kind.capitalize(), f"{event.name} (incident {event.id}, since {began}{counts})"
    yield "Lessons", _counted(found.lessons)
    yield "Listeners", ", ".join(f"{name} on {address}" for name, address in found.listeners)
    yield "Workers", f"{len(found.workers)} serving, {found.worker_restarts} replaced"
    yield "Reloads", _counted(found.reloads)
    health = (f"{source} {'ok' if up else 'FAILING'}" for source, up in found.dns.items())
    yield "DNS", ", ".join(health) or "off"
    for problem in found.problems:
        yield "Problem", problem


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
