"""What lists and rules may ask about one message. Each answer is worked out once, if at all."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ..features.extract import Reading
from ..features.headers import split_address
from ..features.isolation import attempt
from ..features.links import every_link
from ..lookups.auth.dmarc import author_address
from ..mail.attached import attached_files, file_names
from ..mail.authresults import authserv_id
from ..mail.content import Content
from ..mail.decoding import decode_header
from ..mail.evidence import Evidence
from ..mail.stored_evidence import evidence_fields
from ..mail.values import Envelope
from ..mail.views import every_view
from .users import user_named


@dataclass
class Case:
    reading: Reading
    envelope: Envelope
    evidence: Evidence | None = None
    own_id: str = ""
    documents: Sequence[Content] = ()  # the views of PDFs and QR codes
    _found: dict[str, list[str]] = field(default_factory=dict)

    @cached_property
    def users(self) -> list[str]:
        """An address keeps its +tag, which may have settings of its own."""
        message = self.reading.message
        return [to if "@" in to else user_named(to, message) for to in self.envelope.recipients]

    @cached_property
    def author(self) -> str:
        """The address in From, or "" if readers could differ on what it is."""
        return author_address(self.reading.message).lower()

    @cached_property
    def shown_author(self) -> str:
        """As `author`, with a guess in case of doubt, so that a malformed From escapes no block."""
        return self.author or split_address(self.reading.message.first.get("from", ""))[1]

    def at(self, place: str) -> list[str]:
        """What stands in a place that rules can name. Empty if that is not known."""
        if place not in self._found:
            self._found[place] = attempt(self._read, place) or []
        return self._found[place]

    def _read(self, place: str) -> list[str]:
        message, _, route = self.reading
        if place == "text":
            return [" ".join(view.text.split()) for view in every_view(message)]
        if place == "link":
            return every_link(*every_view(message), *self.documents)
        if place == "attachment":
            inside = file_names(message.once("files", lambda: attached_files(message)))
            names = {part.filename for part in message.parts}.union(inside)
            # Windows drops the dots and spaces at the end of a name.
            return [name for name in names | {name.rstrip(". ") for name in names} if name]
        if place.startswith("header:"):
            return self._header(place.removeprefix("header:"))
        if place == "sender":
            return [] if route.sender is None else [route.sender]
        evidence, relay, envelope = self.evidence or Evidence(), route.relay, self.envelope
        signatures = evidence.dkim or ()
        values: dict[str, Sequence[str | None]] = {
            "from": [self.shown_author if place == "from" else None],
            # Mail from inside has no untrusted relay, and its client is the one that handed it in.
            "client": [relay.address if relay else envelope.client_address],
            "client_name": [relay.name if relay else envelope.client_name],
            "helo": [relay.helo if relay else envelope.helo],
            "spf": [evidence.spf],
            "dmarc": [evidence.dmarc],
            "dkim": ["none"] if evidence.dkim == () else [each.result for each in signatures],
            "signer": [each.domain for each in signatures if each.result == "pass"],
        }
        return [value for value in values[place] if value]

    def _header(self, name: str) -> list[str]:
        """As it will be delivered: with the fields that we and the mail server are yet to add."""
        message, _, route = self.reading
        values = [decode_header(value) for key, value in message.fields if key == name]
        if name == "authentication-results":
            values = [value for value in values if authserv_id(value) != self.own_id]
        elif name == "return-path" and route.sender is not None:
            values = [f"<{route.sender}>"]
        ours = evidence_fields(self.own_id, self.evidence) if self.evidence else []
        return values + [" ".join(value.split()) for key, value in ours if key.lower() == name]
