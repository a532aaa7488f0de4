"""What opened documents say: views for the second look, and reasons of their own.

Training does not open documents, so those have fixed points and are no learned signals.
"""

from collections.abc import Sequence

from ..features.markup import FEW_WORDS
from ..mail.domains import registered
from ..mail.hostnames import host_of
from ..mail.html.page import Markup
from ..mail.reading import Reading
from ..mail.values import Reason
from ..mail.views import View, tidied
from ..model.points import QR_CODE_ONLY
from .choice import Choice
from .opening import Document

_NAMES = {"pdf": "an attached PDF", "office": "an attached document", "image": "a QR code's link"}


def _coded_links(document: Document) -> list[str]:
    """Tickets and payment slips have codes too, but those hold data and no link."""
    return [code.strip() for code in document.codes if host_of(code.strip())]


def views_of(documents: Sequence[Document], reading: Reading) -> list[View]:
    """A document without words is read with those of the message."""
    views = []
    for document in documents:
        text, links = tidied(document.text), _coded_links(document) + document.links
        if text or links:
            views.append(
                View(_NAMES[document.format], text or reading.text, Markup(links, [], [], []))
            )
    return views


def unread_remarks(chosen: Choice, documents: Sequence[Document]) -> list[Reason]:
    """Honest mail has many photos too, so files that went unread are named but cost nothing."""
    unread = not chosen.complete or len(documents) < len(chosen.files)
    return [Reason("FILES_UNREAD", 0.0, "some documents or images were not opened")] * unread


def code_reasons(documents: Sequence[Document], reading: Reading, quote: bool) -> list[Reason]:
    for document in documents:
        if len(reading.text) + len(document.text.strip()) >= FEW_WORDS:
            continue
        for host in map(host_of, _coded_links(document)):
            if registered(host) != reading.sender.home:
                text = "the message is a QR code for another site, with hardly any words"
                return [Reason("QR_CODE_ONLY", QR_CODE_ONLY, f"{text}: {host}" if quote else text)]
    return []
