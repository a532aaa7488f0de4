"""A report as one HTML file that needs nothing else, and whose policy lets it load nothing.

Every string is escaped, and controls and direction marks are spelled out, so mail stays text.
"""

import itertools
from collections.abc import Iterator
from datetime import datetime
from importlib.metadata import version

import jinja2

from ..mail.printable import printable
from .blocks import Report, Section
from .layout import numeric_columns
from .plots import as_svg, colours


def as_html(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    numbers = itertools.count()
    return environment.get_template("report.html").render(
        report=report,
        runs=_runs,
        numeric_columns=numeric_columns,
        colours=colours,
        svg=lambda plot: as_svg(plot, f"plot{next(numbers)}"),
        version=version("mailsift"),
        now=datetime.now().astimezone(),
    )


def _shown(value: object) -> object:
    return value if hasattr(value, "__html__") else printable(str(value))


def _runs(section: Section) -> Iterator[tuple[str, list[object]]]:
    """Neighbouring blocks of one kind, which share a grid."""
    for kind, blocks in itertools.groupby(section.blocks, type):
        yield kind.__name__, list(blocks)
