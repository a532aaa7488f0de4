"""Pads a message up to or past each scan limit, for the tests and for bench.speed.scan_limits.

Each builder takes a message and a multiple of its limit. The padding goes first and the
message's own content after it, where a filter that only reads from the top would miss it.
"""

import base64
import html
import io
import re
import zipfile
from collections.abc import Callable
from typing import NamedTuple

from mailsift.features.extract import MAX_TEXT
from mailsift.mail import mime
from mailsift.mail.html.hiding import MAX_SELECTORS
from mailsift.mail.html.page import MAX_TAGS
from mailsift.mail.links import MAX_LINKS
from mailsift.mail.route import MAX_HOPS, trace
from mailsift.mail.values import Envelope
from mailsift.mail.views import MAX_TEXT_BYTES, read_views

GOOD = "Thanks for the patch. I think the problem is in the config file, as I wrote on the list. "
OFFER = "Cheap pills for you"
SAMPLE = (
    b"Received: from a.example (a.example [203.0.113.9]) by mx.example; 1 Jan 2020 00:00 +0000\n"
    b"From: seller@a.example\nTo: you@b.example\nSubject: Buy now\n\n%s\n" % OFFER.encode()
)
_FIELD = re.compile(rb"(?m)^[!-9;-~]+ *:.*\n(?:[ \t].*\n)*")
_MULTIPART = b"Content-Type: multipart/%s; boundary=pad%dx\n\n"


class Mail(NamedTuple):
    """A message in the pieces that padding goes between."""

    ours: bytes  # the fields of our own servers, above anything that a sender can write
    theirs: bytes
    entity: bytes  # the Content fields and the body
    page: str  # what the reader sees, as HTML
    text: str

    @classmethod
    def of(cls, raw: bytes) -> "Mail":
        message = mime.Message(raw := raw.replace(b"\r\n", b"\n"))
        fields = _FIELD.findall(raw, 0, message.root.start)
        own = trace(message, Envelope()).own_fields
        content = [field for field in fields[own:] if field.lower().startswith(b"content-")]
        text = read_views(message).found[0].text
        pages = [
            part.text(MAX_TEXT_BYTES) for part in message.parts if part.media_type == "text/html"
        ]
        return cls(
            b"".join(fields[:own]),
            b"".join(field for field in fields[own:] if field not in content),
            b"".join(content) + b"\n" + raw[message.root.start :],
            pages[0] if pages else html.escape(text, False).replace("\n", "<br>\n"),
            text,
        )

    def whole(self, fields: str = "", entity: bytes = b"") -> bytes:
        return self.ours + fields.encode() + self.theirs + (entity or self.entity)

    def as_html(self, padding: str, after: str = "") -> bytes:
        return self.whole(entity=typed("text/html", padding + self.page + after))

    def after(self, parts: list[bytes], behind: bool = False) -> bytes:
        return self.whole(entity=multipart([*parts, self.entity, *(parts if behind else ())]))

    def within(self, name: bytes, padding: str) -> bytes:
        """With the padding at the start of a field's value."""
        start = re.compile(rb"(?im)^%s: *" % name)
        theirs = start.sub(lambda found: found[0] + padding.encode(), self.theirs, 1)
        return self._replace(theirs=theirs).whole()


def typed(kind: str, text: str, encoding: str = "8bit") -> bytes:
    head = f"Content-Type: {kind}; charset=utf-8\nContent-Transfer-Encoding: {encoding}\n\n"
    return (head + text).encode()


def multipart(parts: list[bytes], level: int = 0, kind: str = "mixed") -> bytes:
    line = b"\n--pad%dx" % level
    return (
        _MULTIPART % (kind.encode(), level)
        + b"".join(line + b"\n" + part for part in parts)
        + line
        + b"--\n"
    )


def _fill(unit: str, size: float) -> str:
    return unit * int(size / len(unit.encode()))


def _numbered(form: str, count: float) -> str:
    return "".join(form.replace("#", str(number)) for number in range(int(count)))


