"""What a reader sees of an HTML part: its visible text, links and images.

Text that styles hide is kept apart, so that it can earn the sender nothing. A page is read once,
to its end, and its opening is cut from that reading.
"""

import contextlib
import sys
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from operator import attrgetter
from typing import Self

from turbohtml.saxparse import SaxHandler, sax_parse

from .allowance import ELEMENT, NEW_ELEMENT, READING, TRIES_A_UNIT, Allowance
from .elements import BREAK, IMAGE, LINK, UNSHOWN, Attributes, Element, Look, describe, inherit
from .nesting import ELEMENTS_A_TAG, shallow_pieces
from .overrides import Overrides, read_overrides
from .styles import PLAIN, Rules, read_rules

MAX_TAGS = 5000  # of one page
MATCHES_A_TAG = 20  # tries of nested selectors
WHOLE = sys.maxsize  # characters of visible text
_MAX_ANCESTORS = 12  # that a nested selector is tried against
_MAX_COVERS = 50  # that are tried one by one; with more, the page is simply read again
_SPARE_ROOM = 500  # on top, since the tags of a small page are mostly unlike each other
_NEW_LINE = "\0"  # which the parser lets into no text
_BLANK_PAGE = Look()
_HOLDS = attrgetter("holds")


@dataclass(slots=True)
class Page:
    text: str
    hidden: int  # letters that no reader sees
    tags: list[str]  # visible elements and their attributes, each once
    links: list[tuple[str, str]]  # target and visible text
    images: list[str]
    complete: bool  # no limit was passed
    goes_on: bool  # it has more text than was asked for
    # Reads the page as it looks where a style rule shows some of the hidden text, if any does.
    uncover: Callable[[], "Page | None"] | None = None


class _Stop(Exception):
    """Ends the parse from inside a handler."""


class _Reader(SaxHandler):
    """Notes each find with its place, which is the number of runs of visible text before it."""

    def __init__(self, rules: Rules, overrides: Overrides | None, room: int, matches: int) -> None:
        self.rules, self.overrides = rules, overrides
        self.known: dict[tuple[str, Attributes], Element] = {}  # pages repeat their tags
        self.runs: list[str] = []
        self.tags: dict[str, int] = {}
        self.links: list[tuple[int, str, str]] = []
        self.images: list[tuple[int, str]] = []
        self.hidden: list[tuple[int, int]] = [(-1, 0)]  # with the letters so far
        # Elements that hide words or a link, outermost first, and the look around them.
        self.covers: dict[tuple[object, ...], tuple[Look, list[Element]]] = {}
        self.sound = WHOLE if rules.complete else 0  # the place at which a limit was passed
        self.open: list[Element] = []
        self.looks: list[Look] = []  # around each open element
        self.look = _BLANK_PAGE
        self.link: tuple[str, int, int] | None = None
        self.unshown = 0
        self.room, self.matches = room, matches

    def read(self, pieces: list[str]) -> Self:
        with contextlib.suppress(_Stop):
            for number, piece in enumerate(pieces):
                if number:
                    self._pass_limit()
                sax_parse(piece, self)
        return self

    def start_element(self, tag: str, attrs: Attributes) -> None:
        self.room -= ELEMENT
        if self.room < 0:
            raise _Stop
        if (element := self.known.get((tag, attrs))) is None:
            element = self.known[tag, attrs] = describe(tag, attrs, self.rules, self.overrides)
            self.room -= NEW_ELEMENT
        style, role, look = element.style, element.role, self.look
        if (
            element.nested
            and self.matches >= 0
            and (around := (*filter(None, map(_HOLDS, self.open[-_MAX_ANCESTORS:])),))
        ):
            style = element.nested(around)
            self.matches -= len(element.nested.args[1]) * sum(map(len, around))
            if self.matches < 0:
                self._pass_limit()
        self.open.append(element)
        self.looks.append(look)
        if style is not PLAIN:
            self.look = look = inherit(look, style)
        if role is UNSHOWN:
            self.unshown += 1
        if look.removed:
            if role is LINK:
                self._note_cover()
            return
        if element.line not in self.tags:
            self.tags[element.line] = len(self.runs)
        if role is BREAK:
            self.runs.append(_NEW_LINE)
        elif role is LINK:
            if element.target is not None:
                self.link = element.target, len(self.runs), len(self.hidden)
        elif role is IMAGE:
            self.images.append((len(self.runs), element.target or ""))

    def end_element(self, tag: str) -> None:
        role = self.open.pop().role
        if role is BREAK:
            if not self.look.removed:
                self.runs.append(_NEW_LINE)
        elif role is LINK and self.link:
            target, start, hidden = self.link
            label = " ".join("".join(self.runs[start:]).replace(_NEW_LINE, " ").split())
            if label or hidden == len(self.hidden):
                self.links.append((len(self.runs), target, label))
            self.link = None
        elif role is UNSHOWN:
            self.unshown -= 1
        self.look = self.looks.pop()

    def characters(self, data: str) -> None:
        if self.unshown:
            return
        if self.look.seen:
            self.runs.append(data)
        elif not data.isspace() and (letters := sum(map(str.isalpha, data[:2000]))):
            self.hidden.append((len(self.runs), self.hidden[-1][1] + letters))
            self._note_cover()

    def _pass_limit(self) -> None:
        self.sound = min(self.sound, len(self.runs))

    def _note_cover(self) -> None:
        if len(self.covers) > _MAX_COVERS:
            return
        depth = len(self.looks) - 1
        while not self.looks[depth].seen:
            depth -= 1
        around, hiding = self.looks[depth], self.open[depth : depth + _MAX_ANCESTORS]
        self.covers[around, *map(id, hiding)] = around, hiding  # their attributes can be huge

    def end_of_opening(self, enough: int) -> int:
        """The place after the run in which that much text has been seen, or else WHOLE."""
        for place, run in enumerate(self.runs if enough < WHOLE else (), 1):
            if run is not _NEW_LINE and not run.isspace():
                # The marks at either end keep the white space there, as one space.
                seen = " ".join(f"|{run}|".split())
                # Filler such as zero-width spaces must not use up what we read.
                enough -= len(seen) - 2 if seen.isascii() else sum(map(str.isalnum, seen))
                if enough < 0:
                    return place
        return WHOLE

    def page(self, end: int) -> Page:
        """What stands before this place."""
        lines = " ".join("".join(self.runs[:end]).split()).split(_NEW_LINE)
        return Page(
            "\n".join(filter(None, map(str.strip, lines))),
            self.hidden[bisect_left(self.hidden, (end,)) - 1][1],
            [*islice(self.tags, bisect_left([*self.tags.values()], end))],
            [(target, label) for place, target, label in self.links if place < end],
            [source for place, source in self.images if place < end],
            end <= self.sound,
            end < WHOLE,
        )


