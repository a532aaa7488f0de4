"""Labels from the way people have sorted their mail: Junk is spam, the rest is ham.

Trash, Drafts and Sent say nothing about incoming mail and are left out. So is unread mail in an
inbox, which may be spam that was missed, and mail that lies unread where a verdict put it:
learning from that would only confirm our own mistakes.
"""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from ..errors import MailsiftError
from ..mail.addresses import login_of
from .entries import Entry, Folder, entries_of
from .folders import JUNK, SpecialUse, folder_names, role_of
from .messages import Sources, is_maildir
from .stored import Stored, first_field

Listed = tuple[Folder, list[Entry]]

_SPOOLS = ("/var/mail", "/var/spool/mail")  # each mbox there is someone's inbox
_MESSAGE_FILE = re.compile(r"(?i)\d.*|.*\.(eml|txt)")
_MAIL_HOMES = ("maildir", ".maildir", "mail", "inbox")
_ACCOUNT_MARKS = ("subscriptions", "dovecot-uidvalidity", "maildirsize", ".Sent", ".Trash", ".Junk")


def list_mailbox(root: Path, sources: Sources, uses: SpecialUse) -> Iterator[Listed]:
    """The folders below `root`: one account or many, as Maildirs, mboxes or message files."""
    if not root.is_dir():
        raise MailsiftError(f"{root}: no such folder")
    for box in sources.boxes(root, root, hidden=True):
        if os.path.isdir(box):
            folder = _maildir_folder(box, root, uses)
            messages = [] if folder.role == "left out" else sources.box(box, root)
        elif box.lstat().st_size == 0:  # an emptied mbox
            continue
        else:
            folder, messages = _file_folder(box, root, sources, uses)
        yield folder, list(entries_of(messages, folder))


def folder_at(name: str, names: list[str], uses: SpecialUse, user: str) -> Folder:
    """The folder that has these names within that user's account."""
    role = role_of(names, uses)
    title = "INBOX" if role == "inbox" else names[-1]
    category = category_of(names) if role == "junk" else ""
    return Folder(name, title, role, category=category, owner=login_of(user))


def _user_at(account: Path) -> str:
    names = reversed(Path(os.path.abspath(account)).parts)
    return next(name for name in names if name.lower() not in _MAIL_HOMES)


def category_of(names: list[str]) -> str:
    """The name of the folder right below Junk, if it is words: Junk/2024 is no category."""
    for above, name in reversed(list(pairwise(names))):
        if JUNK.fullmatch(above) and re.fullmatch(r"(?:[^\W\d]|[ -])+", name):
            return "" if JUNK.fullmatch(name) else name.lower().replace(" ", "-")
    return ""


def _file_folder(
    file: Path, root: Path, sources: Sources, uses: SpecialUse
) -> tuple[Folder, list[Stored]]:
    """An mbox is a folder by itself. A message file belongs to the folder that holds it."""
    # Such folders have no marks of an account, but a folder named mail mostly is one.
    homes = (path for path in file.parents if path.name.lower() in _MAIL_HOMES)
    user = _user_at(next(homes, root))
    around, own = (
        folder_at(str(path), folder_names(path.relative_to(root)), uses, user)
        for path in (file.parent, file)
    )
    if own.role == "left out":
        return around if around.role == "left out" else own, []
    messages = sources.box(file, root)
    if not (messages and messages[0].separator):
        return around, messages
    if len(messages) == 1 and _MESSAGE_FILE.fullmatch(file.name):  # saved with its "From " line
        return around, messages
    spooled = os.path.realpath(file.parent) in _SPOOLS
    return folder_at(str(file), ["INBOX"], uses, file.name) if spooled else own, messages


def _maildir_folder(box: Path, root: Path, uses: SpecialUse) -> Folder:
    # The names above an account are no folders: a user may be called "bin" or "spam".
    relative = box.relative_to(root)
    above = [root / part for part in reversed((relative, *relative.parents))]
    account = next(filter(_is_account, above), root)
    folder = folder_at(str(box), folder_names(box.relative_to(account)), uses, _user_at(account))
    neighbours = (account, box.parent, box.parent / "INBOX", box.parent / "Inbox")
    subfolder = box.name.startswith(".") or any(is_maildir(p) for p in neighbours if p != box)
    # With no sign that it is a subfolder, assume that mail is delivered here.
    inbox = folder.role == "ham" and not subfolder
    return folder_at(str(box), ["INBOX"], uses, _user_at(box)) if inbox else folder


def _is_account(path: Path) -> bool:
    marked = any(os.path.lexists(path / mark) for mark in _ACCOUNT_MARKS)
    return is_maildir(path) and (marked or path.name.lower() in ("maildir", ".maildir"))


def may_be_a_label(entry: Entry, as_filed: bool) -> bool:
    """All that can be told without reading the message."""
    unread = entry.home.role == "inbox" and entry.flags.seen is False
    return entry.home.named or not (entry.flags.deleted or (unread and not as_filed))


def is_a_label(entry: Entry, header: bytes, as_filed: bool) -> bool:
    """Whether a person, and not a filter, answers for where this message lies."""
    verdict = first_field(header, b"X-Spam-Status").lower()
    if entry.home.named or entry.flags.seen or as_filed or not verdict:
        return True
    junk = entry.home.role == "junk"
    if verdict.startswith("yes"):
        return not junk and entry.flags.handled  # somebody took it out of Junk
    return junk or entry.flags.handled