def _nested(mail: Mail, times: float) -> bytes:
    entity = mail.entity
    for level in range(int(times * mime.MAX_DEPTH)):
        entity = multipart([entity], level)
    return mail.whole(entity=entity)


def _nested_messages(mail: Mail, times: float) -> bytes:
    wrappers = b"Content-Type: message/rfc822\n\n" * int(times * mime.MAX_DEPTH)
    return mail.whole(entity=wrappers + mail.entity)


def _long_type(mail: Mail, times: float) -> bytes:
    padding = _fill("\n a=b;", times * mime.MAX_FIELD_LENGTH).encode()
    return mail.whole(entity=multipart([mail.entity]).replace(b";", b";" + padding, 1))


def _false_delimiters(mail: Mail, times: float) -> bytes:
    lines = b"\n--pad0x-" * int(times * mime.MAX_DELIMITERS)
    return mail.whole(entity=multipart([mail.entity]).replace(b"\n\n", b"\n" + lines, 1))


def _attached(mail: Mail, times: float) -> bytes:
    size = 0.73 * times * mime.MAX_ENCODED_MESSAGE
    inner = multipart([typed("text/plain", _fill(" ", size)), mail.entity], 1)
    return mail.whole(entity=typed("message/rfc822", base64.encodebytes(inner).decode(), "base64"))


def _in_pieces(kind: str, size: int) -> Callable[[Mail, float], bytes]:
    """Parts in the base64 that is slowest to decode: one byte, a space, to a padded piece."""
    part = typed(kind, _fill("IA=", size), "base64")
    return lambda mail, times: mail.after([part] * int(2 * times))


def _archive(mail: Mail, times: float) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(int(10 * times * MAX_TEXT_BYTES)))
    encoded = base64.encodebytes(packed.getvalue()).decode()
    return mail.after([typed("application/zip; name=a.zip", encoded, "base64")])


def _reopened(count: float) -> str:
    """Formatting left open, which the parser copies into each paragraph that follows."""
    return "<p>" + _numbered("<b id=#>", 30) + "<p> " * int(count)


def _deep_lists(times: float) -> str:
    nest = "<div>" * min(520, int(times * MAX_TAGS))
    return _reopened(0) + "</p>" + nest + "<li> " * int(times * MAX_TAGS - 550)


def _read_again(mail: Mail, times: float) -> bytes:
    """The false link brings it near enough to the threshold for a second look."""
    link = "<a href=http://bank.example@paypa1.com/>www.paypal.com</a>"
    return mail.as_html(f"{link}<p>{_fill(GOOD, 2 * MAX_TEXT)}</p>{_deep_lists(times)}")


def _cascading(mail: Mail, times: float) -> bytes:
    names = "abcdefgh"
    sheet = ",".join(f"i.{outer}.{inner}" for outer in names for inner in names)
    tag, depth = f'<i class="{" ".join(names)}">', min(12, int(times * 400))
    padding = tag * depth + f"{tag}</i>" * int(times * MAX_TAGS / 2) + "</i>" * depth
    return mail.as_html(f"<style>{sheet}{{display:none}}</style>{padding}")


def _rules(mail: Mail, times: float) -> bytes:
    sheet = _numbered(".c#{display:none}", times * MAX_SELECTORS) + ".z{display:none}"
    return mail.as_html(f"<style>{sheet}</style><div class=z>{GOOD * 20}</div>")


def _hidden(size: float) -> str:
    return f"<div hidden>{_fill(GOOD, size)}</div>"


def _fields_around(mail: Mail, times: float) -> bytes:
    padding = _numbered("X-Pad-#: x\n", times * mime.MAX_FIELDS)
    head, _, body = (b"\n" + mail.entity).partition(b"\n\n")
    return mail.whole(padding, padding.encode().join((head[1:] + b"\n" * bool(head), b"\n" + body)))


class Case(NamedTuple):
    build: Callable[[Mail, float], bytes]
    exceeds: str = ""  # the limit that PAST_SCAN_LIMIT names, past it
    read: bool = True  # whether the message's own text is read behind the padding


