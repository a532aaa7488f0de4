"""The author's header fields: who claims to write, to whom, and with what program."""

import re
from functools import lru_cache

from ..mail.address_fields import ADDRESS, first_mailbox, respelled
from ..mail.domains import is_free_mail, registered
from ..mail.hostnames import ascii_name, from_field
from ..mail.mime import CUT
from ..mail.reading import Reading
from ..mail.sender import Sender, addressees
from ..mail.verdict_headers import is_filter_header
from .brands import claimed_brand, imitated_brand
from .groups import Sample
from .routing import MASK_DIGITS

_PEOPLE = ("from", "reply-to", "sender", "to", "cc", "list-id", "organization")
_PROGRAM = (
    "message-id",
    "x-mailer",
    "user-agent",
    "content-type",
    "content-transfer-encoding",
    "mime-version",
    "x-priority",
    "x-msmail-priority",
    "x-mimeole",
    "importance",
    "precedence",
    "auto-submitted",
)
# Fields that delivery, a mail store or a mail program adds or drops, and that other filters write.
_NOT_THE_AUTHORS = re.compile(
    r"(?:x-)?(?:received.*|return-path|delivered-to|delivery-date|envelope-.*|original-to|status"
    r"|keywords|uid|uidl|uuid|imap.*|mozilla-.*|evolution.*|account-key|gmail-labels|gm-thrid"
    r"|sieve.*|label|(?:resent-)?bcc|content-length|lines|authentication-results.*|mailsift.*"
    r"|.*(?:scan|filter|milter|greylist|antiabuse).*)"
)
_OF_A_REPLY = (b"in-reply-to", b"references")
_WEEKDAY_AND_MONTH = bytes.maketrans(bytes(range(97, 123)) + bytes(range(65, 91)), b"a" * 52)
# With anything at all in the place of the @.
_LIKE_AN_ADDRESS = re.compile(r"\w ?[^\w\s.,'&+-]{1,3} ?[\w-]{1,63}\.[a-z]{2}", re.I)
_ID_DOMAIN = re.compile(r"@([^\s<>\"',;:()@]{1,253})")


@lru_cache(2048)
def _is_authors(name: str) -> bool:
    return not (_NOT_THE_AUTHORS.fullmatch(name) or is_filter_header(name.encode()))


def _named(role: str, mailbox: str, host: str) -> str:
    return f"{role}:{mailbox} {role}:{registered(host)} {role}:{host.rpartition('.')[2]}"


def _add_poses(signals: dict[str, str], sender: Sender, field: str) -> None:
    name = sender.name
    if not sender.address:
        signals["NO_SENDER"] = ""
    if field.endswith(CUT) or ("." not in sender.domain and _LIKE_AN_ADDRESS.search(name)):
        signals["FALSE_ADDRESS"] = name
    if "@" in name and not sender.writes_for_another:
        posed = ADDRESS.search(name.lower())
        if posed and registered(posed[2]) != sender.home:
            signals["NAME_POSES_AS_ADDRESS"] = posed[0]
    if name and not sender.alias and (brand := claimed_brand(name, sender.domain)):
        signals["NAME_POSES_AS_BRAND"] = brand
    if imitated_brand(sender.domain):
        signals["LOOKALIKE_SENDER"] = sender.domain


def _add_identity(sample: Sample, reading: Reading) -> None:
    first, signals, sender = reading.message.first, sample.signals, reading.sender
    _add_poses(signals, sender, first.get("from", ""))
    _, answer, elsewhere, _ = sender.reply_to
    if answer != sender.address and is_free_mail(elsewhere):
        signals["REPLY_TO_FREEMAIL"] = answer
    bounces, found = reading.route.sender_domain, _ID_DOMAIN.search(first.get("message-id", ""))
    writer = ascii_name(from_field(found[1]).lower()).rstrip(".") if found else ""
    for signal, other in (
        ("REPLY_TO_ELSEWHERE", elsewhere),
        ("RETURN_PATH_ELSEWHERE", bounces),
        ("MESSAGE_ID_ELSEWHERE", writer),
    ):
        if other and registered(other) != sender.home:
            signals[signal] = other

    names = [f"name:{word}" for word in sender.name.lower().split(None, 6)[:6]]
    names += (
        _named("from", sender.address, sender.domain),
        _named("reply", answer, elsewhere),
        _named("to", *first_mailbox(first.get("to", "")[:500])[1:3]),
        _named("envelope", "", bounces),
        _named("id", "", writer),
    )
    sample.add_tokens("IDENTITY", names)

    recipients = addressees(reading.message)
    if "@" not in first.get("to", ""):
        signals["NO_VISIBLE_RECIPIENT"] = ""
    elif recipients.count("@") > 7:
        signals["MANY_RECIPIENTS"] = ""
    elif sender.address and sender.address in recipients.partition("\n")[0]:
        signals["FROM_IS_TO"] = ""


def add_headers(sample: Sample, reading: Reading) -> None:
    _add_identity(sample, reading)
    message, route = reading.message, reading.route
    first = message.first
    people = " ".join(
        [f"{name[0]}:{message.header(name)[:200]}" for name in _PEOPLE if name in first]
    )
    if not people.isascii():
        people = ADDRESS.sub(respelled, people)
    if route.sender is not None:
        people += f" <{route.sender[:200]}>"
    sample.texts["SENDER"] = b" ".join(people.encode().translate(MASK_DIGITS).split())

    marks = " ".join([first[name][:200] for name in _PROGRAM if name in first]).encode()
    date = first.get("date", "")[:60].encode()
    style = date[:-6].translate(_WEEKDAY_AND_MONTH).translate(MASK_DIGITS) + date[-6:]
    sample.texts["HEADERS"] = b" ".join((*marks.translate(MASK_DIGITS).split(), style))

    names = [name for name, _ in message.fields[route.own_fields :] if _is_authors(name[:60])]
    sample.add_tokens("HEADER_ORDER", ["^", *names, "$"])


def add_order(sample: Sample, reading: Reading, subject: str, is_reply: bool) -> None:
    """Completes `add_headers`, for the message as a reply or as none."""
    order = sample.tokens.get("HEADER_ORDER", [])
    if is_reply:
        sample.signals["IS_REPLY"] = ""
    elif reading.is_reply:
        sample.tokens["HEADER_ORDER"] = order = [name for name in order if name not in _OF_A_REPLY]
    elif subject[:3].lower() == "re:":
        sample.signals["FALSE_REPLY"] = ""
    sample.tokens["STRUCTURE"] = sample.tokens.get("STRUCTURE", []) + order[1:-1]
