"""What opened documents say: views for the second look, and a reason of their own.

Training does not open documents, so that reason has fixed points and is no learned signal.
"""

from collections.abc import Sequence

from ..features.domains import registered
from ..features.extract import Reading
from ..features.headers import split_address
from ..features.markup import FEW_WORDS
from ..mail.content import Content
from ..mail.hostnames import host_of
from ..mail.values import Reason
from ..model.points import QR_CODE_ONLY
from .opening import Document


def _coded_links(document: Document) -> list[str]:
    """Tickets and payment slips have codes too, but those hold data and no link."""
    return [code.strip() for code in document.codes if host_of(code.strip())]


def views_of(documents: Sequence[Document], content: Content) -> list[Content]:
    """A document without words is read with those of the message."""
    views = []
    for document in documents:
        text, links = document.text.strip(), _coded_links(document) + document.links
        if text or links:
            name = "an attached PDF" if document.format == "pdf" else "the link in a QR code"
            views.append(
                Content(
                    content.subject,
                    text or content.text,
                    attachments=content.attachments,
                    links=links,
                    view=name,
                )
            )
    return views


def code_reasons(documents: Sequence[Document], reading: Reading, quote: bool) -> list[Reason]:
    message, content, _ = reading
    sender = registered(split_address(message.first.get("from", ""))[2])
    for document in documents:
        if len(content.text) + len(document.text.strip()) >= FEW_WORDS:
            continue
        for host in map(host_of, _coded_links(document)):
            if registered(host) != sender:
                text = "the message is a QR code for another site, with hardly any words"
                return [Reason("QR_CODE_ONLY", QR_CODE_ONLY, f"{text}: {host}" if quote else text)]
    return []
