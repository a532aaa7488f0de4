"""`mailsift diagnose`: see the mistakes, and what would make the filter better."""

import click

from ..sources.labelled import LabelledMail
from ..workbench.about import about, new_model
from .common import Setup, progress, setup_options
from .labelled import mail_options
from .reporting import Output, report_options
from .scheduler import executor_at, scheduler_option


@click.command()
@setup_options
@mail_options
@scheduler_option
@report_options
@click.option("--from-scratch", is_flag=True, help="Leave out the shipped examples.")
def diagnose(
    setup: Setup, mail: LabelledMail, output: Output, from_scratch: bool, scheduler: str | None
) -> None:
    """Train on the older mail, study the mistakes on newer mail, and say what to try next.

    No model is written. A SOURCE is a message file, a folder of them, a Maildir, an mbox, or -.
    It may be compressed.
    """
    config = setup.config()
    with progress() as show, executor_at(scheduler) as executor:
        show("Starting")
        from ..workbench.diagnosis import diagnose as examine
        from ..workbench.reports.diagnosis import diagnosis_report

        found = examine(mail.examples(show), config, from_scratch, show, executor)
    output.emit(
        found.as_data(),
        lambda: diagnosis_report(found),
        about(new_model(from_scratch), mail, config.decision),
    )
