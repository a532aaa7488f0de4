"""The names inside a file, through any archives and messages that are nested in it.

Any bytes give a Contents, with the names that were read before the damage or the budget's end.
Streams are inflated as they are read. Formats that keep their directory at the end are held in
memory, at a price that keeps them within a few times the size of the message.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..mime import Message
from . import formats
from .budget import Budget, Unlisted
from .formats import Entry
from .parts import files_of
from .recognition import ANYWHERE, ARCHIVE_NAME, FORMAT
from .sevenzip import sevenzip_entries
from .streams import PIECE, Stream, inflate

MAX_DEPTH = 10

_READERS = {b"7": sevenzip_entries, b"R": formats.rar_entries}
_WRAPPERS = {"tnef": formats.tnef_entries, "uuencoded": formats.uuencoded_entries}
# A document is a zip file too, but its reader does not show these parts of it as files.
_PACKAGE_NAME = re.compile(
    r"(?i)\.(?:(?:do[ct]|xl[st]|p[op][st])[xmb]?|od[gpst]|epub|pkpass|jar)\Z"
)
_PACKAGE_MARKS = (b"[Content_Types].xml", b"mimetypeapplication/", b"MANIFEST.MF", b"pass.json")
_PACKAGE_PART = re.compile(r"\.(?:xml|rels|bin|vml|x?html|css|svg|png|jpe?g|gif|[ew]mf|class)\Z")
_MACRO_PART = re.compile(r"(?i)(?:\w+/vbaProject\.bin\Z|xl/macrosheets/.)")
_OLE_MACROS, _OLE_FILES = "_VBA_PROJECT".encode("utf-16-le"), "__ATTACH_VER".encode("utf-16-le")


class Contents(NamedTuple):
    names: tuple[str, ...] = ()  # without their folders
    encrypted: bool = False
    complete: bool = True  # it holds no name that was not seen
    macros: bool = False  # it is or holds an Office document with macros


def list_file(name: str, data: bytes, budget: Budget) -> Contents:
    walk = _Walk(budget)
    walk.open(name, data, 0)
    return Contents(tuple(walk.names), walk.encrypted, walk.complete, walk.macros)


class _Walk:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.names: list[str] = []
        self.encrypted, self.complete, self.macros = False, True, False

    def open(self, name: str, content: Stream | bytes, depth: int) -> None:
        try:
            for paths, inner, encrypted in self._entries(name, content):
                names = dict.fromkeys(filter(None, map(_last_name, paths)))
                self.names += names
                self.encrypted |= encrypted
                if inner is None:
                    self.complete &= not any(map(ARCHIVE_NAME.search, names))
                elif depth < MAX_DEPTH:
                    self.open(next(iter(names), ""), inner, depth + 1)
                else:
                    raise Unlisted
        except Exception:  # noqa: BLE001  each library has its own ways to fail on a damaged file
            self.complete = False

    def _entries(self, name: str, content: Stream | bytes) -> Iterator[Entry]:
        stream = Stream([content]) if isinstance(content, bytes) else content
        stream.unread(head := stream.read(512))
        form = (known := FORMAT.match(head)) and known.lastgroup
        claim = ARCHIVE_NAME.search(name)
        wanted = form in _WRAPPERS or (claim and claim["held"])
        data = content if isinstance(content, bytes) else b""
        if not data and (wanted or (not form and ANYWHERE.search(head))):
            data = b"".join(self._pieces(stream, 25))
            stream = Stream([data])
        found = None if form else ANYWHERE.search(data)
        # A zip file is read from its end, so its start may look like any other format.
        end = data[-66_000:] if name.lower().endswith(".zip") else data[-22:-18]
        if b"PK\5\6" in end or (found and found[0].startswith(b"P")):
            yield from self._zip(name, data)
        if found and (read := _READERS.get(found[0][:1])):
            self.budget.spend(30_000)
            yield from read(data[found.start() :], self.budget)
        elif form in _WRAPPERS:
            yield from _WRAPPERS[form](data, self.budget)
        elif form == "tar":
            yield from formats.tar_entries(stream, self.budget)
        elif form in ("gzip", "bzip2", "xz"):
            yield Entry(_unpacked_names(name, head), Stream(inflate(form, stream, self.budget)))
        elif form == "ole":  # no name in its directory straddles two pieces
            for piece in map(bytes.upper, self._pieces(stream, 4)):
                self.macros |= _OLE_MACROS in piece
                self.complete &= _OLE_FILES not in piece  # an Outlook message with attachments
        elif claim and claim["mail"]:
            yield from self._mail(data)
        elif form or (claim and not found and b"\0" in (data or head)):
            self.complete &= head.startswith(b"\0\5\x16\7")  # what macOS notes of a file so named

    def _pieces(self, stream: Stream, price: int) -> Iterator[bytes]:
        while piece := stream.read(PIECE):
            self.budget.spend(price * len(piece))
            yield piece

    def _zip(self, name: str, data: bytes) -> Iterator[Entry]:
        package = _PACKAGE_NAME.search(name) and any(mark in data for mark in _PACKAGE_MARKS)
        for entry in formats.zip_entries(data, self.budget):
            self.macros |= bool(_MACRO_PART.match(entry.paths[0]))
            hidden = package and all(map(_PACKAGE_PART.search, entry.paths))
            yield entry._replace(paths=[]) if hidden else entry

    def _mail(self, data: bytes) -> Iterator[Entry]:
        marks = len(data) - len(data.translate(None, b"\n:;="))
        self.budget.spend(40_000 + 5 * len(data) + 600 * marks + 25_000 * data.count(b"\n--"))
        message = Message(data)
        self.complete &= not message.exceeded
        for _, name, _, content in files_of(message, self.budget):
            self.budget.spend(15_000)
            yield Entry([name], content)


def _last_name(path: str) -> str:
    name = path.replace("\\", "/").rpartition("/")[2]
    return name if len(name) <= 255 else name.rstrip(". ")[-255:]


def _unpacked_names(name: str, head: bytes) -> list[str]:
    stem, _, extension = name.rpartition(".")
    names = [stem] if extension.lower() in ("gz", "bz2", "xz") else []
    if head[0] == 0x1F and head[3] & 8:  # gzip names its file (RFC 1952, 2.3)
        start = 12 + int.from_bytes(head[10:12], "little") if head[3] & 4 else 10
        names.insert(0, head[start : head.index(0, start)].decode("latin-1"))
    return names
