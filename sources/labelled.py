"""Labelled mail for training and measuring.

`LabelledMail.examples` reads all of it in delivery order, which matters because held-out folds are
cut by it. Index files come first, in their own order; the mail of all other sources follows, merged
by the time of delivery.

To read only what has changed, list the mail first:

    with mail.listing() as listing:
        for entry in listing.entries:
            if known.get(entry.identity) != entry.stamp:
                examples = listing.read(entry)

Listing opens no Maildir file and fetches no message from Dovecot; other files are scanned once. Of
each entry, these are known without reading it:

- `identity` is unique, and lasts while the message stays in its folder, whatever its flags, and
  whether it lies in cur/ or new/. A message that is moved vanishes and appears under a new one.
- `folder` names its folder, the account included.
- `stamp` changes whenever its label may have.
- `time` is about when it arrived, in seconds since 1970.

`read` gives the labelled mail that an entry stands for: usually one example, several for a report
of spam, and none if it is no label, is not mail, or has gone. `listing.summary()` says how the
entries that were read have been counted, and `listing.check()` raises if most were not mail.
With a judge, the first `read` in a ham folder also opens a few of its other messages.
"""

import os
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from ..config.settings import Network
from ..errors import MailsiftError
from ..mail.forwarded import Judge, unwrap
from ..mail.values import Example
from .entries import Entry, Flags, Folder, entries_of
from .folders import folder_names, special_use
from .index import read_index
from .mailbox import Listed, category_of, is_a_label, list_mailbox, may_be_a_label
from .messages import Sources
from .stored import Stored, header_of
from .tally import Tally
from .unreadable import NotMailError

# A folder is judged by a sample. Fewer messages than this prove nothing, and if so many in a row
# look good, the folder is taken to be.
_FEWEST_JUDGED = 5
_MOST_JUDGED = 40


@dataclass(frozen=True)
class LabelledMail:
    """Where the mail is, as the user named it."""

    ham: tuple[str, ...] = ()
    spam: tuple[str, ...] = ()
    indexes: tuple[Path, ...] = ()
    mailboxes: tuple[Path, ...] = ()
    # To judge an old filter: also the mail that it filed and nobody read, and as it left it.
    as_filed: bool = False
    # Says whether a message looks like spam. With it, a ham folder of mostly spam is left out.
    judge: Judge | None = None
    # Is handed the lines of `Listing.summary` once `examples` has read everything.
    show: Callable[[list[str]], None] = lambda _: None
    # Is then also handed `Listing.skipped`.
    on_skipped: Callable[[dict[str, str]], None] = lambda _: None
    dovecot_users: tuple[str, ...] = ()  # to be read through doveadm; "*" is everyone
    trusted: tuple[Network, ...] = ()  # our own relays, by which a user's report is known
    # Says whether a message lies where it does by our own doing, and so is no label.
    is_ours: Callable[[Example], bool] = lambda _: False

    def examples(self, progress: Callable[[str], None] = lambda _: None) -> Iterator[Example]:
        """One message at a time. A bad path is reported before the first is yielded."""
        progress("Listing the mail")
        with self.listing() as listing:
            entries, found = listing.in_order(), False
            for number, entry in enumerate(entries):
                if number % 100 == 0:
                    progress(f"Reading message {number + 1:,} of {len(entries):,}")
                for example in listing.read(entry):
                    found = True
                    yield example
            listing.check()
            self.show(listing.summary())
            self.on_skipped(listing.skipped())
            if not found:
                names = ", ".join(map(str, self.mailboxes)) or "doveadm"
                raise MailsiftError(
                    f"{names}: no mail there that someone has read or sorted; "
                    "name good mail with --ham and spam with --spam"
                )

    @contextmanager
    def listing(self) -> Iterator["Listing"]:
        with Sources() as sources:
            yield Listing(self, sources)


