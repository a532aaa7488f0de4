"""The author's header fields: who claims to write, to whom, and with what program."""

import re
from functools import lru_cache

from ..mail.decoding import decode_header
from ..mail.hostnames import ascii_name, from_field
from ..mail.mime import Message
from ..mail.route import Route
from ..mail.verdict_headers import is_filter_header
from .domains import FREEMAIL, claimed_brand, imitated_brand, owner, registered
from .groups import Sample
from .routing import MASK_DIGITS

_ADDRESS = re.compile(r"(?<![^\s<>\"',;:()])[^\s<>\"',;:()@]{1,64}@([^\s<>\"',;:()@]{1,253})")
_SIGNER = re.compile(r"(?:^|;)\s*d\s*=\s*([^;\s]{1,253})")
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
_WEEKDAY_AND_MONTH = bytes.maketrans(bytes(range(97, 123)) + bytes(range(65, 91)), b"a" * 52)


@lru_cache(2048)
def _is_authors(name: str) -> bool:
    return not (_NOT_THE_AUTHORS.fullmatch(name) or is_filter_header(name.encode()))


@lru_cache(256)
def split_address(value: str) -> tuple[str, str, str]:
    """The display name, address and domain of the first mailbox in a field."""
    value = value[:500]
    name, bracket, rest = value.rpartition("<")
    match = _ADDRESS.search(from_field(rest).lower()) if "@" in rest else None
    name = decode_header(name).strip("\"' ") if bracket else ""
    return (name, _respelled(match), ascii_name(match[1]).rstrip(".")) if match else (name, "", "")


def _respelled(address: re.Match[str]) -> str:
    """The address with its domain as DNS has it."""
    domain = address[1]
    return (
        address[0]
        if domain.isascii()
        else address[0].replace(f"@{domain}", f"@{ascii_name(domain)}")
    )


def claimed_signers(message: Message) -> set[str]:
    """The registered domains that the DKIM signatures name, none of them checked."""
    fields = (value for name, value in message.fields if name == "dkim-signature")
    signers = (registered(match[1].lower()) for match in map(_SIGNER.search, fields) if match)
    return message.once("signers", lambda: {*signers})


@lru_cache(1024)
def _named(role: str, mailbox: str, host: str) -> str:
    return f"{role}:{mailbox} {role}:{registered(host)} {role}:{host.rpartition('.')[2]}"


def _add_identity(sample: Sample, message: Message, route: Route) -> None:
    first, signals = message.first, sample.signals
    name, address, domain = split_address(first.get("from", ""))
    home = registered(domain)
    if not address:
        signals["NO_SENDER"] = ""
    # A mailing list puts its members' names on its own address.
    if name and " via " not in name:
        posed = _ADDRESS.search(name.lower()) if "@" in name else None
        if posed and registered(posed[1]) != home:
            signals["NAME_POSES_AS_ADDRESS"] = posed[0]
    if name and (brand := claimed_brand(name, domain)):
        signals["NAME_POSES_AS_BRAND"] = brand
    if imitated_brand(domain):
        signals["LOOKALIKE_SENDER"] = domain

    _, answer, elsewhere = split_address(first.get("reply-to", ""))
    if answer and answer != address and owner(elsewhere) in FREEMAIL:
        signals["REPLY_TO_FREEMAIL"] = answer
    bounces = (route.sender or "").partition("@")[2][:253]
    writer = split_address(first.get("message-id", ""))[2]
    for signal, other in (
        ("REPLY_TO_ELSEWHERE", elsewhere),
        ("RETURN_PATH_ELSEWHERE", bounces),
        ("MESSAGE_ID_ELSEWHERE", writer),
    ):
        if other and registered(other) != home:
            signals[signal] = other

    names = [f"name:{word}" for word in name.lower().split()[:6]]
    names += (
        _named("from", address, domain),
        _named("reply", answer, elsewhere),
        _named("to", *split_address(first.get("to", ""))[1:]),
        _named("envelope", "", bounces),
        _named("id", "", writer),
    )
    sample.add_tokens("IDENTITY", names)

    recipients = from_field(first.get("to", "")).lower()
    if not recipients.isascii():
        recipients = _ADDRESS.sub(_respelled, recipients)
    if "@" not in recipients:
        signals["NO_VISIBLE_RECIPIENT"] = ""
    elif recipients.count("@") + first.get("cc", "").count("@") > 7:
        signals["MANY_RECIPIENTS"] = ""
    elif address and address in recipients:
        signals["FROM_IS_TO"] = ""
    answers = "in-reply-to" in first or "references" in first
    if not answers and first.get("subject", "")[:3].lower() == "re:":
        signals["FALSE_REPLY"] = ""


def add_headers(sample: Sample, message: Message, route: Route) -> None:
    _add_identity(sample, message, route)
    first = message.first
    people = [f"{name[0]}:{message.header(name)[:200]}" for name in _PEOPLE if name in first]
    people = [line if line.isascii() else _ADDRESS.sub(_respelled, line) for line in people]
    if route.sender is not None:
        people.append(f"<{route.sender[:200]}>")
    sample.texts["SENDER"] = b" ".join("\n".join(people).encode().translate(MASK_DIGITS).split())

    marks = " ".join([first[name][:200] for name in _PROGRAM if name in first]).encode()
    date = first.get("date", "")[:60].encode()
    style = date[:-6].translate(_WEEKDAY_AND_MONTH).translate(MASK_DIGITS) + date[-6:]
    sample.texts["HEADERS"] = b" ".join((*marks.translate(MASK_DIGITS).split(), style))

    names = [name for name, _ in message.fields[route.own_fields :] if _is_authors(name[:60])]
    order = sample.tokens["HEADER_ORDER"] = " ".join(["^", *names, "$"]).encode().split()
    sample.tokens.setdefault("STRUCTURE", []).extend(order[1:-1])
