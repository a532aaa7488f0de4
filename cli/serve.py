"""`mailsift serve`: run the daemon."""

from pathlib import Path

import click

from .common import FILE, Setup, setup_options
from .outputs import check_outputs


@click.command()
@setup_options
@click.option("--detach", is_flag=True, help="Go to the background. Not for use under systemd.")
@click.option(
    "--pid-file",
    "--pidfile",
    type=FILE,
    metavar="FILE",
    help="Default with --detach: mailsift.pid in the state folder.",
)
@click.option(
    "--log-file",
    type=FILE,
    metavar="FILE",
    help="Default: standard error; with --detach, mailsift.log in the state folder.",
)
def serve(setup: Setup, detach: bool, pid_file: Path | None, log_file: Path | None) -> None:
    """Run the daemon that filters mail for the mail server.

    A new model or edited settings take effect by themselves, or on SIGHUP. SIGTERM finishes
    the messages in flight and stops.
    """
    from ..service.server import run

    check_outputs({"the process id": pid_file, "the log": log_file}, setup)
    run(setup.config_file, setup.model_file, detach=detach, pid_file=pid_file, log_file=log_file)
