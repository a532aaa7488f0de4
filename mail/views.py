"""The texts that a reader may get from a message, each with its links.

The first view is what most mail programs show: of alternative parts, the last that has HTML. The
others are the remaining alternatives, the text that styles hide, and what is attached.
"""

import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from .decoding import as_displayed, decode_text
from .html.page import MAX_TAGS, Markup, Page, read_page
from .invitations import invitation_text
from .mime import MAX_PARTS, Message, Part
from .wrappers import unwrap_text

MAX_TEXT_BYTES = 2 * 1024 * 1024  # of the parts of the main view, as encoded
MAX_VIEW_BYTES = 1024 * 1024  # of all the others
MAX_MESSAGE_FILES = 8
_FEWEST_TAGS = 200  # that a page is allowed, however large a few others are
_COMPARED = 64_000  # characters of the main text

MAIN, VERSION, HIDDEN = "the main text", "another version of the text", "the hidden text"
PAGE, _TEXT, _INVITATION = "an attached page", "an attached text", "an invitation"
_MESSAGE = "an attached message"
_BY_TYPE = {
    **dict.fromkeys(("text/html", "application/xhtml+xml", "image/svg+xml"), PAGE),
    **dict.fromkeys(("text/calendar", "text/x-vcalendar", "application/ics"), _INVITATION),
}
_BY_EXTENSION = {
    **dict.fromkeys(("htm", "html", "shtm", "shtml", "svg", "xht", "xhtml"), PAGE),
    **dict.fromkeys(("ical", "ics", "vcs"), _INVITATION),
    **dict.fromkeys(("eml", "mht", "mhtml"), _MESSAGE),
    **dict.fromkeys(("text", "txt"), _TEXT),
}
_HTML = re.compile(r"<(?:a|b|br|div|html|p)[\s/>]", re.I)
_SCRIPT = re.compile(r"<(?:\w++:)?script|\son[a-z]{4,20}\s?=|javascript:|=.?refresh\b", re.I)
NO_MARKUP = Markup([], [], [], [])


class View(NamedTuple):
    name: str  # what it is, in plain words that quote no mail
    text: str
    markup: Markup = NO_MARKUP
    # Of a version or the hidden text: its words that the main view lacks, and their share.
    added: list[str] | None = None
    novelty: float = 1.0
    scripted: bool = False  # an attached page that runs a script or redirects when it is opened


class Views(NamedTuple):
    found: tuple[View, ...]
    attachments: list[Part]
    exceeded: set[str]


def tidied(text: str) -> str:
    return as_displayed(unwrap_text(text.replace("\r\n", "\n") if "\r" in text else text)).strip()


def read_views(message: Message) -> Views:
    shown: list[Part] = []
    attachments: list[Part] = []
    _sort_parts(message.root, shown, attachments)
    # With nothing else to read, the reader opens the attachment.
    if attachments and all(part.size < 20 for part in shown):
        shown += filter(_is_text, attachments)
    texts, pages, exceeded = [], [], set()
    for part, room, tags in _shares(shown, MAX_TEXT_BYTES):
        text = decode_text(part.ends(room), part.charset)
        if part.media_type == "text/html":
            pages.append(page := read_page(text, tags))
            text = page.text
        if part.size > room:
            exceeded.add("text")
        texts.append(tidied(text))
    if any(page.padded for page in pages):
        exceeded.add("text")
    main = View(MAIN, "\n".join(filter(None, texts)), _joined(pages))
    others = [_view(HIDDEN, page.hidden) for page in pages if page.hidden]
    if len(message.parts) > 1 or not shown or _form(shown[0]) == _INVITATION or shown[0].filename:
        parts, complete = _other_parts(message, shown)
        others += _other_views(parts)
        exceeded.update(() if complete else ["views"])
    if any(view.name in (VERSION, HIDDEN) for view in others):
        words = set(main.text[:_COMPARED].split())
        others = [_compared(view, words) for view in others]
    return Views((main, *others), attachments, exceeded)


def _joined(pages: list[Page]) -> Markup:
    if len(pages) < 2:
        return pages[0].markup if pages else NO_MARKUP
    columns = zip(*(page.markup for page in pages), strict=True)
    return Markup._make([*dict.fromkeys(chain(*column))] for column in columns)


def _view(name: str, page: Page) -> View:
    return View(name, tidied(page.text), page.markup)


