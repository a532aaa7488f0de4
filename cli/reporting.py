"""The three forms of a workbench answer: a short one in the terminal, JSON, and an HTML report."""

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from ..files import check_writable, write_atomically
from ..mail.printable import printable
from ..sources.labelled import LabelledMail
from ..workbench.reports.blocks import Report
from ..workbench.reports.skipped import with_skipped
from .common import FILE, Setup
from .outputs import check_outputs

if TYPE_CHECKING:
    from ..workbench.about import About


@dataclass(frozen=True)
class Output:
    """The `--json` and `--report` that a command was given."""

    as_json: bool = False
    report: Path | None = None
    skipped: dict[str, str] = field(default_factory=dict)  # filled as the mail is read

    def emit(
        self, data: dict[str, Any], build: Callable[[], Report], about: "About | None" = None
    ) -> None:
        """Print `data` or the report, and write the HTML if asked. `build` runs once at most.

        `data` may hold structs and numpy values. A number that is not finite becomes null.
        """
        facts = about._asdict() if about else {}
        labelled = [(label.capitalize(), fact) for label, fact in facts.items()]
        built = functools.cache(lambda: build()._replace(about=labelled))
        if self.as_json:
            skipped = [{"source": name, "cause": cause} for name, cause in self.skipped.items()]
            click.echo(_json(data | {"about": facts, "skipped": skipped} if facts else data))
        else:
            from ..workbench.reports.terminal import as_text

            click.echo(as_text(built()))
        if self.report:
            from ..workbench.reports.report import as_html

            write_atomically(self.report, as_html(with_skipped(built(), self.skipped)).encode())
            click.echo(f"Wrote {printable(str(self.report))}", err=self.as_json)


def _json(data: dict[str, Any]) -> str:
    plain = msgspec.to_builtins(data, enc_hook=lambda value: value.tolist(), str_keys=True)
    # The standard encoder escapes controls and the surrogates of undecodable file names.
    finite = json.loads(json.dumps(plain), parse_constant=lambda _: None)
    return json.dumps(finite)


def report_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command `--json` and `--report`. It receives them as `output`, an Output.

    It goes below the options that name the mail.
    """

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
    @click.option(
        "--report", type=FILE, metavar="FILE", help="Also write an HTML report, with plots."
    )
    @functools.wraps(command)
    def wrapper(
        setup: Setup, mail: LabelledMail | None, as_json: bool, report: Path | None, **options: Any
    ) -> Any:
        if report:
            check_writable(report)
        check_outputs({"the report": report, "the scores": options.get("scores")}, setup, mail)
        output = Output(as_json, report)
        mail = mail and replace(mail, on_skipped=output.skipped.update)
        return command(setup, mail=mail, output=output, **options)

    return wrapper
