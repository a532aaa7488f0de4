"""The files that a message carries, with the names inside its archives. Nothing is unpacked."""

from typing import NamedTuple

from .archives import BZIP2, Listing, is_archive, list_archive
from .mime import Message, Part

MAX_ARCHIVES = 10  # that are listed in one message
_FEWEST_ARCHIVES, _BYTES_AN_ARCHIVE = 3, 5000  # of a small one
MAX_ARCHIVE_BYTES = 512 * 1024  # as encoded, half from each end
# Of the message. bzip2 takes milliseconds for a whole block, however little is asked for.
_BYTES_A_BZIP2 = 50_000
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
    room = min(MAX_ARCHIVES, _FEWEST_ARCHIVES + len(message.raw) // _BYTES_AN_ARCHIVE)
    blocks = 1 + len(message.raw) // _BYTES_A_BZIP2
    for part in message.parts:
        if part.children or (part.kind.startswith("text/") and not part.filename):
            continue
        head, inside = part.data(_HEAD), Listing()
        if room and is_archive(head) and not part.filename.lower().endswith(_PACKAGES):
            room -= 1
            blocks -= (slow := head.startswith(BZIP2))
            if blocks >= 0 or not slow:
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
