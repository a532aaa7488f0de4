"""What a mail reader shows of a message: one text, with its links and attachments.

This is the main view: of alternative parts, the last that has HTML. `views` reads the others.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from .allowance import Allowance
from .decoding import decode_text
from .html import MAX_TAGS, WHOLE, Markup, Page
from .mime import Message, Part
from .wrappers import unwrap_text

MAX_TEXT_BYTES = 2 * 1024 * 1024  # of text and HTML parts in one message, as encoded
_FEWEST_TAGS = 200  # that a page is allowed, however large a few others are


@dataclass(slots=True)
class Content:
    subject: str
    text: str = ""
    pages: list[Page] = field(default_factory=list)
    shown: list[Part] = field(default_factory=list)  # the parts that the text is from
    unshown: list[Part] = field(default_factory=list)  # plain alternatives to the HTML
    attachments: list[Part] = field(default_factory=list)
    links: list[str] = field(default_factory=list)  # besides those in the text and the pages
    view: str = ""  # what it is, unless it is the main view: "an attached PDF". It quotes no mail.


def read_content(message: Message, enough: int = WHOLE) -> Content:
    """Read the message, noting in `message.exceeded` if there is more text than we take.

    Each page ends after `enough` characters of visible text.
    """
    content = message.once(("content", enough), lambda: _read(message, enough))
    if not any(page.goes_on for page in content.pages):
        message.once(("content", WHOLE), lambda: content)
    return content


def _read(message: Message, enough: int) -> Content:
    content = Content(message.header("subject"))
    shown = content.shown
    _sort_parts(message.root, shown, content)
    # With nothing else to read, the reader opens the attachment.
    if all(part.end - part.start < 20 for part in shown):
        shown += [part for part in content.attachments if _is_text(part)]
    texts = []
    for part, room, tags in shares(shown, MAX_TEXT_BYTES):
        if part.end - part.start > room:
            message.exceeded.add("text")
        if part.kind != "text/html":
            text = decode_text(part.ends(room), part.charset)
        else:
            markup = message.once(part, partial(_markup, part, room, tags, message.allowance))
            content.pages.append(page := markup.read(enough))
            # Reading it all, for a rule or a DNS list, must not change the features.
            if not page.complete and enough < WHOLE:
                message.exceeded.add("text")
            text = page.text
        texts.append(tidied(text, message.allowance))
    content.text = "\n".join(filter(None, texts))
    return content


def _markup(part: Part, room: int, tags: int, allowance: Allowance) -> Markup:
    return Markup(decode_text(part.ends(room), part.charset), tags, allowance)


def tidied(text: str, allowance: Allowance) -> str:
    text = unwrap_text(text, allowance)
    return (text.replace("\r\n", "\n") if "\r" in text else text).strip()


def shares(parts: list[Part], room: int) -> Iterator[tuple[Part, int, int]]:
    """Each part, with the bytes and the HTML tags that it may take, of `room` bytes for all."""
    sizes = [part.end - part.start for part in parts]
    total = sum(sizes) or 1
    if total > room:
        room = _fair_share(sizes, room)
    for part, size in zip(parts, sizes, strict=True):
        # Small pages get more than their share, but all together no more than three whole pages.
        share = min((size / total) ** 0.5, 2 * size / total)
        yield part, room, max(min(_FEWEST_TAGS, MAX_TAGS // len(parts)), int(MAX_TAGS * share))


def _fair_share(sizes: list[int], room: int) -> int:
    """The most that one part may take, so that large parts cannot crowd a small one out."""
    waiting = sorted(sizes, reverse=True)
    while waiting[-1] * len(waiting) <= room:
        room -= waiting.pop()
    return room // len(waiting)


def _is_text(part: Part) -> bool:
    return part.kind.startswith("text/") or part.kind == "message/delivery-status"


def _has_html(part: Part) -> bool:
    return part.kind == "text/html" or any(map(_has_html, part.children))


def _sort_parts(part: Part, shown: list[Part], content: Content) -> None:
    children = part.children
    if part.kind == "multipart/alternative" and children:
        readable = [child for child in children if child.kind == "text/plain" or _has_html(child)]
        if readable:
            chosen = next((c for c in reversed(readable) if _has_html(c)), readable[-1])
            content.unshown += [c for c in readable if c is not chosen and not c.children]
            children = [c for c in children if c is chosen or c not in readable]
    elif part.kind == "multipart/related" and children:
        root = next((c for c in children if c.content_id == part.root_id != ""), children[0])
        if _has_html(root):
            # The other parts serve the root, and are not shown on their own (RFC 2387, 3.2).
            content.attachments += [c for c in children if c is not root and not c.children]
            children = [root]
    for child in children:
        _sort_parts(child, shown, content)
    if not part.children:
        inline = _is_text(part) and not part.attached
        (shown if inline else content.attachments).append(part)
