"""Index files: lines of `ham PATH` or `spam PATH [CATEGORY]`, in delivery order.

A path is relative to the index, may hold spaces, and names one message. Blank lines and
lines that start with `#` are skipped. The whole index is checked before any mail is read.
"""

import os
from pathlib import Path
from typing import NamedTuple

from ..errors import MailsiftError
from .sources import Stored


class Labelled(NamedTuple):
    message: Stored
    spam: bool
    category: str = ""


def read_index(index: Path) -> list[Labelled]:
    entries = []
    with index.open(encoding="utf-8-sig", errors="surrogateescape") as lines:
        for number, line in enumerate(map(str.strip, lines), 1):
            if line and not line.startswith("#"):
                try:
                    entries.append(_entry(line, index.parent))
                except MailsiftError as error:
                    raise MailsiftError(f"{index}, line {number}: {error}") from None
    if not entries:
        raise MailsiftError(f"{index}: the index lists no messages")
    return entries


def _entry(line: str, folder: Path) -> Labelled:
    if "\0" in line:
        raise MailsiftError("not UTF-8 text; save it as UTF-8")
    label, *rest = line.split(maxsplit=1)
    if label.lower() not in ("ham", "spam") or not rest:
        raise MailsiftError(f"expected 'ham PATH' or 'spam PATH [CATEGORY]', got {line[:60]!r}")
    # The last word is a category only if it is not a part of the file's name.
    for name, *category in (rest, rest[0].rsplit(maxsplit=1)):
        path = os.path.join(folder, name.removeprefix('"').removesuffix('"'))
        if os.path.isfile(path):
            return Labelled(Stored(name, path), label.lower() == "spam", "".join(category).lower())
    if os.path.isdir(path):
        raise MailsiftError(f"{name} is a folder; an index line names one message")
    raise MailsiftError(f"{rest[0]}: no such file")
