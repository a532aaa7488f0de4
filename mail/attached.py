"""The files that a message carries, with the names inside its archives. Nothing is unpacked."""

from typing import NamedTuple

from .archives import Listing, is_archive, list_archive
from .mime import Message, Part

MAX_ARCHIVES = 10  # that are listed in one message
MAX_ARCHIVE_BYTES = 512 * 1024  # as encoded, half from each end
_HEAD = 2048  # encoded bytes, enough to tell a file's format

# These are zip files too, but a reader opens them as what their name says.
_PACKAGES = (".docx", ".xlsx", ".pptx", ".odt", ".ods", ".odp", ".epub", ".pkpass", ".jar")


class File(NamedTuple):
    part: Part
    head: bytes  # its first bytes
    inside: Listing  # empty unless it is an archive


def attached_files(message: Message) -> list[File]:
    """Every part that has a name or is not text, whether or not a reader shows it."""
    return message.once("files", lambda: _files(message))


def _files(message: Message) -> list[File]:
    files = []
    room = MAX_ARCHIVES
    for part in message.parts:
        if part.children or (part.kind.startswith("text/") and not part.filename):
            continue
        head, inside = part.data(_HEAD), Listing()
        if room and is_archive(head) and not part.filename.lower().endswith(_PACKAGES):
            room -= 1
            inside = list_archive(part.ends(MAX_ARCHIVE_BYTES))
            stem, _, extension = part.filename.rpartition(".")
            if not inside.names and extension.lower() in ("gz", "bz2", "xz"):
                inside = Listing([stem])  # what it is called once unpacked
        files.append(File(part, head, inside))
    return files


def file_names(message: Message) -> list[str]:
    """The names of a message's files, each archive's followed by those inside it."""
    files = attached_files(message)
    return [name for file in files for name in (file.part.filename, *file.inside.names) if name]
