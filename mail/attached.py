"""The files that a message carries, with the names inside its archives."""

from typing import NamedTuple

from .archives.budget import Budget
from .archives.listing import Contents, list_file
from .archives.parts import files_of
from .mime import Message, Part


class File(NamedTuple):
    part: Part
    head: bytes  # its first bytes
    inside: Contents  # empty and complete unless it holds other files


def attached_files(message: Message) -> tuple[File, ...]:
    """Every part that has a name, is not text or holds files, whether or not a reader shows it."""
    budget = Budget(len(message.raw))
    return tuple(
        File(part, head, list_file(name, content, budget) if content else Contents())
        for part, name, head, content in files_of(message, budget)
    )
