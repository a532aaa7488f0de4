"""What a reader sees of an HTML part: its visible text, links and images.

Text that styles hide is kept apart, so that it can earn the sender nothing.
"""

import contextlib
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from turbohtml.saxparse import SaxHandler, sax_parse

from .styles import (
    PICTURE,
    PLAIN,
    Colour,
    Rules,
    Style,
    is_legible,
    parse_colour,
    parse_style,
    read_rules,
)

MAX_ELEMENTS = 100_000
_MAX_ANCESTORS = 12  # that a nested selector is tried against
_MAX_CLASSES = 8

_NEVER_SHOWN = frozenset(
    ("script", "style", "title", "template", "iframe", "noembed", "noframes", "datalist")
)
_BREAKS = frozenset(
    "address article aside blockquote br center dd div dl dt footer form h1 h2 h3 h4 h5 h6 header "  # noqa: SIM905
    "hr li ol option p pre section table td th tr ul".split()
)
_FILLED = frozenset(("body", "table", "tr", "td", "th"))

# Removed, invisible, tiny, colour, background; and whether text is seen as a result.
_Look = tuple[bool, bool, bool, Colour, Colour, bool]
_PAGE: _Look = (False, False, False, (0, 0, 0), (255, 255, 255), True)
_LINK_BLUE = Style(colour=(0, 0, 238))


@dataclass(slots=True)
class Page:
    text: str = ""
    hidden: int = 0  # characters of text that no reader sees
    tags: list[str] = field(default_factory=list)  # visible elements and their attributes
    links: list[tuple[str, str]] = field(default_factory=list)  # target and visible text
    images: list[str] = field(default_factory=list)
    complete: bool = True


class _Stop(Exception):
    """Ends the parse from inside a handler."""


class _Reader(SaxHandler):
    def __init__(self, enough: int, rules: Rules) -> None:
        self.wanted = enough
        self.page = Page()
        self.text: list[str] = []
        self.rules = rules
        self.ruled = bool(rules.direct or rules.nested)
        self.selectors: list[tuple[str, ...]] = []  # of each open element, if there are rules
        self.look = _PAGE
        self.outer: list[_Look] = []
        self.link: tuple[str, int, int] | None = None
        self.unshown = ""
        self.elements = 0

    def start_element(self, tag: str, attrs: tuple[tuple[str, Any], ...]) -> None:
        self.elements += 1
        if self.elements > MAX_ELEMENTS:
            self.page.complete = False
            raise _Stop
        self.outer.append(self.look)
        if tag in _NEVER_SHOWN:
            self.unshown = self.unshown or tag
        values = dict(attrs)
        if values or self.ruled:
            style = self._style(tag, values)
            if style is not PLAIN:
                self.look = _inherit(self.look, style)
        if self.look[0]:
            return
        if tag in _BREAKS:
            self.text.append("\n")
        elif tag == "a" or tag == "area":
            if target := values.get("href"):
                self.link = target.strip(), len(self.text), self.page.hidden
        elif tag == "img":
            self.page.images.append((values.get("src") or "").strip())
        self.page.tags.append(" ".join((tag, *values)))

    def _style(self, tag: str, values: dict[str, Any]) -> Style:
        """The element's own style, from the weakest source to the strongest."""
        style = PLAIN
        if tag == "a":
            style = _LINK_BLUE if "href" in values else PLAIN
        elif tag == "font":
            # Every size from 1 up can be read, whatever is inherited. 0 is only meant to hide.
            size = (values.get("size") or "").strip()
            ink = parse_colour((values.get("color") or "")[:60])
            style = Style(tiny=size == "0" if size else None, colour=ink)
        elif tag in _FILLED and ("bgcolor" in values or "background" in values or tag == "body"):
            fill = parse_colour((values.get("bgcolor") or "")[:60])
            ink = parse_colour((values.get("text") or "")[:60])
            style = Style(colour=ink, background=PICTURE if values.get("background") else fill)
        if "hidden" in values:
            style = style._replace(removed=True)
        if self.ruled:
            direct, nested = self.rules
            keys = _selectors(tag, (values.get("class") or "")[:200], (values.get("id") or "")[:99])
            for key in keys:
                if key in direct:
                    style = style.then(direct[key])
                if within := nested.get(key):
                    for around in self.selectors[-_MAX_ANCESTORS:]:
                        for outer in around:
                            if outer in within:
                                style = style.then(within[outer])
            self.selectors.append(keys)
        if declared := values.get("style"):
            inline = parse_style(declared)
            return inline if style is PLAIN else style.then(inline)
        return style

    def end_element(self, tag: str) -> None:
        if tag in _BREAKS:
            if not self.look[0]:
                self.text.append("\n")
        elif tag == self.unshown:
            self.unshown = ""
        elif self.link and (tag == "a" or tag == "area"):
            target, start, hidden = self.link
            label = "".join(self.text[start:]).strip()
            if label or hidden == self.page.hidden:
                self.page.links.append((target, label))
            self.link = None
        self.look = self.outer.pop()
        if self.ruled:
            self.selectors.pop()

    def characters(self, data: str) -> None:
        if self.unshown:
            return
        if data.isspace():
            if self.look[5]:
                self.text.append(" ")
        elif self.look[5]:
            words = data.split()
            before = " " if data[:1].isspace() else ""
            after = " " if words and data[-1].isspace() else ""
            self.text.append(seen := before + " ".join(words) + after)
            # Filler such as zero-width spaces must not use up what we read.
            self.wanted -= len(seen) if seen.isascii() and words else sum(map(str.isalnum, seen))
            if self.wanted < 0:
                raise _Stop
        else:
            self.page.hidden += sum(map(str.isalpha, data[:2000]))


@lru_cache(1024)
def _selectors(tag: str, classes: str, name: str) -> tuple[str, ...]:
    """The simple selectors that match an element, from the weakest to the strongest."""
    marks = [f".{c}" for c in classes.lower().split()[:_MAX_CLASSES]]
    marks += [f"#{name.lower()}"] if name else []
    return (tag, *(key for mark in marks for key in (mark, tag + mark)))


@lru_cache(4096)
def _inherit(outer: _Look, style: Style) -> _Look:
    removed = outer[0] or bool(style.removed)
    invisible = outer[1] if style.invisible is None else style.invisible
    tiny = outer[2] if style.tiny is None else style.tiny
    colour, background = style.colour or outer[3], style.background or outer[4]
    seen = not (removed or invisible or tiny) and is_legible(colour, background)
    return removed, invisible, tiny, colour, background, seen


def read_html(source: str, enough: int) -> Page:
    """The page, as far as its first `enough` characters of visible text."""
    reader = _Reader(enough, read_rules(source))
    with contextlib.suppress(_Stop):
        sax_parse(source, reader)
    lines = "".join(reader.text).split("\n")
    reader.page.text = "\n".join(" ".join(words) for line in lines if (words := line.split()))
    return reader.page
