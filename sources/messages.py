"""The messages in a SOURCE: a file, a folder, a Maildir, an mbox, or `-`. Each may be packed.

Listing a source yields where each message lies, not its bytes, so any amount of mail can be
put in order and then read one message at a time. Pipes, packed files and those in UTF-16 cannot be
read out of order; they are copied to one nameless temporary file. No link below a named folder is
followed: what it leads to is either found where it really lies, or is not ours to read.
"""

import functools
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from ..errors import MailsiftError
from . import mbox
from .packed import LARGEST_MESSAGE, LARGEST_RATIO, TOO_LARGE
from .stored import Stored, converted, header_of, open_file
from .unreadable import LINK, NotMailError, Skipped, cause_of, require_mail

# What mail programs and file managers keep beside the mail.
_BOOKKEEPING = re.compile(
    r"\..*|dovecot[.-].*|subscriptions|maildirsize|maildirfolder|thumbs\.db|desktop\.ini"
    r"|filterlog\.html|table_of_contents|.*\.(msf|dat|lock|sieve|svbin|index|plist)",
    re.IGNORECASE,
)
_MAILDIR_PARTS = ("cur", "new", "tmp")


def is_maildir(folder: Path) -> bool:
    present = [name for name in _MAILDIR_PARTS if os.path.isdir(folder / name)]
    # An archive may have lost the empty ones; but any folder may have a child named "new".
    return "cur" in present or present == ["new", "tmp"]


class Sources(ExitStack):
    """Lists and reads sources, inside its `with` block. What is not mail goes to `skipped`."""

    def __init__(self) -> None:
        super().__init__()
        self.skipped = Skipped()
        self._messages_read = 0
        self._stdin_taken = False

    def messages(self, source: str) -> Iterator[Stored]:
        path = Path(source)
        if source == "-":
            if self._stdin_taken:
                raise MailsiftError("-: standard input can be read only once")
            self._stdin_taken = True
            yield from self._file(source, found=False)
        elif not source or not path.exists():
            raise MailsiftError(f"{source}: no such file or folder")
        elif not path.is_dir():
            yield from self._file(source, found=False)
        else:
            # The other folders of a Maildir, such as .Junk, are not of the same class.
            for box in [path] if is_maildir(path) else self.boxes(path, path, hidden=False):
                yield from self.box(box, path)

    def read(self, message: Stored) -> bytes | None:
        """The message, or None if it has gone or is skipped."""
        try:
            raw = message.read()
        except (NotMailError, OSError) as error:
            self.skipped.add(message.name, cause_of(error))
            return None
        self._messages_read += raw is not None
        return raw

    def each(self, names: tuple[str, ...]) -> Iterator[tuple[str, bytes]]:
        """The name and bytes of every message. A bad path is reported before the first."""
        messages = [message for name in names for message in self.messages(name)]
        if not messages:
            raise self.nothing_in(", ".join(names))
        for message in messages:
            if (raw := self.read(message)) is not None:
                yield message.name, raw
        self.check()

    def nothing_in(self, name: str) -> MailsiftError:
        return MailsiftError(next(iter(self.skipped.lines()), f"{name}: no messages there"))

    def check(self) -> None:
        """Raise if most of what has been read is not mail."""
        if len(self.skipped) > self._messages_read:
            total = len(self.skipped) + self._messages_read
            share = f"{len(self.skipped):,} of {total:,} files cannot be read as mail. "
            raise MailsiftError(share * (total > 1) + self.skipped.lines()[0])

    def boxes(self, folder: Path, root: Path, hidden: bool) -> Iterator[Path]:
        """Every Maildir and file below a folder. `hidden` takes in dot folders, such as .Junk."""
        if maildir := is_maildir(folder):
            yield folder
        for child in self._children(folder, root):
            path, dotted = folder / child.name, child.name.startswith(".")
            if child.is_dir():
                own = maildir and child.name in _MAILDIR_PARTS
                if not own and (not dotted or (hidden and (maildir or is_maildir(path)))):
                    yield from self.boxes(path, root, hidden)
            elif not maildir and child.is_file() and not _BOOKKEEPING.fullmatch(child.name):
                yield path

    def box(self, path: Path, root: Path) -> list[Stored]:
        """The messages of one Maildir or file that was found below `root`."""
        if not os.path.isdir(path):
            return self._file(str(path), found=True)
        files = [
            file
            for part in ("cur", "new")
            if os.path.lexists(path / part) and not self._is_link(str(path / part), root)
            for file in self._children(path / part, root)
            if not file.name.startswith(".") and file.is_file()
        ]
        files.sort(key=lambda file: file.name)
        return [Stored(file.path, file.path, in_maildir=True, found=True) for file in files]

    def _children(self, folder: Path, root: Path) -> list[os.DirEntry[str]]:
        try:
            children = sorted(os.scandir(folder), key=lambda child: child.name)
        except OSError as error:
            self.skipped.add(str(folder), cause_of(error))
            return []
        return [c for c in children if not (c.is_symlink() and self._is_link(c.path, root))]

    def _is_link(self, path: str, root: Path) -> bool:
        """One that leads out of `root` is counted."""
        if not os.path.islink(path):
            return False
        inside = Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))
        if not inside and not path.endswith((".sieve", ".svbin")):
            self.skipped.add(path, LINK)
        return True

    @functools.cached_property
    def spool(self) -> IO[bytes]:
        return self.enter_context(tempfile.TemporaryFile())

    def _file(self, name: str, found: bool) -> list[Stored]:
        with ExitStack() as stack:
            try:
                if name == "-" and not found:
                    file: IO[bytes] = sys.stdin.buffer
                else:
                    file = stack.enter_context(open_file(name, found))
            except OSError as error:
                if not found:
                    raise
                self.skipped.add(name, cause_of(error))
                return []
            if piped := file is sys.stdin.buffer or not file.seekable():
                stream, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(stream, file)
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            try:
                if pieces := converted(file, LARGEST_MESSAGE + LARGEST_RATIO * size):
                    return self._spooled(name, pieces, found, LARGEST_MESSAGE)
                if piped:
                    return self._spooled(name, iter(lambda: file.read(1 << 16), b""), found, size)
                return _split(name, name, file, found)
            except NotMailError as error:
                if not found:
                    raise MailsiftError(f"{name}: {error}") from None
                self.skipped.add(name, str(error))
                return []

    def _spooled(self, name: str, pieces: Iterator[bytes], found: bool, most: int) -> list[Stored]:
        spool = self.spool
        start = spool.seek(0, os.SEEK_END)
        try:
            spool.writelines(pieces)
            spool.seek(start)
            messages = _split(name, spool, spool, found)
            if any((message.end or 0) - message.start > most for message in messages):
                raise NotMailError(TOO_LARGE)
        except NotMailError:
            spool.truncate(start)
            raise
        return messages


def _split(name: str, place: str | IO[bytes], file: IO[bytes], found: bool) -> list[Stored]:
    """The message, or the mbox of messages, from the file's position to its end."""
    start = file.tell()
    head = file.read(32 * 1024)
    length = mbox.envelope_length(head)
    if not length:
        require_mail(header_of(head))
        return [Stored(name, place, start, file.seek(0, os.SEEK_END), found=found)]
    file.seek(start + length)
    spans = list(mbox.spans(file, head[:length]))
    if len(spans) == 1:  # a message as a delivery agent hands it over
        return [Stored(name, place, *spans[0], found=found)]
    return [
        Stored(f"{name}:{number}", place, *span, quoted=True, found=found)
        for number, span in enumerate(spans, 1)
    ]
