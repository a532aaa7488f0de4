"""A message as it is read, once. Features, rules, lessons and lists all ask its `Reading`."""

from typing import NamedTuple

from ..config.settings import Config, parse_networks
from .attached import File, attached_files
from .decoding import as_displayed
from .evidence import Evidence
from .isolation import attempt
from .mime import Message, Part
from .route import Route, as_queued, trace
from .sender import Sender, sender_of
from .stored_evidence import recorded_by_us, verified_in_front
from .subject_tag import TAG_FIELD, forget_tag
from .values import GTUBE, Envelope
from .views import MAIN, View, Views, read_views

_TAG_FIELD = TAG_FIELD.lower()
_UNREAD = Views((View(MAIN, ""),), [], {"text"})


class Reading(NamedTuple):
    """It never changes. What DNS or a document adds later makes another."""

    message: Message
    route: Route
    evidence: Evidence | None
    sender: Sender
    subject: str
    is_reply: bool  # it names a message that it answers
    views: tuple[View, ...]  # the main one first
    attachments: list[Part]
    files: tuple[File, ...]
    exceeded: frozenset[str]  # the limits of scanning that it passed
    is_test_spam: bool  # it holds the GTUBE string: always spam, and never learned from

    @property
    def text(self) -> str:
        return self.views[0].text

    def given(self, evidence: Evidence | None) -> "Reading":
        if evidence == self.evidence:
            return self
        sender = sender_of(self.message, self.route, evidence)
        return self._replace(evidence=evidence, sender=sender)


def read(
    raw: bytes,
    envelope: Envelope,
    config: Config,
    evidence: Evidence | None = None,
    arriving: bool = False,
) -> Reading:
    """Unless `evidence` is given, it is what our own servers have written into the header.

    Mail that is `arriving` has no results of ours yet, but only those of a verifier in front.
    """
    message = Message(as_queued(raw))
    trusted, forwarders = parse_networks(config.trusted_networks), parse_networks(config.forwarders)
    forget_tag(message, config.actions.subject_tag.strip())
    route = trace(message, envelope, trusted, forwarders)
    if _TAG_FIELD in message.first:
        # Believed only where no stranger can have put it, or it would hide words of the subject.
        ours = message.fields[: route.own_fields] if route.relay else message.fields
        forget_tag(message, dict(ours).get(_TAG_FIELD, ""))
        route = trace(message, envelope, trusted, forwarders)
    if evidence is None and "authentication-results" in message.first:
        names = config.authentication
        evidence = None if arriving else recorded_by_us(message, route, names.own_id)
        evidence = evidence or verified_in_front(message, route, names.believed_ids)
    views, attachments, exceeded = attempt(read_views, message) or _UNREAD
    return Reading(
        message,
        route,
        evidence,
        sender_of(message, route, evidence),
        as_displayed(message.header("subject")),
        "in-reply-to" in message.first or "references" in message.first,
        views,
        attachments,
        attached_files(message),
        frozenset((*message.exceeded, *exceeded, *(() if route.complete else ["hops"]))),
        any(GTUBE in view.text for view in views),
    )
