"""Runs the feature families that are switched on over one message."""

import re
from itertools import combinations
from typing import NamedTuple

from ..config.settings import Config, Features, parse_networks
from ..mail.content import MAX_TEXT_BYTES, Content, read_content
from ..mail.evidence import Evidence
from ..mail.mime import Message
from ..mail.route import Route, as_queued, trace
from ..mail.stored_evidence import recorded_by_us, verified_in_front
from ..mail.subject_tag import TAG_FIELD, forget_tag
from ..mail.values import Envelope
from .attachments import add_attachments, add_files
from .body import add_body
from .evidence import add_evidence
from .forgery import add_forgery
from .groups import Sample
from .headers import add_headers, split_address
from .isolation import attempt
from .links import add_links
from .markup import add_markup
from .misspelling import INVISIBLE, MANY, unmask
from .origin import add_origin
from .punctuation import add_punctuation
from .reputation import add_link_reputation, add_sender_reputation
from .routing import add_routing
from .signals import features_of

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
MAX_SUBJECT = 300  # characters
MAX_TEXT = 1500  # characters; the opening of a long text says what it is

# The marks that filters, ours among them, put in front of a subject.
_SUBJECT_TAG = re.compile(
    r"(?:[\[{(]|(?<!\*)\*++) ?(?:(?:possible|probable|suspected) )?(?:spam|junk)\b"
    r"[^\]})*]{0,20}[\]})*]+ ?",
    re.I,
)
_SHORTEST_GAP = b" " * 21
_LONG_GAP = re.compile(rf"[\s\u2800{INVISIBLE}]{{{len(_SHORTEST_GAP)},}}")
# A question mark stands for all that is not ASCII.
_AS_GAPS = bytes(32 if chr(byte).isspace() or chr(byte) == "?" else 0 for byte in range(256))
_KINDS_OF_MAIL = ("in-reply-to", "list-id", "list-unsubscribe")
_MAX_STRETCH = 8  # how many times longer than its plain form a disguised text is read


class Reading(NamedTuple):
    message: Message
    content: Content
    route: Route


def without_gaps(text: str) -> str:
    if _SHORTEST_GAP not in text.encode("ascii", "replace").translate(_AS_GAPS):
        return text  # far quicker to find out this way
    return _LONG_GAP.sub("\n", text)


def _opening(text: str, length: int) -> str:
    """The start of a text, to which long gaps add little."""
    head = text[:length]
    if len(text) > length and (
        len(head.split(None, 100)) <= 100 or (not head.isascii() and without_gaps(head) != head)
    ):
        return without_gaps(text)[:length]
    return head


def _read_plainly(
    message: Message, content: Content, subject: str, opening: str
) -> tuple[Content, str, str, list[str]]:
    """The content, subject and opening with disguises undone, and the disguises.

    A disguise that lengthens words must not push the text out of the opening, so a text that
    shrinks is read again, further.
    """
    subject = subject.replace("\n", " ")
    masked = f"{subject[:MAX_SUBJECT]}\n{opening}"
    plain, disguises = unmask(masked)
    if len(plain) < 0.95 * len(masked) and len(content.text) > 0.9 * MAX_TEXT:
        stretch = min(_MAX_STRETCH, len(masked) / len(plain))
        if content.pages and (stretch > 1.3 or len(set(disguises)) >= MANY):
            content = read_content(message, int(stretch * MAX_TEXT))
        longer = _opening(content.text, int(1.3 * stretch * MAX_TEXT))
        if (further := f"{subject[: int(stretch * MAX_SUBJECT)]}\n{longer}") != masked:
            plain, disguises = unmask(further)
    subject, _, text = plain.partition("\n")
    return content, subject, text[:MAX_TEXT], disguises


def _has_gtube(message: Message, content: Content) -> bool:
    if GTUBE in content.text or message.raw.find(GTUBE.encode(), message.root.start) >= 0:
        return True
    encoded = [
        part
        for part in message.parts
        if part.kind.startswith("text/") and part.encoding.startswith(("base64", "quoted"))
    ]
    return any(GTUBE.encode() in part.data(MAX_TEXT_BYTES) for part in encoded[:5])


def _of_header(message: Message, route: Route) -> Sample:
    sample = Sample()
    attempt(add_routing, sample, message, route)
    attempt(add_headers, sample, message, route)
    return sample


