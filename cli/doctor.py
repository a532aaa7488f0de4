"""`mailsift doctor`: check the installation."""

import json
import re

import click

from ..errors import MailsiftError
from ..mail.printable import printable
from .common import Setup, setup_options

COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command()
@setup_options
@click.option(
    "--user", metavar="NAME", help="The user that the service runs as. Default: mailsift."
)
@click.option("--to", metavar="ADDRESS", help="Deliver a test spam to this mailbox.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def doctor(setup: Setup, user: str | None, to: str | None, as_json: bool) -> None:
    """Check the installation, and say how to mend what fails.

    Sends a test message through the running filter, but without --to it reaches no mailbox.
    Exits 1 if a check fails.
    """
    from ..admin.checkup import examine

    if to is not None and not re.fullmatch(r"[\w.+=%'-]+@[\w.-]+", to, re.ASCII):
        raise MailsiftError(f"--to: {to!r} is not an ASCII address such as you@example.org")
    findings = []
    for finding in examine(setup.config_file, setup.model_file, user, to):
        findings.append(finding)
        if not as_json:
            status = click.style(f"{finding.status:8}", fg=COLOURS.get(finding.status))
            click.echo(f"{status} {finding.check:12} {printable(finding.detail)}")
            if finding.remedy:
                click.echo(f"{'':22}{printable(finding.remedy)}")
    ok = all(finding.status != "failed" for finding in findings)
    if as_json:
        click.echo(json.dumps({"ok": ok, "checks": [finding._asdict() for finding in findings]}))
    if not ok:
        raise click.exceptions.Exit(1)
