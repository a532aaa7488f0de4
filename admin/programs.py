"""Runs the mail servers' own programs."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from ..errors import MailsiftError

SECONDS = 600.0  # apt may have to download, and a daemon to finish its mail


def find(name: str) -> str | None:
    """A user's PATH may lack the folder."""
    return shutil.which(name) or shutil.which(name, path="/usr/sbin")


def run(name: str, *arguments: str | Path) -> str:
    """Its output. A failure is an error that ends with the program's last words."""
    words = [name, *map(str, arguments)]
    try:
        done = subprocess.run(
            [find(name) or name, *words[1:]],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=SECONDS,
            env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"},
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise MailsiftError(f"{shlex.join(words)}: {error}") from None
    if done.returncode:
        said = " ".join(done.stderr.splitlines()[-3:]) or f"exit status {done.returncode}"
        raise MailsiftError(f"{shlex.join(words)}: {said}")
    return done.stdout


def output_of(name: str, *arguments: str | Path) -> str | None:
    """None if the program is missing, or fails."""
    try:
        return run(name, *arguments)
    except MailsiftError:
        return None
