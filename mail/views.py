"""What else a reader may get from a message, besides the main view that `content` reads.

Mail programs differ in which alternative they show and which style rules they follow, and a
reader opens attachments. The work is bounded, and the message is left as it was.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from .allowance import EVENT_LINE, Allowance
from .content import MAX_TEXT_BYTES, Content, read_content, shares, tidied
from .decoding import decode_text
from .html import Markup, Page
from .mime import MAX_PARTS, Message, Part

MAX_VIEW_BYTES = 1024 * 1024  # of all the other views, as encoded
MAX_INVITATION_LINES = 1000  # of all invitations, which are slow to parse
MAX_MESSAGE_FILES = 8
_LONGEST_PROPERTY = 64_000  # characters

VERSION = "another version of the text"
_UNCOVERED = "text that only some mail programs show"
_TEXT, _PAGE, _INVITATION = "an attached text", "an attached page", "an invitation"
_MESSAGE = "an attached message"
_BY_TYPE = {
    **dict.fromkeys(("text/html", "application/xhtml+xml", "image/svg+xml"), _PAGE),
    **dict.fromkeys(("text/calendar", "text/x-vcalendar", "application/ics"), _INVITATION),
}
_BY_EXTENSION = {
    **dict.fromkeys(("htm", "html", "shtm", "shtml", "svg", "xht", "xhtml"), _PAGE),
    **dict.fromkeys(("ical", "ics", "vcs"), _INVITATION),
    **dict.fromkeys(("eml", "mht", "mhtml"), _MESSAGE),
    **dict.fromkeys(("text", "txt"), _TEXT),
}
_SHOWN_OF_AN_EVENT = re.compile(
    r"^(?:summary|description|location|comment|url|attach|x-alt-desc)[;:].*", re.I | re.M
)
_FOLD = re.compile(r"\r?\n[ \t]")
_MARKUP = re.compile(r"<(?:a|b|br|div|html|p)[\s/>]", re.I)


class Views(NamedTuple):
    found: list[Content]
    complete: bool  # nothing was left out


def _form(part: Part) -> str:
    """How a part is opened, or nothing if it holds no text. A saved file goes by its name."""
    if part.children:
        return ""
    _, dot, extension = part.filename.rpartition(".")
    named = _BY_EXTENSION.get(extension.strip().lower(), "") if dot else ""
    typed = _BY_TYPE.get(part.kind) or (_TEXT if part.kind.startswith("text/") else "")
    return typed if typed and named in ("", _TEXT) else named


def _unread_parts(message: Message, content: Content) -> tuple[list[Part], bool]:
    """Those that the main view passed over or took for bare text, and whether these are all."""
    as_meant = {part for part in content.shown if part.kind == "text/html" or _form(part) == _TEXT}
    parts = [part for part in message.parts if part not in as_meant and _form(part)]
    room = MAX_TEXT_BYTES
    for _ in range(MAX_MESSAGE_FILES):
        if not (file := next((part for part in parts if _form(part) == _MESSAGE), None)):
            break
        parts.remove(file)
        inner = Message(file.ends(room // 2))
        room -= min(room // 2, file.end - file.start)
        for part in filter(_form, inner.parts):
            part.attached = True
            parts.append(part)
    opened = [part for part in parts if _form(part) != _MESSAGE]
    if len(opened) > MAX_PARTS:
        del opened[MAX_PARTS // 2 : -MAX_PARTS // 2]
    return opened, len(opened) == len(parts)


def _invitation(source: str, lines: int, allowance: Allowance) -> str:
    """What a calendar shows of it. A line that is bad, or past a limit, is read as it stands."""
    from icalendar.parser import Contentline

    texts = _SHOWN_OF_AN_EVENT.findall(_FOLD.sub("", source))
    for number, line in enumerate(texts):
        # A parameter costs about as much as a line, and each of its values a tenth.
        cost = 1 + line.count(";") + line.count(",") // 10
        if cost <= min(lines, allowance.left // EVENT_LINE) and len(line) <= _LONGEST_PROPERTY:
            lines -= cost
            allowance.left -= EVENT_LINE * cost
            with suppress(ValueError):
                parsed = Contentline(line.strip())  # type: ignore[no-untyped-call]
                texts[number] = parsed.parts()[2]
    return "\n".join(texts)


def _uncovered(page: Page, allowance: Allowance) -> Iterator[Content]:
    if page.uncover and (other := page.uncover()):
        yield Content("", tidied(other.text, allowance), [other], view=_UNCOVERED)


def other_views(message: Message, content: Content) -> Views:
    """Of a message whose main view is `content`. They have no subject of their own."""
    return message.once("views", lambda: _read_others(message, content))


def _read_others(message: Message, content: Content) -> Views:
    allowance = message.allowance
    found = [view for page in content.pages for view in _uncovered(page, allowance)]
    parts, complete = _unread_parts(message, content)
    for part, room, tags in shares(parts, MAX_VIEW_BYTES):
        form = name = _form(part)
        if form != _INVITATION and not (part.attached or part.filename):
            name = VERSION
        text = decode_text(part.ends(room), part.charset)
        if form == _INVITATION:
            text = _invitation(text, MAX_INVITATION_LINES // len(parts), allowance)
            form = _PAGE if _MARKUP.search(text) else _TEXT
        if form == _PAGE:
            page = Markup(text, tags, allowance).read()
            found.append(Content("", tidied(page.text, allowance), [page], view=name))
            found += _uncovered(page, allowance)
        else:
            found.append(Content("", tidied(text, allowance), view=name))
    return Views(found, complete and allowance.left > 0)


def every_view(message: Message) -> list[Content]:
    """The main view and then the others, each read whole."""
    content = read_content(message)
    return [content, *other_views(message, content).found]
