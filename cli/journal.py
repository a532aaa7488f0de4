"""`mailsift journal`: where a message went."""

import json
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

import click

from ..errors import MailsiftError
from ..mail.addresses import mailbox_of
from ..mail.printable import printable
from ..store.database import Store, store_exists
from ..store.mailboxes import Received, everyones_mail, mail_of
from ..store.matching import APART, Wanted
from ..store.serialise import client_name_in
from .common import Setup, setup_options, warn

_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_SEARCHED = (
    "subject",
    "author",
    "sender",
    "mailbox",
    "message_id",
    "queue_id",
    "next_queue_id",
    "client",
)
_FATES = {"passed": "let through", "tagged": "tagged as spam", "bounced": "refused by the next hop"}


@click.command()
@setup_options
@click.argument("text", nargs=-1)
@click.option("--user", metavar="ADDRESS", help="What was sent to them, also through an alias.")
@click.option("--from", "sender", metavar="ADDRESS", help="From this address or domain.")
@click.option("--since", metavar="WHEN", help="Such as 3h, 2d or 2027-01-31.")
@click.option("--limit", type=click.IntRange(0), default=50, show_default=True, help="0 for all.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
def journal(
    setup: Setup,
    text: tuple[str, ...],
    user: str | None,
    sender: str | None,
    since: str | None,
    limit: int,
    as_json: bool,
) -> None:
    """List what became of mail in each mailbox, the latest first.

    Each word of TEXT must stand in its subject, addresses, client, Message-ID or queue ID.
    """
    config, start = setup.config(), _moment(since) if since is not None else 0.0
    if not store_exists(config.store_place):
        raise MailsiftError(f"there is no store in {config.state_dir}, so no mail has come yet")
    with Store(config.store_place) as store:
        words = Wanted(" ".join(text), config.actions.subject_tag)
        rows = _wanted(store, words, user, sender, start)
        shown = 0
        for shown, row in enumerate(islice(rows, limit or None), 1):  # noqa: B007
            click.echo(_as_json(row) if as_json else _as_lines(row))
        if next(rows, None):
            warn(f"only the latest {limit:,} are shown; --limit 0 shows all")
    if not (shown or as_json):
        click.echo("The journal has no such message. The mail server may have refused it first.")


def _moment(text: str) -> float:
    if ago := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([mhdw])[a-z]*(?: ago)?", text.strip().lower()):
        return time.time() - float(ago[1]) * _SECONDS[ago[2]]
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError):
        raise MailsiftError(f"--since: {text!r} is not such as 3h, 2d or 2027-01-31") from None


def _wanted(
    store: Store, words: Wanted, user: str | None, sender: str | None, since: float
) -> Iterator[Received]:
    user = user and mailbox_of(user.strip("<> "))
    sender = sender and sender.strip("<> ").lower().removeprefix("@")
    # An alias is found among the recipients, and a bare login in any domain.
    own = mail_of(store, user, since) if user and "@" in user else []
    for row in own or everyones_mail(store, since):
        names = [row["mailbox"], *map(mailbox_of, json.loads(row["recipients"]))]
        if user and not (own or user in names or user == row["mailbox"].partition("@")[0]):
            continue
        if sender and not any(
            _is_from(each, sender) for each in (row["address"], row["sender"], row["author"])
        ):
            continue
        if words.only_spam and row["verdict"] != "spam":
            continue
        names.append(client_name_in(row["envelope"]))
        if words.is_in(APART.join([*(row[name] or "" for name in _SEARCHED), *names])):
            yield row


def _is_from(field: str | None, sender: str) -> bool:
    address = (field or "").lower().rpartition("<")[2].rstrip("> ")
    return address == sender or address.endswith((f"@{sender}", f".{sender}"))


def _as_json(row: Received) -> str:
    parsed = {name: json.loads(row[name]) for name in ("recipients", "reasons")}
    when = datetime.fromtimestamp(row["time"], UTC).isoformat(timespec="seconds")
    row = {name: value for name, value in row.items() if name != "envelope"}
    return json.dumps(row | parsed | {"time": when, "banned": bool(row["banned"])})


def _as_lines(row: Received) -> str:
    outcome = (
        row["outcome"] if row["outcome"] not in ("", "answered") else f"judged {row['verdict']}"
    )
    fate = _FATES.get(outcome, outcome)
    if row["verdict"] == "unscanned":
        fate += ", unscanned"
    else:
        names = [name for name, _, _ in json.loads(row["reasons"]) if name != "BASELINE"][:3]
        fate += f", {row['score']:.1f}/{row['threshold']:.1f}" + f" ({', '.join(names)})" * bool(
            names
        )
    lines = (
        f"{datetime.fromtimestamp(row['time']):%Y-%m-%d %H:%M}  {row['mailbox'] or '-'}  {fate}",
        f"    From: {row['author'] or row['sender'] or '-'}",
        f"    Subject: {row['subject']}",
    )
    return "\n".join(map(printable, lines))
