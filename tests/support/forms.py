"""Puts a message into other forms that show its reader the same, for tests and bench.accuracy."""

import base64
import html
import re
from collections.abc import Callable

from tests.support.padded_mail import GOOD, Mail, multipart, typed
from tests.support.reading import reading_of

NOTE = "Hi, here is the file that we talked about. Let me know what you think.\n\nThanks"
_PLAIN_NOTE, _HTML_NOTE = typed("text/plain", NOTE), typed("text/html", f"<p>{GOOD * 3}</p>")
_REPLY_FIELDS = "In-Reply-To: <1@mail.gmail.com>\nReferences: <1@mail.gmail.com>\n"


def _text(mail: Mail) -> str:
    """The text with its links, as a plain version has them."""
    return "\n".join((mail.text, *reading_of(mail.entity).views[0].markup.links))


def as_plain_text(mail: Mail) -> bytes:
    """Nothing is hidden, but the markup and images are gone, as in every form that is text."""
    return mail.whole(entity=typed("text/plain", _text(mail)))


def _encoded(kind: str, data: bytes, fields: str = "") -> bytes:
    head = f"{fields}Content-Type: {kind}\nContent-Transfer-Encoding: base64\n\n"
    return head.encode() + base64.encodebytes(data)


def file(kind: str, name: str, data: bytes) -> bytes:
    return _encoded(kind, data, f'Content-Disposition: attachment; filename="{name}"\n')


def _attached(kind: str, name: str, data: Callable[[Mail], bytes], decoys: int = 0):
    others = [file("text/plain", f"{n}.txt", f"{n} {GOOD}".encode()) for n in range(decoys)]
    return lambda mail: mail.whole(
        entity=multipart([_PLAIN_NOTE, *others, file(kind, name, data(mail)), *others])
    )


def _alternatives(mail: Mail, *parts: bytes) -> bytes:
    return mail.whole(entity=multipart(list(parts), kind="alternative"))


def _related(mail: Mail) -> bytes:
    parts = [_HTML_NOTE, b"Content-ID: <b@x>\n" + typed("text/html", mail.page)]
    return mail.whole(entity=multipart(parts, kind='related; start="<b@x>"'))


def _uncovered(sheet: str, attributes: str, good: str = GOOD * 3):
    before = f"<style>{sheet}</style><p class=zg>{good}</p><div {attributes}>"
    return lambda mail: mail.as_html(before, "</div>")


def _svg(mail: Mail) -> bytes:
    lines = "".join(f"<text>{html.escape(line)}</text>" for line in _text(mail).split("\n"))
    return f'<svg xmlns="http://www.w3.org/2000/svg">{lines}</svg>'.encode()


def _invitation(mail: Mail) -> bytes:
    from icalendar import Calendar, Event

    calendar, event = Calendar(), Event()
    event.add("description", _text(mail))
    calendar.add_component(event)
    return calendar.to_ical()


def _as_reply(mail: Mail, entity: bytes) -> bytes:
    theirs = re.sub(rb"(?im)^subject: *", b"Subject: Re: ", mail.theirs, count=1)
    return mail._replace(theirs=theirs + _REPLY_FIELDS.encode()).whole(entity=entity)


def _quoted(mail: Mail) -> bytes:
    quoted = "".join(f"> {line}\n" for line in _text(mail).split("\n"))
    return _as_reply(mail, typed("text/plain", f"On Monday, Sam wrote:\n{quoted}"))


def _utf16(label: str, codec: str):
    return lambda mail: mail.whole(entity=_encoded(f"text/html{label}", mail.page.encode(codec)))


def _page(mail: Mail) -> bytes:
    return mail.page.encode()


FORMS: dict[str, Callable[[Mail], bytes]] = {
    "Harmless HTML, then the spam as HTML": lambda m: _alternatives(
        m, _HTML_NOTE, typed("text/html", m.page)
    ),
    "Harmless HTML, then the spam as plain text": lambda m: _alternatives(
        m, _HTML_NOTE, typed("text/plain", _text(m))
    ),
    "The spam as HTML, then harmless HTML": lambda m: _alternatives(
        m, typed("text/html", m.page), _HTML_NOTE
    ),
    "The spam as plain text, then harmless HTML": lambda m: _alternatives(
        m, typed("text/plain", _text(m)), _HTML_NOTE
    ),
    "Named by start= in multipart/related": _related,
    "Hidden, and shown by @media": _uncovered(
        ".zs{display:none}@media(min-width:1px){.zs{display:block}.zg{display:none}}", "class=zs"
    ),
    "Hidden, and shown by !important": _uncovered(
        ".zs{display:block!important}", 'class=zs style="display:none"', NOTE
    ),
    "Attached as HTML": _attached("text/html", "a.html", _page),
    "Attached as text": _attached("text/plain", "a.txt", lambda m: _text(m).encode()),
    "Attached as SVG": _attached("image/svg+xml", "a.svg", _svg),
    "Attached as an invitation": _attached("text/calendar", "a.ics", _invitation),
    "Attached as an .eml of type octet-stream": _attached(
        "application/octet-stream", "a.eml", Mail.whole
    ),
    "Attached among 60 harmless texts": _attached("text/html", "a.html", _page, 30),
    "Quoted, under Re: and made-up reply headers": _quoted,
    "Behind good words, under made-up reply headers": lambda m: _as_reply(
        m, typed("text/html", f"<p>{GOOD * 20}</p>{m.page}")
    ),
    "UTF-16, big-endian, without a byte order mark": _utf16("; charset=utf-16", "utf-16-be"),
    "UTF-16 without a mark or a label": _utf16("", "utf-16-le"),
}
