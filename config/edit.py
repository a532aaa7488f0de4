"""Changing settings in the admin's own file, which otherwise stays as they wrote it.

Comments, the byte order mark, line endings, owner, mode and links are kept. The result is checked
before it replaces the file, and it replaces it all at once, since the daemon may be reading.
"""

import codecs
import io
import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from ..errors import MailsiftError
from ..files import check_writable, write_atomically
from .file import find_config, parse_config, read_config

# Blank lines, then the comment that stands right above a [header].
_COMMENTED_TABLE = re.compile(r"^\n*(?:[ \t]*#.*\n)+(?=[ \t]*\[)", re.MULTILINE)


def settings_file(path: Path | None) -> Path:
    """The file that `write_settings` would change. Call it before long work, to fail early."""
    found = find_config(path)
    if found is None:
        raise MailsiftError("there is no config file to write to: name one with --config")
    read_config(found)
    check_writable(found)
    if found.is_symlink() and found.lstat().st_uid not in (0, os.geteuid()):
        raise MailsiftError(f"{found} is another user's link: name the file itself with --config")
    return found


def write_settings(path: Path | None, changes: Mapping[str, object]) -> Path:
    """Set these dotted keys, in the file given or else the usual one. Returns that file."""
    path = settings_file(path)
    old, access = read_config(path), path.stat()
    parse_config(old, path)
    new = with_settings(old, changes)
    parse_config(new, path)
    if new != old:
        target = path.resolve()
        write_atomically(path, new)
        _restore_access(target, access)
    return path


def with_settings(old: bytes, changes: Mapping[str, object]) -> bytes:
    """The file with these dotted keys set. None removes a key, or a whole table."""
    text = io.TextIOWrapper(io.BytesIO(old), "utf-8-sig").read()
    for key, value in changes.items():
        text = _above_comments(text, _with_setting(text, key, value))
    new = text.encode()
    if ending := re.search(rb"\r\n?", old):
        new = new.replace(b"\n", ending[0])
    return codecs.BOM_UTF8 + new if old.startswith(codecs.BOM_UTF8) else new


def _with_setting(text: str, key: str, value: object) -> str:
    document = tomlkit.parse(text)
    *tables, name = key.split(".")
    table: Any = document
    for part in tables:
        if part not in table:
            # Below dotted keys, a new [header] would capture the lines that follow it.
            table[part] = {} if table is document else tomlkit.inline_table()
        table = table[part]
        if not isinstance(table, Mapping):
            raise MailsiftError(f"cannot set {key}: {part} is not a table")
    if value is None:
        table.pop(name, None)
    else:
        table[name] = value
    return tomlkit.dumps(document)


def _above_comments(old: str, new: str) -> str:
    """tomlkit adds lines between the next table and its comment. Move them above that comment."""
    for heading in _COMMENTED_TABLE.finditer(old):
        start, end = heading.span()
        if new.startswith(old[:end]) and new[end:].endswith(old[end:]):
            added = new[end : len(new) - len(old) + end].strip("\n")
            return f"{old[:start]}{added}\n{old[start:]}" if added else new
    return new


def _restore_access(target: Path, old: os.stat_result) -> None:
    """What root writes in another user's folder goes to that user, which a config must not."""
    if os.geteuid() != 0:
        return
    descriptor = os.open(target, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        if os.fstat(descriptor).st_nlink == 1:  # not a link that was planted in the meantime
            os.fchown(descriptor, old.st_uid, old.st_gid)
            os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
    finally:
        os.close(descriptor)
