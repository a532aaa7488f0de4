"""`mailsift check`: score mail and print the verdicts."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import click
from msgspec.structs import asdict

from ..errors import MailsiftError
from ..mail.evidence import Evidence
from ..mail.printable import printable
from ..mail.received import canonical_address
from ..mail.values import Envelope, Verdict
from ..sources.messages import Sources
from .common import Setup, setup_options, warn

if TYPE_CHECKING:
    from ..pipeline import Examined, Pipeline
    from .lessons import Lessons


class _Named(NamedTuple):
    """Whom a verdict is for, where that needs saying."""

    users: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()


@click.command()
@setup_options
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--explain", is_flag=True, help="Show the reasons, and what was passed over.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option(
    "--user", "users", metavar="ADDRESS", multiple=True, help="A recipient. May be repeated."
)
@click.option("--from", "sender", metavar="ADDRESS", help="The envelope sender; '' for a bounce.")
@click.option("--client", metavar="IP", help="Judge as if arriving from there now. Asks DNS.")
@click.option("--helo", metavar="NAME", help="The name that --client greets with.")
def check(
    setup: Setup,
    sources: tuple[str, ...],
    explain: bool,
    as_json: bool,
    users: tuple[str, ...],
    sender: str | None,
    client: str | None,
    helo: str | None,
) -> None:
    """Score mail. Exits 0 if all of it is ham, 1 if any is spam, 2 on an error.

    A SOURCE is a message file, a folder of them, a Maildir, an mbox (also compressed), or -.
    """
    users = tuple(dict.fromkeys(filter(None, map(_bare, users))))
    envelope = _envelope(sender, users, client, helo)
    from .lessons import Lessons

    pipeline, status = setup.pipeline(), 0
    with (
        Sources() as reader,
        _evidence(pipeline, envelope) as evidence_of,
        Lessons(pipeline) as taught,
    ):
        for name, raw in reader.each(sources):
            examined = pipeline.examine(raw, envelope, explain, evidence_of(raw))
            for named, verdict in _verdicts(pipeline, taught, examined, users, explain):
                click.echo(
                    _json(name, named, verdict) if as_json else _text(name, named, verdict, explain)
                )
                status = max(status, 2 if verdict.unscanned else int(verdict.spam))
        for line in reader.skipped.lines():
            warn(f"skipped {line}")
    sys.exit(status)


def _verdicts(
    pipeline: "Pipeline",
    lessons: "Lessons",
    examined: "Examined | None",
    users: tuple[str, ...],
    explain: bool,
) -> Iterator[tuple[_Named, Verdict]]:
    """The one copy that all of them get, and then what each would get alone."""
    if examined is None:
        yield _Named(), pipeline.failed("error")
        return
    audiences = lessons.audiences(users, examined.reading)
    hearing = pipeline.hearing(examined.case, examined.wording(), explain)
    if len(users) != 1:
        yield _Named(users), pipeline.verdict_of(hearing, sum(audiences, ()))
    for user, audience in zip(users, audiences, strict=True):
        aliases = tuple(alias for addressee in audience for alias in addressee.aliases)
        named = _Named((user,), aliases) if aliases or len(users) > 1 else _Named()
        yield named, pipeline.verdict_of(hearing, audience)


def _bare(address: str) -> str:
    return address.strip().removeprefix("<").removesuffix(">")


def _envelope(
    sender: str | None, users: tuple[str, ...], client: str | None, helo: str | None
) -> Envelope:
    if client is None:
        if helo:
            raise MailsiftError("--helo: it goes with --client")
        return Envelope(sender and _bare(sender), users)
    if not (address := canonical_address(client.strip("[] "))):
        raise MailsiftError(f"--client: {client!r} is not an IP address")
    return Envelope(sender and _bare(sender), users, address, helo=helo, recorded=False)


@contextmanager
def _evidence(
    pipeline: "Pipeline", envelope: Envelope
) -> Iterator[Callable[[bytes], Evidence | None]]:
    """What a message's own header records holds only for the client that really sent it."""
    if envelope.client_address is None:
        yield lambda _: None
        return
    import asyncio

    from ..mail.reading import read
    from ..pacing import Work

    with asyncio.Runner() as runner:

        def look_up(raw: bytes) -> Evidence | None:
            reading = read(raw, envelope, pipeline.config, arriving=True)
            return runner.run(pipeline.look_up(reading, Work())).evidence

        yield look_up


def _json(source: str, named: _Named, verdict: Verdict) -> str:
    shown = ("spam", "score", "probability", "threshold", "reasons", "unscanned", "action")
    record = {"source": source} | {name: getattr(verdict, name) for name in shown}
    record["reasons"] = list(map(asdict, verdict.reasons))
    record["users"], record["aliases"] = named.users or None, named.aliases or None
    return json.dumps({key: value for key, value in record.items() if value is not None})


def _text(source: str, named: _Named, verdict: Verdict, explain: bool) -> str:
    source += f"  for {', '.join(named.users)}" if named.users else ""
    source += f" through {', '.join(named.aliases)}" if named.aliases else ""
    source += f"  ({verdict.action})" if verdict.action else ""
    if verdict.unscanned:
        return f"unscanned ({verdict.unscanned})  {printable(source)}"
    label = "spam" if verdict.spam else "ham"
    lines = [f"{label:<4} {verdict.score:6.1f}/{verdict.threshold:.1f}  {source}"]
    if explain:
        lines += [
            f"    {each.points:+7.2f}  {each.name:<20} {each.text}" for each in verdict.reasons
        ]
    return "\n".join(map(printable, lines))