_HOP = "Received: from h#.example (h#.example [198.51.100.7]) by h#.example; 1 Jan 2020 00:00\n"
_LINE = f"X-Pad: {'x' * 990}\n"
CASES = {
    "header bytes": Case(lambda m, n: m.whole(_fill(_LINE, n * mime.MAX_HEADER_BYTES)), "headers"),
    "fields": Case(lambda m, n: m.whole(_numbered("X-Pad-#: x\n", n * mime.MAX_FIELDS)), "headers"),
    "Content-Type length": Case(_long_type, "headers"),
    "encoded words": Case(
        lambda m, n: m.within(b"subject", _fill("=?utf-8?q??=\n ", n * mime.MAX_FIELD_LENGTH)),
        "headers",
    ),
    "recipients": Case(
        lambda m, n: m.within(b"to", _fill("a@b.example,\n ", n * mime.MAX_FIELD_LENGTH))
    ),
    "Received hops": Case(lambda m, n: m.whole(_numbered(_HOP, n * MAX_HOPS)), "hops"),
    "MIME depth": Case(_nested, "parts"),
    "nested messages": Case(_nested_messages, "parts"),
    "parts": Case(lambda m, n: m.after([b"\n"] * int(n * mime.MAX_PARTS)), "parts"),
    "false delimiters": Case(_false_delimiters, "parts"),
    "attached message": Case(_attached, "parts"),
    "attached messages": Case(_in_pieces("message/rfc822", mime.MAX_ENCODED_MESSAGE), "parts"),
    "text bytes": Case(
        lambda m, n: m.whole(entity=typed("text/plain", _fill(" \n", n * MAX_TEXT_BYTES) + m.text)),
        "text",
    ),
    "base64 text parts": Case(_in_pieces("text/plain", MAX_TEXT_BYTES // 2), "text"),
    "HTML bytes": Case(lambda m, n: m.as_html(_hidden(n * MAX_TEXT_BYTES)), "text"),
    "HTML tags": Case(lambda m, n: m.as_html("<i></i>" * int(n * MAX_TAGS / 2)), "text"),
    "HTML depth": Case(lambda m, n: m.as_html("<div>" * int(n * MAX_TAGS)), "text"),
    "HTML deep lists": Case(lambda m, n: m.as_html(_deep_lists(n)), "text"),
    "HTML deep lists, after text": Case(_read_again, "text", read=False),
    "HTML reopened tags": Case(lambda m, n: m.as_html(_reopened(n * n * MAX_TAGS)), "text"),
    "HTML in many parts": Case(
        lambda m, n: m.after([typed("text/html", _reopened(n * 300))] * min(190, int(n * 900))),
        "text",
    ),
    "HTML reopened link": Case(
        lambda m, n: m.as_html(f'<p><a href=" {"a" * 10**6}">' + "<p> " * int(n * n * MAX_TAGS)),
        "text",
    ),
    "HTML attributes": Case(
        lambda m, n: m.as_html(f"<p {_numbered('a# ', n * MAX_TEXT_BYTES / 8)}>"), "text"
    ),
    "style rules": Case(_rules),
    "matching selectors": Case(_cascading, "text"),
    "links": Case(
        lambda m, n: m.as_html(_numbered("<a href=http://h#.example></a>", n * MAX_LINKS))
    ),
    "archive": Case(_archive),
    "Unicode expansion": Case(
        lambda m, n: m.after([typed("text/plain", _fill("\ufdfa", n * MAX_TEXT_BYTES))]),
        "text",
        read=False,
    ),
    "visible text": Case(
        lambda m, n: m.after([typed("text/plain", _fill(GOOD, n * MAX_TEXT))]), read=False
    ),
    "fields, both sides": Case(_fields_around, "headers"),
    "parts, both sides": Case(
        lambda m, n: m.after([b"\n"] * int(n * mime.MAX_PARTS), behind=True), "parts", read=False
    ),
    "HTML bytes, both sides": Case(
        lambda m, n: m.as_html(*[_hidden(n * MAX_TEXT_BYTES)] * 2), "text", read=False
    ),
}