class Listing:
    def __init__(self, mail: LabelledMail, sources: Sources) -> None:
        self._mail, self._sources, self._tally = mail, sources, Tally()
        self._indexed = [entry for index in mail.indexes for entry in _indexed(index)]
        self._unjudged: dict[Folder, list[Entry]] = defaultdict(list)
        unique: dict[str, Entry] = {}
        for folder, entries in self._folders():
            if folder.role == "left out":
                self._tally.folders[folder].clear()
            for entry in entries:
                # Sources may overlap, and a class that the user named goes before a folder's.
                first = unique.setdefault(entry.identity, entry)
                if first is entry and not folder.named and folder.role != "junk":
                    self._unjudged[folder].append(entry)
                elif folder.named and first.home.role != folder.role:
                    stored = entry.locate()
                    raise MailsiftError(f"{stored and stored.name}: given both as ham and as spam")
        self._loose = list(unique.values())
        self.entries = self._indexed + self._loose

    def in_order(self) -> list[Entry]:
        """By the times in their headers, which outlast a move to another server."""

        def time(entry: Entry) -> float:
            with suppress(NotMailError, OSError):  # `read` will count it
                if may_be_a_label(entry, self._mail.as_filed) and (stored := entry.locate()):
                    return stored.delivery_time() or entry.time
            return entry.time

        return self._indexed + sorted(self._loose, key=time)

    def read(self, entry: Entry) -> list[Example]:
        mail, home = self._mail, entry.home
        counts = self._tally.folders[home]
        if not may_be_a_label(entry, mail.as_filed):
            counts["no label"] += 1
            return []
        self._judge(home)
        if not (stored := entry.locate()) or (raw := self._sources.read(stored)) is None:
            return []
        if home in self._tally.mostly_spam or not is_a_label(entry, header_of(raw), mail.as_filed):
            counts["no label"] += 1
            return []
        spam = home.role == "junk"
        meant = [raw] if mail.as_filed else unwrap(raw, spam, mail.trusted, mail.judge)
        about = spam, home.category, entry.columns
        examples = [Example(stored.name, each, *about, owner=home.owner) for each in meant]
        if any(map(mail.is_ours, examples)):
            counts["no label"] += 1
            return []
        counts["spam" if spam else "ham"] += len(meant)
        return examples

    def summary(self) -> list[str]:
        """How the folders of sorted mail were counted, and which files were skipped."""
        sorted_mail = self._mail.mailboxes or self._mail.dovecot_users
        table = self._tally.lines() if sorted_mail and not self._mail.as_filed else []
        return table + [f"Skipped {line}" for line in self._sources.skipped.lines()]

    def skipped(self) -> dict[str, str]:
        """By name, each folder or file that was meant to be read and was not, with the cause."""
        folders = self._tally.mostly_spam.items()
        doubted = {folder.name: f"{figures} look like spam" for folder, figures in folders}
        return doubted | self._sources.skipped.by_name()

    def check(self) -> None:
        self._sources.check()

    def _folders(self) -> Iterator[Listed]:
        mail, sources = self._mail, self._sources
        for spam, names in ((False, mail.ham), (True, mail.spam)):
            for name in names:
                if not (messages := list(sources.messages(name))):
                    raise sources.nothing_in(name)
                # The source may itself be the folder below Junk.
                top = Path(os.path.abspath(name)).parent.parent
                for box, held in groupby(messages, _box_of):
                    kind = category_of(folder_names(Path(os.path.relpath(box, top)))) * spam
                    folder = Folder(box, name, "junk" if spam else "ham", True, kind)
                    yield folder, list(entries_of(held, folder))
        uses = special_use() if mail.mailboxes or mail.dovecot_users else {}
        found = [
            each for mailbox in mail.mailboxes for each in list_mailbox(mailbox, sources, uses)
        ]
        if mail.mailboxes and not found:  # one among several may be a new user's
            raise sources.nothing_in(", ".join(map(str, mail.mailboxes)))
        yield from found
        for users in mail.dovecot_users:
            from .doveadm import list_dovecot

            yield from list_dovecot(users, sources, uses)

    def _judge(self, folder: Folder) -> None:
        """Find out, once, whether a folder that should hold good mail is mostly spam."""
        entries, judge = self._unjudged.pop(folder, []), self._mail.judge
        entries = [entry for entry in entries if may_be_a_label(entry, False)]
        if not judge or self._mail.as_filed or len(entries) < _FEWEST_JUDGED:
            return
        verdicts: list[bool] = []
        for entry in random.Random(0).sample(entries, min(len(entries), _MOST_JUDGED)):
            with suppress(NotMailError, OSError):  # `read` will count it
                stored = entry.locate()
                if (raw := stored and stored.read()) and is_a_label(entry, header_of(raw), False):
                    verdicts.append(judge(unwrap(raw, False)[0]))
            if verdicts == [False] * _FEWEST_JUDGED:
                return
        if len(verdicts) >= _FEWEST_JUDGED and 2 * sum(verdicts) > len(verdicts):
            self._tally.mostly_spam[folder] = f"{sum(verdicts)} of {len(verdicts)} messages tried"


def _indexed(index: Path) -> Iterator[Entry]:
    real = os.path.realpath(index)
    for number, (message, spam, category, columns) in enumerate(read_index(index)):
        folder = Folder(str(index), str(index), "junk" if spam else "ham", True, category)
        identity = f"{real}:{number}:{message.name}"
        yield Entry(identity, message.file_time(), folder, Flags(), message, columns)


def _box_of(message: Stored) -> str:
    """The Maildir, mbox or plain folder that holds it."""
    if message.quoted:
        return message.name.rpartition(":")[0]
    folder = os.path.dirname(message.name)
    return (os.path.dirname(folder) if message.in_maildir else folder) or "."