def _extract(
    message: Message, content: Content, route: Route, settings: Features, passage: str = ""
) -> Sample:
    """A `passage` of the text takes the place of its opening."""
    sample = Sample(test_spam=not passage and _has_gtube(message, content))
    subject = _SUBJECT_TAG.sub("", content.subject)
    text = written = passage or _opening(content.text, MAX_TEXT)
    first_read = Content(subject, passage) if passage else content
    if settings.misspelling and (
        plain := attempt(_read_plainly, message, first_read, subject, written)
    ):
        again, subject, text, disguises = plain
        if again is not first_read:
            content, written = again, _opening(again.text, MAX_TEXT)
        if disguises:
            sample.signals["DISGUISED_WORD"] = disguises[0]
        if len(set(disguises)) >= MANY:
            sample.signals["DISGUISED_TEXT"] = ", ".join(list(dict.fromkeys(disguises))[:MANY])
    subject = subject[:MAX_SUBJECT]
    hosts = None
    if settings.links:
        # A link is followed as it was written: unmasking would turn paypa1.com into the real one.
        hosts = attempt(
            add_links, sample, content, written, split_address(message.first.get("from", ""))[2]
        )
    if settings.body:
        attempt(add_body, sample, subject, text, settings)
    if settings.punctuation:
        attempt(add_punctuation, sample, subject, text)
    if settings.routing:
        # A copy without the marks of a reply differs in these, and shares all else that was found.
        header = "header", len(message.fields), message.first.get("subject")
        sample.add(message.once(header, lambda: _of_header(message, route)))
    if settings.html:
        attempt(add_markup, sample, content)
    of_files = None
    if settings.attachments:
        attempt(add_attachments, sample, message, content)
        of_files = attempt(add_files, sample, message)
    if message.exceeded:
        sample.signals["PAST_SCAN_LIMIT"] = ", ".join(sorted(message.exceeded))
    # A sign means one thing in a reply or in list mail, and another in mail from a stranger.
    kinds = [name for name in _KINDS_OF_MAIL if settings.routing and name in message.first]
    if settings.polynomial:
        pairs = combinations([*sorted(sample.signals), *kinds], 2)
        sample.add_tokens("SIGNAL_PAIRS", list(map("+".join, pairs)))
    sample.signals.update(of_files or {})
    if settings.routing:
        attempt(add_origin, sample, message, route)
    if settings.punctuation and text.count("\n>") > 1:
        sample.signals["QUOTES_MAIL"] = ""
    if hosts:
        attempt(add_link_reputation, sample, hosts)
    return sample


def read(raw: bytes, envelope: Envelope, config: Config) -> Reading:
    message = Message(as_queued(raw))
    trusted, forwarders = parse_networks(config.trusted_networks), parse_networks(config.forwarders)
    forget_tag(message, config.actions.subject_tag.strip())
    route = trace(message, envelope, trusted, forwarders)
    if TAG_FIELD.lower() in message.first:
        # Believed only where no stranger can have put it, or it would hide words of the subject.
        ours = message.fields[: route.own_fields] if route.relay else message.fields
        forget_tag(message, dict(ours).get(TAG_FIELD.lower(), ""))
        route = trace(message, envelope, trusted, forwarders)
    content = attempt(read_content, message, MAX_TEXT) or Content(message.header("subject"))
    return Reading(message, content, route)


def stored_evidence(reading: Reading, config: Config) -> Evidence | None:
    """What our own servers found out when this message arrived."""
    message, _, route = reading
    names = config.authentication
    return recorded_by_us(message, route, names.own_id) or verified_in_front(
        message, route, names.believed_ids
    )


def sample_from(
    reading: Reading, evidence: Evidence | None, settings: Features, passage: str = ""
) -> Sample:
    """The one way from a message to features, for training and for scoring alike."""
    sample = _extract(*reading, settings, passage)
    if settings.routing:
        attempt(add_forgery, sample, reading.message, reading.route, evidence)
        attempt(add_sender_reputation, sample, reading.message, reading.content, evidence)
    if evidence is not None and settings.dns:
        domain = split_address(reading.message.first.get("from", ""))[2]
        attempt(add_evidence, sample, evidence, reading.route, domain)
    sample.add_tokens(
        "SIGNALS", [f for name in sample.signals for f in features_of(name, sample.kind)]
    )
    return sample


def sample_of(raw: bytes, envelope: Envelope, settings: Features, config: Config) -> Sample:
    """The features of a stored message."""
    reading = read(raw, envelope, config)
    return sample_from(reading, stored_evidence(reading, config), settings)
