"""`mailsift recall`: take unread copies of a message out of the inboxes, or put them back."""

import time
from collections import defaultdict
from typing import TYPE_CHECKING

import click

from ..config.settings import Recall, parse_sender
from ..errors import MailsiftError
from ..mail.printable import printable
from ..sources.messages import Sources
from .common import Setup, setup_options

if TYPE_CHECKING:
    from ..pipeline import Pipeline
    from ..recall.agent import Mailboxes
    from ..recall.recalls import Finding
    from ..recall.search import Copy, Search
    from ..store.database import Store

_HEADINGS = {
    "due": "Unread in an inbox, to be moved to Junk",
    "read": "Read already, so warn these people",
    "filed": "Filed, flagged or answered, and left there",
    "wanted": "Rescued by their owners, and left there",
}


@click.command()
@setup_options
@click.argument("message", required=False)
@click.option("--from", "sender", metavar="ADDRESS", help="All mail with this address in From.")
@click.option("--link", metavar="HOST", help="All mail that links to this host. Needs root.")
@click.option("--id", "number", type=int, metavar="N", help="The wave or recall to --undo.")
@click.option("--days", type=click.FloatRange(0, 3650, min_open=True), help="Default: recall.days.")
@click.option("--dry-run", is_flag=True, help="Only list what would be moved.")
@click.option("--undo", is_flag=True, help="Put back what was moved.")
@click.option("--agent", is_flag=True, help="Serve the daemon on recall.socket. Needs root.")
def recall(
    setup: Setup,
    message: str | None,
    sender: str | None,
    link: str | None,
    number: int | None,
    days: float | None,
    dry_run: bool,
    undo: bool,
    agent: bool,
) -> None:
    """Move the unread copies of MESSAGE from everyone's inbox to Junk. Nothing is deleted.

    MESSAGE is a file, or - for standard input. Copies need only be nearly the same.
    """
    from ..recall import recalls
    from ..recall.agent import mailboxes_of, serve_agent
    from ..store.database import Store

    if agent:
        serve_agent(setup.config)
    named = [each for each in (message, sender, link, number) if each is not None]
    if len(named) > 1 or not (named or undo) or (number is not None and not undo):
        raise MailsiftError(
            "give one of MESSAGE, --from and --link, or --undo with or without --id"
        )
    pipeline = setup.pipeline()
    config = pipeline.config
    settings, mailboxes = config.recall or Recall(), mailboxes_of(config)
    with Store(config.store_place) as store:
        if number is not None or not named:
            _undo_incident(store, pipeline, mailboxes, number, dry_run)
            return
        since = time.time() - (days or settings.days) * 86400
        if message is None:
            name, search = _search(sender, link or "", since)
            copies = mailboxes.find(search)
        else:
            name, copies = _copies_like(store, pipeline, mailboxes, message, since)
        if undo:
            places = {(copy.user, copy.guid) for copy in copies}
            _undo_copies(store, pipeline, mailboxes, places, dry_run)
            return
        found = recalls.findings(store, copies, settings.junk)
        _list(found)
        if not dry_run:
            _move(store, mailboxes, name, found)


def _search(sender: str | None, link: str, since: float) -> "tuple[str, Search]":
    """With a name for it."""
    from ..mail.hostnames import host_of
    from ..recall.search import Search

    if sender is not None:
        address = parse_sender(sender.strip("<> "))
        if not isinstance(address, str) or "@" not in address:
            raise MailsiftError(f"--from: {sender!r} is not an address")
        clue = "from", address.partition("@")[0][:20] if "xn--" in address else address[:32]
        return f"mail from {address}", Search(since, (clue,), sender=address)
    host = host_of(link.strip() if "://" in link else f"http://{link.strip()}")
    if "." not in host:
        raise MailsiftError(f"--link: {link!r} is not a host such as files.example.com")
    # A gateway that wraps links may spell dots and dashes in its own way.
    clue = "body", max(host.replace("-", ".").split(".")[:-1], key=len)
    return f"mail that links to {host}", Search(since, (clue,), host=host)


