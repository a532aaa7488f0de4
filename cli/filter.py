"""`mailsift filter`: tag one message in a delivery agent's pipe.

Whatever goes wrong, the message comes out marked as unscanned and rid of its sender's verdicts,
the cause goes to standard error, and the exit status is 0: agents bounce or discard mail when a
filter fails. Only if the message cannot be written is the status 75, which asks them to try
again later.
"""

import gc
import os
import sys
from typing import NoReturn

import click

from ..config.settings import Config
from ..errors import MailsiftError
from ..mail.printable import printable
from ..mail.tagging import tag
from ..mail.values import Envelope, Verdict
from ..sources.mbox import envelope_length
from .common import Setup, setup_options


class _PassingCommand(click.Command):
    """A slip in the agent's command line must not cost mail either."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            if sys.stdin.isatty():
                raise
            _pass_unscanned(sys.stdin.buffer.read(), Config(), error.format_message())


@click.command(cls=_PassingCommand)
@setup_options
@click.option("--user", metavar="ADDRESS", help="Apply this recipient's settings and lessons.")
def filter(setup: Setup, user: str | None) -> None:
    """Tag one message, from standard input to standard output.

    On any failure the message comes out marked as unscanned, and the exit status is still 0.
    """
    gc.disable()  # loading the libraries is most of the work, and leaves no garbage
    raw = sys.stdin.buffer.read()
    config = Config()
    try:
        config = setup.config()
        verdict = _judged(raw, setup, Envelope(recipients=(user,) if user else ()))
    except Exception as error:  # noqa: BLE001 - the message boundary
        _pass_unscanned(
            raw, config, str(error) if isinstance(error, MailsiftError) else repr(error)
        )
    _finish(raw, verdict, config, verdict.unscanned and f"scoring failed ({verdict.unscanned})")


def _judged(raw: bytes, setup: Setup, envelope: Envelope) -> Verdict:
    import asyncio

    from ..mail.reading import read
    from ..pacing import Pace
    from ..policy.aliases import audience_of
    from ..policy.users import users_in
    from .lessons import Lessons

    raw, pipeline, users = raw[envelope_length(raw) :], setup.pipeline(), envelope.recipients
    with Lessons(pipeline) as lessons:
        audience = audience_of(users, read(raw, envelope, pipeline.config), True) if users else ()
        lessons.take(users_in(audience))
    return asyncio.run(pipeline.scan(raw, envelope, Pace()))


def _pass_unscanned(raw: bytes, config: Config, fault: str) -> NoReturn:
    _finish(raw, Verdict.failed("error", own_id=config.authentication.own_id), config, fault)


def _finish(raw: bytes, verdict: Verdict, config: Config, fault: str | None) -> NoReturn:
    # procmail and formail hand over the mbox "From " line, which must stay first.
    cut = envelope_length(raw)
    # The message is past the queue, where refusing it would bounce it, so `reject` has no say.
    message = raw[:cut] + tag(raw[cut:], verdict, actions=config.actions)
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:
            output.write(message)
    except OSError as error:
        click.echo(f"mailsift: cannot write the message: {error.strerror}", err=True)
        sys.exit(os.EX_TEMPFAIL)
    if fault:
        click.echo(f"mailsift: message passed on unscanned: {printable(fault)}", err=True)
    sys.exit(0)
