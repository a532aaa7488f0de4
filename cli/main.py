"""The `mailsift` command. A subcommand's module is imported only when it runs.

Exit status: 0 for success, 1 if `check` found spam, 2 for an error, which is told in one line.
"""

import gc
import importlib
import os
import sys
from typing import Any

import click

from ..errors import MailsiftError
from ..mail.printable import printable

# Each name is a module of this package, which defines a click command of that name.
COMMANDS = {
    "demo": "Send sample mail through the filter and show the result.",
    "serve": "Run the daemon that filters mail for Postfix.",
    "train": "Learn from your own mail and write the model.",
    "check": "Score mail; exit 1 if any of it is spam.",
    "filter": "Tag one message, from standard input to standard output.",
    "evaluate": "Measure the model on mail whose class is known.",
    "tune": "Find the best threshold, and show what it would change.",
    "diagnose": "See the mistakes, and what would make the filter better.",
    "experiment": "Try other settings on the same mail, and name the best.",
    "compare": "Set mailsift beside the filter that tagged a mailbox.",
    "learn": "Give a lesson, which takes effect at once.",
    "recall": "Move unread copies of a message from inboxes to Junk.",
    "retrain": "Retrain on earlier mail and lessons; keep the model if it is better.",
    "rollback": "Bring the model before this one back.",
    "journal": "List what became of mail, by user, sender, time or text.",
    "digest": "Mail each user a list of what went to their Junk.",
    "data": "Export or erase what is stored about a user.",
    "caught": "List or recover what the honeypots caught.",
    "share": "Copy this machine's store and model into a shared store.",
    "imap": "Filter and learn in IMAP accounts, beside any mail client.",
    "setup": "Connect a mail server, systemd or Thunderbird to this installation.",
    "dkim": "Make a key that signs outgoing mail, and print its DNS record.",
    "doctor": "Check the installation, and say how to mend what fails.",
    "status": "Show the model in force, the threshold and the counts.",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(
            importlib.import_module(f".{cmd_name}", __package__), cmd_name
        )
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        # Left to click, each of these would exit 1, which means "spam".
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(141)
        except MailsiftError as error:
            cause = str(error)
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        click.echo(f"mailsift: {printable(cause)}", err=True)
        raise click.exceptions.Exit(2)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mailsift", message="mailsift %(version)s")
def cli() -> None:
    """A learning spam filter for people who run their own mail."""


def _crash(*exception: Any) -> None:
    """A bug shows its traceback, but must not exit 1, which a script would read as "spam"."""
    sys.__excepthook__(*exception)
    sys.exit(2)


def main() -> None:
    # Our vectors are short: a BLAS thread pool only burns CPU. It reads these as numpy loads.
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    sys.excepthook = _crash
    try:
        cli(prog_name="mailsift")
    finally:
        gc.freeze()  # or Python would search all the libraries for garbage on its way out


if __name__ == "__main__":
    main()
