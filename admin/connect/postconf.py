"""Reads and edits the text of main.cf or master.cf by name. `postconf` does it, on a copy.

A name in master.cf is a service, such as smtp/inet, or its option, as in smtp/inet/smtpd_milters.
"""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ..postfix import assignments
from ..programs import run

FILES = ("main.cf", "master.cf")


@contextlib.contextmanager
def _copy(name: str, data: bytes) -> Iterator[tuple[Path, Callable[..., str]]]:
    with tempfile.TemporaryDirectory() as folder:

        def postconf(*arguments: str) -> str:
            for each in FILES:
                os.utime(Path(folder, each), (0, 0))  # it waits for a new file to settle
            return run("postconf", "-c", folder, *arguments)

        for each in FILES:
            Path(folder, each).write_bytes(data if each == name else b"")
        yield Path(folder, name), postconf


def settings_in(name: str, data: bytes) -> dict[str, str]:
    with _copy(name, data) as (_, postconf):
        if name == "main.cf":
            return assignments(postconf("-n"))
        entries = [line.split() for line in postconf("-M").splitlines()]
        services = {f"{entry[0]}/{entry[1]}": " ".join(entry[:8]) for entry in entries}
        return services | assignments(postconf("-P"))


def edited(name: str, data: bytes, changes: Mapping[str, str | None]) -> bytes:
    """None removes a setting. One that has its value already is left as it was written."""
    present = settings_in(name, data)
    with _copy(name, data) as (file, postconf):
        for key, value in changes.items():
            if present.get(key) != value:
                kind = "" if name == "main.cf" else "P" if key.count("/") > 1 else "M"
                postconf(
                    *([f"-{kind}X", key] if value is None else [f"-{kind}e", f"{key}={value}"])
                )
        return file.read_bytes()
