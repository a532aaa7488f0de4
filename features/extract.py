"""Runs the feature families that are switched on: once for what all views share, then for a view.

This is the one way from a message to features, for training and for scoring alike.
"""

import re
from itertools import combinations

from ..config.settings import Config, Features
from ..mail.isolation import attempt
from ..mail.reading import Reading, read
from ..mail.replies import quotes_mail, without_prefixes
from ..mail.values import Envelope
from ..mail.views import View
from .body import add_body
from .evidence import add_evidence
from .files import file_signals
from .forgery import add_forgery
from .groups import Sample
from .headers import add_headers, add_order
from .links import add_links
from .markup import add_markup
from .misspelling import INVISIBLE, MANY, unmask
from .origin import add_origin
from .punctuation import add_punctuation
from .reputation import add_mention, add_sender_reputation, kind_of
from .routing import add_routing
from .signals import PAIRED, features_of
from .structure import add_length, add_structure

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
_MAX_STRETCH = 8  # how many times longer than its plain form a disguised text is read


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


def _unmasked(sample: Sample, subject: str, opening: str, text: str) -> tuple[str, str]:
    """The subject and the opening with disguises undone, which are noted as signals.

    A disguise that lengthens words must not push the text out of the opening, so a text that
    shrinks is read again, further.
    """
    subject = subject.replace("\n", " ")
    masked = f"{subject[:MAX_SUBJECT]}\n{opening}"
    plain, disguises = unmask(masked)
    if len(plain) < 0.95 * len(masked) and len(text) > len(opening):
        stretch = min(_MAX_STRETCH, len(masked) / len(plain))
        longer = _opening(text, int(1.3 * stretch * MAX_TEXT))
        plain, disguises = unmask(f"{subject[: int(stretch * MAX_SUBJECT)]}\n{longer}")
    if disguises:
        sample.signals["DISGUISED_WORD"] = disguises[0]
    if len(different := [*dict.fromkeys(disguises)]) >= MANY:
        sample.signals["DISGUISED_TEXT"] = ", ".join(different[:MANY])
    subject, _, opening = plain.partition("\n")
    return subject, opening[:MAX_TEXT]


def shared_sample(reading: Reading, settings: Features) -> Sample:
    """What does not depend on the view."""
    sample = Sample()
    if settings.routing:
        for family in (add_routing, add_headers, add_origin, add_forgery, add_sender_reputation):
            attempt(family, sample, reading)
    if settings.attachments:
        attempt(add_structure, sample, reading)
        if reading.files:
            sample.signals |= attempt(file_signals, reading.files) or {}
    if settings.dns and reading.evidence is not None:
        attempt(add_evidence, sample, reading, reading.evidence)
    if reading.exceeded:
        sample.signals["PAST_SCAN_LIMIT"] = ", ".join(sorted(reading.exceeded))
    return sample


def view_sample(
    shared: Sample,
    reading: Reading,
    view: View,
    settings: Features,
    text: str | None = None,
    as_reply: bool = True,
) -> Sample:
    """`text` takes the place of the view's. Unless `as_reply`, the header's marks of one go."""
    sample, is_reply = shared.copy(), as_reply and reading.is_reply
    subject = _SUBJECT_TAG.sub("", reading.subject)
    subject = subject if as_reply else without_prefixes(subject)
    text = view.text if text is None else text
    # A link is followed as it was written: unmasking would turn paypa1.com into the real one.
    opening = written = _opening(text, MAX_TEXT)
    if settings.misspelling:
        subject, opening = attempt(_unmasked, sample, subject, opening, text) or (subject, opening)
    subject = subject[:MAX_SUBJECT]
    if settings.links:
        attempt(add_links, sample, reading, view, written)
    if settings.body:
        attempt(add_body, sample, subject, opening, settings)
    if settings.punctuation:
        attempt(add_punctuation, sample, subject, opening)
        if quotes_mail(opening):
            sample.signals["QUOTES_MAIL"] = ""
    if settings.html:
        attempt(add_markup, sample, reading, view)
    if settings.attachments:
        add_length(sample, reading, view)
    context = []
    if settings.routing:
        sample.kind = kind_of(reading, view, is_reply)
        attempt(add_order, sample, reading, subject, is_reply)
        attempt(add_mention, sample, reading, view)
        # A sign means one thing in a reply or in list mail, and another in mail from a stranger.
        context += ["in-reply-to"] * is_reply + ["list-id"] * (sample.kind == "list")
        context += ["list-unsubscribe"] * ("list-unsubscribe" in reading.message.first)
    if settings.polynomial:
        pairs = combinations([*sorted(PAIRED.intersection(sample.signals)), *context], 2)
        sample.add_tokens("SIGNAL_PAIRS", [*map("+".join, pairs)])
    signals = [each for name in sample.signals for each in features_of(name, sample.kind)]
    sample.add_tokens("SIGNALS", signals)
    return sample


def sample_from(reading: Reading, settings: Features) -> Sample:
    """The features of the main view, which are those that training learns from."""
    return view_sample(shared_sample(reading, settings), reading, reading.views[0], settings)


def sample_of(raw: bytes, envelope: Envelope, settings: Features, config: Config) -> Sample:
    """The same, of a stored message."""
    return sample_from(read(raw, envelope, config), settings)
