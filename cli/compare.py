"""`mailsift compare`: mailsift beside the filter that has already tagged this mail."""

import dataclasses

import click

from ..mail.old_verdicts import FILTERS
from ..sources.labelled import LabelledMail
from ..workbench.about import about, new_model
from .common import Setup, progress, setup_options
from .labelled import mail_options
from .reporting import Output, report_options


@click.command()
@setup_options
@mail_options
@click.option(
    "--filter",
    "name",
    type=click.Choice(sorted(FILTERS), case_sensitive=False),
    help="The old filter. Default: the one whose headers the newer mail bears.",
)
@click.option("--from-scratch", is_flag=True, help="Leave out the shipped examples.")
@report_options
def compare(
    setup: Setup, mail: LabelledMail, name: str | None, from_scratch: bool, output: Output
) -> None:
    """Set mailsift beside Rspamd, SpamAssassin or bogofilter, on mail that one of them tagged.

    It trains on the older mail, and counts both filters' mistakes on the newer. Your model and
    your mail stay as they are.
    """
    config = setup.config()
    with progress() as show:
        show("Starting")
        from ..workbench import comparison
        from ..workbench.reports.comparison import as_data, as_report

        found = comparison.compare(
            dataclasses.replace(mail, as_filed=True).examples(show),
            config,
            from_scratch,
            name,
            show,
        )
    output.emit(
        as_data(found),
        lambda: as_report(found),
        about(new_model(from_scratch), mail, config.decision),
    )