def _compared(view: View, words: set[str]) -> View:
    if view.name not in (VERSION, HIDDEN):
        return view
    own = set(view.text.split())
    added = sorted([word for word in own - words if "://" not in word])
    return view._replace(added=added, novelty=len(added) / (len(added) + len(own & words) or 1))


def _other_views(parts: list[Part]) -> Iterator[View]:
    for part, room, tags in _shares(parts, MAX_VIEW_BYTES):
        form = _form(part)
        name = form if form == _INVITATION or part.attached or part.filename else VERSION
        text = decode_text(part.ends(room), part.charset)
        if form == _INVITATION:
            text = invitation_text(text)
        if form == PAGE or (form == _INVITATION and _HTML.search(text)):
            page = read_page(text, tags)
            yield _view(name, page)._replace(scripted=name == PAGE and bool(_SCRIPT.search(text)))
            if page.hidden:
                yield _view(f"the hidden text of {name}", page.hidden)
        else:
            yield View(name, tidied(text))


def _shares(parts: list[Part], room: int) -> Iterator[tuple[Part, int, int]]:
    """Each part, with the bytes and the HTML tags that it may take, of `room` bytes for all."""
    waiting = sorted([part.size for part in parts], reverse=True)
    if (total := sum(waiting) or 1) > room:
        # The small parts are read whole, so that large ones cannot crowd them out.
        while waiting[-1] * len(waiting) <= room:
            room -= waiting.pop()
        room //= len(waiting)
    for part in parts:
        # Small pages get more than their share, but all together no more than three whole pages.
        share = min((part.size / total) ** 0.5, 2 * part.size / total)
        yield part, room, max(min(_FEWEST_TAGS, MAX_TAGS // len(parts)), int(MAX_TAGS * share))


def _is_text(part: Part) -> bool:
    return part.media_type.startswith("text/") or part.media_type == "message/delivery-status"


def _has_html(part: Part) -> bool:
    return part.media_type == "text/html" or any(map(_has_html, part.children))


def _sort_parts(part: Part, shown: list[Part], attachments: list[Part]) -> None:
    if not (children := part.children):
        (shown if _is_text(part) and not part.attached else attachments).append(part)
    elif part.media_type == "multipart/alternative":
        if readable := [c for c in children if c.media_type == "text/plain" or _has_html(c)]:
            chosen = next((c for c in reversed(readable) if _has_html(c)), readable[-1])
            children = [c for c in children if c is chosen or c not in readable]
    elif part.media_type == "multipart/related":
        root = next((c for c in children if c.content_id == part.root_id != ""), children[0])
        if _has_html(root):
            # The other parts serve the root, and are not shown on their own (RFC 2387, 3.2).
            attachments += [c for c in children if c is not root and not c.children]
            children = [root]
    for child in children:
        _sort_parts(child, shown, attachments)


def _form(part: Part) -> str:
    """How a part is opened, or nothing if it holds no text. A saved file goes by its name."""
    if part.children:
        return ""
    _, dot, extension = part.filename.rpartition(".")
    named = _BY_EXTENSION.get(extension.strip().lower(), "") if dot else ""
    typed = _BY_TYPE.get(part.media_type) or (_TEXT if part.media_type.startswith("text/") else "")
    return typed if typed and named in ("", _TEXT) else named


def _other_parts(message: Message, shown: list[Part]) -> tuple[list[Part], bool]:
    """Those that the main view passed over or did not open as meant, and whether these are all."""
    done = [
        p for p in shown if _form(p) == _TEXT or (p.media_type == "text/html" and not p.filename)
    ]
    parts = [part for part in message.parts if part not in done and _form(part)]
    room = MAX_TEXT_BYTES
    for _ in range(MAX_MESSAGE_FILES):
        if not (file := next((part for part in parts if _form(part) == _MESSAGE), None)):
            break
        parts.remove(file)
        inner = Message(file.ends(room // 2))
        room -= min(room // 2, file.size)
        for part in filter(_form, inner.parts):
            part.attached = True
            parts.append(part)
    opened = [part for part in parts if _form(part) != _MESSAGE]
    del opened[MAX_PARTS // 2 : max(MAX_PARTS // 2, len(opened) - MAX_PARTS // 2)]
    return opened, len(opened) == len(parts)
