"""Keeps a command from writing over a file that it reads, by whatever name or link."""

import contextlib
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..config.file import find_config, parse_config, read_config
from ..errors import MailsiftError
from ..sources.labelled import LabelledMail
from ..sources.messages import Sources
from .common import Setup

MODEL = "the model"


def check_outputs(
    outputs: Mapping[str, Path | None], setup: Setup, mail: LabelledMail | None = None
) -> None:
    """Refuse an output that is an input, or another output. Each is named for what it is.

    A command that writes the model names that output `MODEL`.
    """
    if not (named := {what: path for what, path in outputs.items() if path}):
        return
    taken = {_identity(path): what for what, path in _inputs(setup, mail) if what not in named}
    for what, path in named.items():
        if (identity := _identity(path)) is None:
            continue
        if identity in taken:
            raise MailsiftError(f"cannot write {what} to {path}: that is {taken[identity]}")
        if mail and _holds_mail(path):
            raise MailsiftError(f"cannot write {what} to {path}: that file holds mail")
        taken[identity] = what


def _inputs(setup: Setup, mail: LabelledMail | None) -> Iterator[tuple[str, Path]]:
    from ..store.database import store_path

    config = setup.config()
    if file := find_config(setup.config_file):
        yield "the config file", file
        lists: list[Path] = []
        parse_config(read_config(file), file, lists.append)
        yield from (("a list that the config file names", each) for each in lists)
    yield MODEL, config.model_path
    for ending in ("", "-wal", "-shm"):
        yield "the store", Path(f"{store_path(config.state_dir)}{ending}")
    if mail:
        yield from (("an index of the mail", each) for each in mail.indexes)
        sources = *map(Path, mail.ham + mail.spam), *mail.mailboxes
        yield from (("a source of the mail", each) for each in sources)


def _identity(path: Path) -> tuple[int, int] | str | None:
    """The same for all names of a file, even before it exists. None for a terminal or a pipe."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _holds_mail(path: Path) -> bool:
    """To look at the one file is quicker than to search every folder and index for it."""
    with contextlib.suppress(MailsiftError, OSError), Sources() as sources:
        found = map(sources.read, sources.messages(str(path.absolute())) if path.is_file() else ())
        # A model starts with its header's length, and its weights may spell a field by chance.
        return any(raw and b"\0" not in raw[:8] for raw in found)
    return False
