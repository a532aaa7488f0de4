"""The places of a message that rules can name. Each is read once, if at all."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..mail.authresults import authserv_id
from ..mail.decoding import decode_header
from ..mail.evidence import Evidence
from ..mail.isolation import attempt
from ..mail.links import every_link
from ..mail.reading import Reading
from ..mail.stored_evidence import evidence_fields
from ..mail.values import Envelope

UNSEEN = "unseen"  # the place of whatever may hold files whose names we could not see


@dataclass
class Places:
    reading: Reading
    envelope: Envelope
    own_id: str = ""
    _found: dict[str, list[str]] = field(default_factory=dict)

    def at(self, place: str) -> list[str]:
        """What stands in a place that rules can name. Empty if that is not known."""
        if place not in self._found:
            self._found[place] = attempt(self._read, place) or []
        return self._found[place]

    def is_unanswered(self, place: str) -> bool:
        """Whether something else might stand there, had DNS answered."""
        evidence, check = self.reading.evidence, "dkim" if place == "signer" else place
        return evidence is not None and check in evidence.unanswered()

    def _read(self, place: str) -> list[str]:
        reading, route = self.reading, self.reading.route
        if place == "text":
            return [" ".join(view.text.split()) for view in reading.views]
        if place == "link":
            return every_link(reading.views)
        if place == "attachment":
            names = {part.filename for part in reading.message.parts}
            names.update(*(file.inside.names for file in reading.files))
            # Windows drops the dots and spaces at the end of a name.
            return [name for name in names | {name.rstrip(". ") for name in names} if name]
        if place == UNSEEN:
            closed = [
                file.part.filename or "a file" for file in reading.files if not file.inside.complete
            ]
            return [*closed, *reading.exceeded & {"parts", "headers"}]
        if place.startswith("header:"):
            return self._header(place.removeprefix("header:"))
        if place == "sender":
            return [] if route.sender is None else [route.sender]
        evidence, relay, envelope = reading.evidence or Evidence(), route.relay, self.envelope
        signatures = evidence.dkim or ()
        values: dict[str, Sequence[str | None]] = {
            "from": [
                reading.sender.address
            ],  # a guess if From is malformed, so it escapes no block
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
        message, route, evidence = self.reading[:3]
        values = [decode_header(value) for key, value in message.fields if key == name]
        if name == "authentication-results":
            values = [value for value in values if authserv_id(value) != self.own_id]
        elif name == "return-path" and route.sender is not None:
            values = [f"<{route.sender}>"]
        ours = evidence_fields(self.own_id, evidence) if evidence else []
        return values + [" ".join(value.split()) for key, value in ours if key.lower() == name]
