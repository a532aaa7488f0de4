"""Takes copies of a message out of inboxes, and puts them back. Each step may be done again."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from ..config.settings import Config
from ..errors import MailsiftError
from ..learning.follower import Follower
from ..learning.waves import entries_like, reports_in, since_of
from ..mail.addresses import login_of, mailbox_of
from ..model.near_duplicates import Wording
from ..pipeline import Pipeline
from ..policy.case import unpacked_case
from ..policy.users import Addressee
from ..sources.folders import mailbox_names, role_of
from ..store import incidents, recalled
from ..store.database import Store
from ..store.engine import Row
from ..store.lessons import rescuers_of
from ..store.mailboxes import Received
from .agent import Mailboxes
from .dovecot import INBOX
from .search import MOST_CLUES, Copy, Search, clues_for, plain_clues

_MOST_ENTRIES, _MOST_MISSED = 20_000, 2000


class Finding(NamedTuple):
    copy: Copy
    state: str  # due, read, filed or wanted


def copies_like(
    store: Store,
    pipeline: Pipeline,
    mailboxes: Mailboxes,
    samples: list[tuple[bytes, Wording]],
    headings: Iterable[tuple[str, str]],
    since: float,
) -> list[Copy]:
    """The journal tells under which senders and subjects such mail has come.

    The samples' own `headings` find what the journal lacks, such as mail from a colleague.
    """
    entries = [*islice(entries_like(store, [each for _, each in samples], since), _MOST_ENTRIES)]
    clues = [clue for heading in headings for clue in plain_clues(*heading)]
    clues += clues_for((entry["address"], entry["subject"]) for entry in entries)
    likenesses = tuple(likeness for likeness, _ in samples)
    search = Search(since, tuple(dict.fromkeys(clues)), likenesses, pipeline.model.features)
    copies = mailboxes.find(search)
    # Dovecot may read a crafted field in another way than we do.
    keys = {copy.key for copy in copies}
    missed = {e["message_id"] for e in entries if e["verdict"] == "ham" and e["key"] not in keys}
    names = sorted(name for name in missed if name and name.isprintable())[:_MOST_MISSED]
    for first in range(0, len(names), MOST_CLUES):
        some = tuple(("message-id", name) for name in names[first : first + MOST_CLUES])
        copies += mailboxes.find(replace(search, clues=some))
    return [*dict.fromkeys(copies)]


def findings(
    store: Store, copies: list[Copy], junk: str, wanted: Callable[[Copy], bool] = lambda _: False
) -> list[Finding]:
    """What is to become of each. Unread mail in Junk and the sender's own copies are no news."""
    found = []
    for copy in copies:
        role = "junk" if copy.folder == junk else role_of(mailbox_names(copy.folder), {})
        own = role == "left out" and unpacked_case(copy.case).sender.address == copy.mailbox
        if own or (role == "junk" and not copy.read):
            continue
        if copy.read or copy.handled or copy.folder != INBOX:
            state = "read" if copy.read else "filed"
        else:
            rescued = {copy.mailbox, copy.user.lower()} & rescuers_of(store, copy.key)
            state = "wanted" if rescued or wanted(copy) else "due"
        found.append(Finding(copy, state))
    return found


def wave_findings(
    store: Store, pipeline: Pipeline, follower: Follower, mailboxes: Mailboxes, wave: int
) -> list[Finding]:
    """A copy is wanted if it would still reach that inbox, were it to arrive now."""
    if not (samples := reports_in(store, pipeline, wave)):
        return []
    reports = incidents.reports_of(store, wave)[: len(samples)]
    headings = ((report["address"], report["subject"]) for report in reports)
    copies = copies_like(store, pipeline, mailboxes, samples, headings, since_of(pipeline))
    follower.follow(pipeline, store)
    aliases = pipeline.learned.aliases

    def wanted(copy: Copy) -> bool:
        case, known = unpacked_case(copy.case), aliases.of(copy.mailbox)
        through = (copy.alias,) if copy.alias else tuple(sorted(known))
        audience = (
            Addressee(copy.mailbox, tuple(a for a in through if mailbox_of(a) != copy.mailbox)),
        )
        hearings = (pipeline.hearing(case, wording) for _, wording in samples)
        return not any(pipeline.verdict_of(hearing, audience).spam for hearing in hearings)

    assert pipeline.config.recall
    return findings(store, copies, pipeline.config.recall.junk, wanted)


def carry_out(store: Store, mailboxes: Mailboxes, incident: int, found: list[Finding]) -> int:
    """Moves what is due, and what an earlier try may have left. Returns how many are in Junk."""
    rows = ((c.user, c.guid, c.mailbox, c.key, state) for c, state in found)
    recalled.note(store, incident, rows)
    due = [row for row in recalled.of_incident(store, incident) if row["state"] == "due"]
    return _move(store, mailboxes, due, back=False)


def put_back(store: Store, mailboxes: Mailboxes, rows: list[Row]) -> int:
    """Of these, what we have moved and is still in Junk. Returns how many are back."""
    ours = [row for row in rows if row["state"] in ("due", "moved", "returning")]
    recalled.set_state(store, ((row["user"], row["guid"]) for row in ours), "returning")
    return _move(store, mailboxes, ours, back=True)


def release(
    store: Store, mailboxes: Mailboxes, config: Config, mailbox: str, mail: Received
) -> bool:
    """Moves one message of the journal from Junk to its mailbox's inbox, if it lies there."""
    assert config.recall
    clues = (
        [("message-id", mail["message_id"])]
        if mail["message_id"].isprintable() and mail["message_id"]
        else []
    )
    clues = clues or plain_clues(mail["address"], mail["subject"])
    search = Search(mail["time"] - 86400, tuple(clues), key=mail["key"], user=mailbox)
    try:
        copies = mailboxes.find(search)
    except MailsiftError:  # a system user logs in without a domain
        copies = mailboxes.find(replace(search, user=login_of(mailbox)))
    places = [
        (c.user, c.guid) for c in copies if c.folder == config.recall.junk and c.mailbox == mailbox
    ]
    arrived = mailboxes.move(places, back=True) if places else []
    recalled.set_state(store, arrived, "returned")
    return bool(arrived)


def _move(store: Store, mailboxes: Mailboxes, rows: list[Row], back: bool) -> int:
    places = [(row["user"], row["guid"]) for row in rows]
    arrived = mailboxes.move(places, back) if places else []
    recalled.set_state(store, arrived, "returned" if back else "moved")
    recalled.set_state(store, set(places) - set(arrived), "filed")  # its owner was quicker
    return len(arrived)
