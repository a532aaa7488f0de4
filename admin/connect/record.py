"""What the host was like before `setup --apply`, so that it can be put back."""

import os
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from ...config.edit import with_settings
from ...errors import MailsiftError
from ...files import write_atomically
from . import postconf

NAME = "setup.json"  # beside the settings


class Change(msgspec.Struct):
    before: bytes | None
    after: bytes


class Record(msgspec.Struct):
    postfix: dict[str, Change] = {}  # by path, in the order in which they are undone
    dovecot: dict[str, Change] = {}
    mailsift: dict[str, Change] = {}
    units: list[str] = []  # that were not enabled

    @property
    def files(self) -> dict[str, Change]:
        return self.postfix | self.dovecot | self.mailsift


def read_record(path: Path) -> Record:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Record) if path.exists() else Record()
    except msgspec.DecodeError as error:
        raise MailsiftError(f"{path} is damaged: {error}") from None


def write_record(path: Path, record: Record) -> None:
    """It holds copies of files that may hold passwords."""
    os.close(os.open(path, os.O_CREAT, 0o600))
    write_atomically(path, msgspec.json.encode(record))
    os.chown(path, 0, 0)
    path.chmod(0o600)


def content(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def has_settings(path: Path) -> bool:
    """Whether we can change it by name, and so keep what others have changed."""
    return path.name in postconf.FILES or path.suffix == ".toml"


def reverted(path: Path, change: Change) -> bytes | None:
    """The file without our change, but with those that the admin has made since."""
    now = content(path)
    if now == change.after:
        return change.before
    if change.before is None:  # we made the file
        return None
    if now is None or not has_settings(path):
        return now
    before, after, present = (_settings(path, each) for each in (change.before, change.after, now))
    ours = [key for key in reversed(after | before) if before.get(key) != after.get(key)]
    changes = {key: before.get(key) for key in ours if present.get(key) == after.get(key)}
    if path.name in postconf.FILES:
        return postconf.edited(path.name, now, changes)
    # A table that is to have keys is neither removed nor emptied.
    tables = {
        key.partition(".")[0]
        for key, value in (present | changes).items()
        if "." in key and value is not None
    }
    return with_settings(now, {key: value for key, value in changes.items() if key not in tables})


def _settings(path: Path, data: bytes) -> dict[str, Any]:
    if path.name in postconf.FILES:
        return postconf.settings_in(path.name, data)
    flat: dict[str, Any] = {}
    for name, value in toml_of(data).items():
        is_table = isinstance(value, dict)
        flat[name] = {} if is_table else value
        flat |= {f"{name}.{key}": inner for key, inner in value.items()} if is_table else {}
    return flat


def toml_of(data: bytes) -> dict[str, Any]:
    return tomllib.loads(data.decode("utf-8-sig"))