def _copies_like(
    store: "Store", pipeline: "Pipeline", mailboxes: "Mailboxes", source: str, since: float
) -> "tuple[str, list[Copy]]":
    from ..config.settings import parse_networks
    from ..mail.decoding import as_displayed
    from ..mail.forwarded import unwrap
    from ..model.lessons import likeness_of
    from ..recall.recalls import copies_like

    trusted, samples, headings = parse_networks(pipeline.config.trusted_networks), [], []
    with Sources() as reader:
        for name, report in reader.each((source,)):
            for raw in unwrap(report, True, trusted, lambda inner: pipeline.judge(inner).spam):
                if (examined := pipeline.examine(raw)) is None:
                    raise MailsiftError(f"{name}: it cannot be read")
                wording, reading = examined.wording(), examined.reading
                samples.append(
                    (likeness_of(wording.sketch(examined.sample), examined.case.author), wording)
                )
                headings.append((reading.sender.address, reading.message.header("subject")))
    if not samples:
        raise MailsiftError(f"{source}: it holds no message")
    return as_displayed(headings[0][1])[:200], copies_like(
        store, pipeline, mailboxes, samples, headings, since
    )


def _list(found: "list[Finding]") -> None:
    by_state = defaultdict(list)
    for copy, state in sorted(found, key=lambda each: each.copy.user):
        by_state[state].append(copy)
    for state, heading in _HEADINGS.items():
        if copies := by_state[state]:
            click.echo(f"{heading}: {len(copies):,}")
            for copy in copies:
                click.echo(printable(f"  {copy.user}  {copy.folder}"))
    if not by_state["due"]:
        click.echo("No inbox holds an unread copy.")


def _move(store: "Store", mailboxes: "Mailboxes", name: str, found: "list[Finding]") -> None:
    from ..recall.recalls import carry_out
    from ..store import incidents

    # The same recall again goes on with the last, which a crash may have cut short.
    query = "SELECT max(id) FROM incidents WHERE kind = 'recall' AND name = ? AND undone = 0"
    number = store.rows(query, name)[0][0]
    if not number and any(state == "due" for _, state in found):
        with store.writing() as db:
            number = incidents.open_incident(db, "recall", name, messages=len(found))
    if number and (count := carry_out(store, mailboxes, number, found)):
        click.echo(
            f"Moved {count:,} to Junk. To put them back: mailsift recall --undo --id {number}"
        )


def _undo_incident(
    store: "Store", pipeline: "Pipeline", mailboxes: "Mailboxes", number: int | None, dry_run: bool
) -> None:
    """Without a number, the latest that has moved mail."""
    from ..store import incidents, recalled

    rows = recalled.in_our_hands(store)
    number = max((row["incident"] for row in rows), default=None) if number is None else number
    incident = None if number is None else incidents.numbered(store, number)
    if number is not None and not (incident and incident["kind"] in ("wave", "recall")):
        raise MailsiftError(f"--id: there is no wave or recall {number}; see `mailsift status`")
    places = {(row["user"], row["guid"]) for row in rows if row["incident"] == number}
    _undo_copies(store, pipeline, mailboxes, places, dry_run, number)


def _undo_copies(
    store: "Store",
    pipeline: "Pipeline",
    mailboxes: "Mailboxes",
    places: set[tuple[str, str]],
    dry_run: bool,
    number: int | None = None,
) -> None:
    """Their waves are called off, or the copies would be recalled again."""
    from ..learning.waves import call_off
    from ..recall.recalls import put_back
    from ..store import recalled

    rows = [row for row in recalled.in_our_hands(store) if (row["user"], row["guid"]) in places]
    click.echo(f"Moved to Junk by a recall, to be put back: {len(rows):,}")
    for row in rows:
        click.echo(printable(f"  {row['user']}"))
    if not dry_run:
        for each in filter(None, {number, *(row["incident"] for row in rows)}):
            call_off(store, each, bool(pipeline.config.store))
        click.echo(f"Put {put_back(store, mailboxes, rows):,} back.")
