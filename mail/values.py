"""The values that every layer shares."""

import math
from collections.abc import Awaitable, Callable, Iterable
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from .evidence import Evidence

LONGEST_USER = 320  # characters, as of an address; PostgreSQL could not index much more

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
OVERLOADED = "load"  # why a message is unscanned, if its entrance should defer it
TOO_LARGE = "TOO_LARGE"  # the one reason that the journal gives for mail over the limit on size


class Envelope(NamedTuple):
    """What the SMTP session says about a message. None means unknown."""

    sender: str | None = None  # without angle brackets; "" is a bounce
    recipients: tuple[str, ...] = ()
    client_address: str | None = None  # the remote client, not the MTA that calls us
    client_name: str | None = None  # its reverse name
    helo: str | None = None
    queue_id: str | None = None
    recorded: bool = True  # the MTA's own Received field is on top; a milter does not see it


class Reason(Struct, frozen=True, gc=False, array_like=True):
    """One piece of evidence. Positive points lean toward spam."""

    name: str  # a stable upper-case symbol, such as BODY_WORDS
    points: float
    text: str  # plain words; may quote the message, so escape it for its destination


def total_points(reasons: Iterable[Reason]) -> float:
    """Rounded, so that a score that was lifted to a floor is not a hair under it."""
    return round(math.fsum([reason.points for reason in reasons]), 9)


Origin = Literal["sign-up", "machine", "other"]


class Arrival(NamedTuple):
    """What the watch for mail bombs needs of a message."""

    domain: str  # the registered one in From
    origin: Origin
    date: str


class Heading(NamedTuple):
    """What the journal knows a message by."""

    key: str
    author: str = ""  # From, as a reader sees it
    subject: str = ""
    message_id: str = ""
    address: str = ""  # the one in From
    likeness: bytes = b""  # a lesson's mark, without its owner and class
    arrival: Arrival | None = None


class Fate(NamedTuple):
    """What became of a message at its entrance.

    It is `bounced` if the next hop refused it, and `answered` if a client got only the verdict.
    """

    outcome: Literal["passed", "tagged", "refused", "caught", "deferred", "bounced", "answered"]
    next_queue_id: str = ""  # the next hop's name for it


class Trace(Struct, frozen=True, gc=False):
    """What explains a message and lets it be taught, once its body has gone. It is stored."""

    features: str  # the name of those that `vector` was made with
    vector: bytes  # packed
    likeness: bytes  # as its heading has it
    author: str  # the address that lists go by
    users: tuple[str, ...]
    quotes: dict[str, str]  # what to add to the text of the weightiest reasons, by name
    rest: float | None  # points of its case besides those of `vector`; None if not known
    case: bytes = b""  # packed, without its reasons


class Verdict(NamedTuple):
    """The judgement of one message. The reasons add up to the score, weightiest first."""

    spam: bool
    score: float
    probability: float
    threshold: float
    reasons: tuple[Reason, ...] = ()
    unscanned: str | None = None  # one word for why there is no score, such as "error"
    evidence: Evidence | None = None
    own_id: str = ""  # our name in Authentication-Results
    heading: Heading | None = None  # only from a pipeline that was asked for it
    seal: str = ""  # the milter's word to the delivery stage
    action: Literal["reject", "junk", "accept"] | None = None  # if a rule forces one
    banned: bool = False  # by a rule or a block list of the admin's
    model: str = ""  # the digest of the model that scored it; only from the daemon
    trace: Trace | None = None  # with `heading`, if there is a dashboard
    case: bytes = b""  # packed, if there is a delivery stage to hand it to
    copies: "tuple[Copy, ...]" = ()  # from the delivery stage: one for each recipient

    @property
    def outcome(self) -> str:
        return "unscanned" if self.unscanned else "spam" if self.spam else "ham"

    @property
    def overloaded(self) -> bool:
        return self.unscanned == OVERLOADED

    @classmethod
    def failed(cls, why: str, threshold: float = 0.0, own_id: str = "") -> "Verdict":
        """The verdict on mail that goes on without a score."""
        return cls(False, 0.0, 0.0, threshold, unscanned=why, own_id=own_id)


class Clearance(NamedTuple):
    """What the watch makes of a message from one of our users."""

    user: str
    envelope: Envelope
    size: int
    verdict: Verdict
    seconds: float = 0.0  # that the scan took
    deferred: Literal["spam_limit", "load"] | None = None  # why it must come again
    tagged: bool = False  # plain spam for colleagues, which gets the verdict's fields
    name: str = ""  # by which the watch knows all pieces of the message


class Copy(NamedTuple):
    """A message as it is due to one mailbox."""

    address: str
    ways: tuple[tuple[str, ...], ...]  # each with its aliases; several if we cannot tell which
    sent_to: tuple[str, ...]  # the message's recipients, before aliases were expanded
    verdict: Verdict


class Example(NamedTuple):
    """A message whose class is known."""

    name: str  # where it came from, as the user spelled it
    raw: bytes
    spam: bool
    category: str = ""  # lower case; priced by `decision.miss_cost`
    columns: tuple[tuple[str, str], ...] = ()  # the index's `key=value` words; keys in lower case
    envelope: Envelope = Envelope()
    evidence: Evidence | None = None  # from its delivery, if its header does not say
    owner: str = ""  # the person who filed it, by their login; "" for the admin


# What an entrance is handed. It answers with a verdict, and does not raise.
Scan = Callable[[bytes, Envelope], Awaitable[Verdict]]


Told = Literal["stored", "ignored", "failed"]  # only what failed is worth another try
IGNORED_LESSON = "no lesson is taken from a test message, mailsift's own or an unreadable one"


class Feedback(Protocol):
    """Where an entrance hands in what it learns. None of these raises, or holds mail up."""

    async def tell(self, raw: bytes, spam: bool | None, user: str, source: str) -> Told:
        """A user's lesson, or with None its end."""

    async def trap(self, raw: bytes, envelope: Envelope, verdict: Verdict) -> bool:
        """Mail for the honeypots that `envelope.recipients` names. Says whether it was kept."""

    def sent(self, raw: bytes, envelope: Envelope) -> None:
        """Outgoing mail of one of our users."""