class Markup:
    """The source of a page, and what has been read of it."""

    def __init__(self, source: str, tags: int, allowance: Allowance) -> None:
        self._source, self._tags, self._allowance = source, tags, allowance
        self._rules = read_rules(source, allowance)
        self._fewest = max(4, tags // 250)
        self._count = source.count("<")
        self._crowded = self._count > tags
        self._readers: dict[tuple[bool, int, int], _Reader] = {}

    def read(self, enough: int = WHOLE) -> Page:
        """The page, as far as its first `enough` characters of visible text.

        If those lie beyond what is allowed for its tags, the page is read without its middle.
        """
        reader, page = self._read(enough, None)
        if (reader.covers or self._crowded) and len(self._rules.source) > 1:
            page.uncover = self._uncover
        return page

    def _uncover(self) -> Page | None:
        if self._allowance.left <= 0:
            return None
        if self._crowded:
            self._read(WHOLE, None)  # for what is hidden at its end
        overrides = read_overrides(self._rules)
        lifted = any(self._lifts(overrides, each) for each in self._readers.values())
        return self._read(WHOLE, overrides)[1] if lifted else None

    def _lifts(self, overrides: Overrides, reader: _Reader) -> bool:
        if len(reader.covers) > _MAX_COVERS:
            return True
        elements = {id(each): each for _, hiding in reader.covers.values() for each in hiding}
        styles = {
            number: describe(each.tag, each.attributes, self._rules, overrides).style
            for number, each in elements.items()
        }
        return any(
            len(hiding) == _MAX_ANCESTORS
            or reduce(inherit, [styles[id(each)] for each in hiding], around).seen
            for around, hiding in reader.covers.values()
        )

    def _read(self, enough: int, overrides: Overrides | None) -> tuple[_Reader, Page]:
        tags = self._tags
        # Where tags take too much work, far fewer are read, so that the end is reached.
        shares = [(tags // 2, tags // 2), (tags // 50, tags // 10), (self._fewest, self._fewest)]
        if not self._crowded or enough < len(self._source):  # or else its start cannot be enough
            reader = self._reader(tags, 0, overrides)
            end = reader.end_of_opening(enough)
            if end < WHOLE or not (self._crowded or reader.room < 0):
                return reader, reader.page(end)
            if reader.room < 0:
                del shares[0]
        for share in shares:
            reader = self._reader(*share, overrides)
            if (end := reader.end_of_opening(enough)) < WHOLE or reader.room >= 0:
                break
        page = reader.page(end)
        page.complete = False
        return reader, page

    def _reader(self, first: int, last: int, overrides: Overrides | None) -> _Reader:
        """That has read the first and the last so many tags, or has run out of room."""
        if reader := self._readers.get(key := (overrides is None, first, last)):
            return reader
        tags, allowance, count = self._tags, self._allowance, min(self._count, first + last)
        allowance.left -= READING + count // 2
        room = ELEMENT * ELEMENTS_A_TAG * tags + _SPARE_ROOM
        if (first, last) != (self._fewest, self._fewest):  # those are always read
            room = min(room, allowance.left)
        tries = min(MATCHES_A_TAG * tags, TRIES_A_UNIT * max(allowance.left, 0) // 2)
        reader = self._readers[key] = _Reader(self._rules, overrides, room, tries)
        if room >= 0:
            source = self._source
            if self._crowded or last:
                head = "<".join(source.split("<", first + 1)[: first + 1])
                source = head + source[max(len(head), len(source.rsplit("<", last)[0])) :]
            reader.read(shallow_pieces(source, count, tags))
            allowance.left -= room - reader.room + (tries - reader.matches) // TRIES_A_UNIT
        return reader
