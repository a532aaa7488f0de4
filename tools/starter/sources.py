"""The public mail that the starter model may learn from, with the marks of its collectors masked.

Ham from one collection against spam from another teaches where mail was collected. So a message
is first brought back to what its sender wrote: no list wrapping, no redaction marks, no hops of
the collecting site, and a recipient drawn at random.
"""

import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from mailsift.config.settings import Config
from mailsift.errors import MailsiftError
from mailsift.features.extract import sample_of
from mailsift.features.groups import Sample
from mailsift.mail.values import Envelope


class Source(NamedTuple):
    fold: int  # sources of one fold are held out together when the signs get their points
    ham: int  # the most messages that are taken
    spam: int
    ham_weight: float = 1.0
    spam_weight: float = 1.0
    site: str = ""  # a pattern for the hosts of the collector
    wrapped: float = 0.0  # the share of a list's mail that stays as the list sent it
    notes: int = 0  # of its ham, which also serve as unfamiliar mail


SOURCES = {
    "household": Source(0, 130, 119, 4.0, 6.0, r"juliett\."),
    "campaigns": Source(1, 446, 0, site=r"mx\.google\.com"),
    "parcels": Source(2, 36, 0, 3.0),
    "notices": Source(3, 59, 0),
    "bounces": Source(4, 250, 0, 0.5),
    "classic-train": Source(4, 900, 600, 0.5, 0.4),
    "list-driverdev": Source(3, 500, 2000, site=r"lfdr\.de|osuosl\.org", wrapped=0.3),
    "list-jailhouse": Source(0, 300, 111, site=r"lfdr\.de", wrapped=0.3),
    "list-blinux": Source(1, 700, 0, site=r"lfdr\.de|redhat\.com|mimecast", wrapped=0.3, notes=300),
    "list-usrp": Source(2, 700, 0, site=r"lfdr\.de|emwd\.com", wrapped=0.3, notes=300),
    "list-osst": Source(4, 0, 1359, site=r"lfdr\.de|sourceforge\.(?:com|net)", wrapped=0.3),
    "personal-spam": Source(2, 0, 206, spam_weight=2.0),
    "redacted-spam": Source(1, 0, 1005),
    "body-advocacy": Source(4, 42, 0),
    "body-candidates": Source(2, 250, 0),
    "body-events": Source(0, 81, 0),
    "body-newsletters-pt": Source(4, 127, 0),
    "body-orders-es": Source(1, 45, 0),
    "body-pensions": Source(4, 200, 0),
    "body-retail-en": Source(0, 38, 0),
    "body-retail-fr": Source(2, 87, 0),
    "body-templates": Source(3, 56, 0),
    "body-university": Source(3, 250, 0),
}

_FIELD = re.compile(rb"^[!-9;-~]+:.*\n(?:[ \t].*\n)*", re.M)
_FIRST_FIELD = re.compile(rb"^(?:Return-Path|Received|From|Delivered-To|[A-Z]\w+-[\w-]+): ", re.M)
_COLLECTORS = re.compile(rb"arc-|x-google-smtp-source|x-forwarded-|x-authentication-w", re.I)
_LIST_FIELD = re.compile(
    rb"list-|x-beenthere|x-mailman|precedence|errors-to|sender|return-path|mailing-list|cc:"
    rb"|archived-at|message-id-hash|x-message-id-hash|x-google-group|x-original|x-mimecast"
    rb"|x-content-filtered|x-loop|x-headers-end|dkim-signature.*d=(?:\S*sourceforge|sf\.net|emwd)",
    re.I | re.S,
)
_LIST_NAME = re.compile(
    rb"osst-users|usrp-users|blinux-list|jailhouse-dev|(?:driverdev-)?devel(?=@)", re.I
)
_LIST_HOST = re.compile(
    rb"lists\.sourceforge\.net|(?:driverdev\.)?(?:linuxdriverproject|osuosl)\.org", re.I
)
_LIST_TAG = re.compile(rb"\[(?:osst|usrp)-users\] ?| via (?:osst|usrp)-users", re.I)
_FOOTER = re.compile(
    rb"^(?:_{40,}\n\S+ mailing list.*\n(?:.+\n){1,2}"
    rb"|--(?: |=20)\nYou received this message because(?:.+\n)+"
    rb"|To unsubscribe from this group(?:.+\n)+)",
    re.M,
)
_MAILMAN_PART = re.compile(rb"\s*--(={15}\d+==)\n(.*?\n)\n(.*?)\n--\1", re.S)
_STAND_INS = re.compile(rb"\[removed\]|redacted(?:\.com)?|baddomain|(?:m(?:ichael )?)?stowe", re.I)
# The names and addresses that are set aside for examples (RFC 2606, 5737), and their like.
_PLACEHOLDER = re.compile(rb"(?i)example|\b(?:test|fake)?user(?=[@=](?:example|email)\.)")
_PLACEHOLDER_NETWORK = re.compile(rb"\b(?:192\.0\.2|198\.51\.100|203\.0\.113)(?=\.\d)")
_QUOTED = re.compile(rb"^(?:>.*|On .*wrote:)\n", re.M)
_ANSWER = re.compile(rb"^in-reply-to:", re.I | re.M)
_NEEDS_SENDER = re.compile(
    r"NO_SENDER|NO_VISIBLE_RECIPIENT|FROM_IS_TO|LOOKALIKE_SENDER|LINK_HOME|SENT_|NAME_POSES"
    r"|REPLY_TO_|_ELSEWHERE|^NAME_|SENDER_|OWN_DOMAIN"
)


def made_up_word(rng: random.Random) -> str:
    count = rng.randint(2, 4)
    return "".join(rng.choice("bcdfghjklmnprstvwz") + rng.choice("aeiou") for _ in range(count))


def read_source(folder: Path, name: str) -> Iterator[tuple[bytes, bool]]:
    """Each message as it was delivered, and whether it is spam."""
    index = folder / f"{name}.index"
    if not index.exists():
        raise MailsiftError(f"{index} is missing: unpack {name} with bench.corpora")
    for line in index.read_text().splitlines():
        label, path = line.split(maxsplit=1)
        raw = (folder / path).read_bytes().replace(b"\r\n", b"\n")
        # Some of these files open with the log of the program that saved them.
        if name == "household" and (first := _FIRST_FIELD.search(raw)):
            raw = raw[first.start() :]
        yield raw, label == "spam"


def choose(folder: Path, name: str) -> list[tuple[bytes, bool]]:
    """A source's share of the training mail. Ham that opens a conversation is preferred."""
    rng, source = random.Random(name), SOURCES[name]
    mail = list(read_source(folder, name))
    spam = [message for message in mail if message[1]]
    ham = [message for message in mail if not message[1]]
    ham.sort(key=lambda message: rng.random() * (3 if _ANSWER.search(message[0][:20000]) else 1))
    return ham[: source.ham] + rng.sample(spam, min(source.spam, len(spam)))


def _without_site(fields: list[bytes], site: str) -> list[bytes]:
    """The fields from the hop at which the message reached the collector."""
    pattern = re.compile(rb"received:.*\bby\s+\S*(?:%b)" % site.encode(), re.I | re.S)
    hops = [number for number, field in enumerate(fields) if pattern.match(field)]
    if site == SOURCES["household"].site:
        relayed = [number for number in hops if b"from hotel." in fields[number]]
        return [field for number, field in enumerate(fields) if number not in relayed]
    return fields[hops[-1] :] if hops else fields


def _unwrapped(fields: list[bytes], body: bytes, rng: random.Random) -> tuple[list[bytes], bytes]:
    """A list's message as if it had been sent to one person."""
    fields = [_LIST_TAG.sub(b"", field) for field in fields if not _LIST_FIELD.match(field)]
    if part := _MAILMAN_PART.match(body):
        fields = [field for field in fields if not field.lower().startswith(b"content-")]
        fields, body = fields + _FIELD.findall(part[2]), part[3]
    # The lists' labels come from who answered whom, so the marks of an answer say too much.
    if rng.random() < 0.5:
        fields = [
            re.sub(rb"(?i)^subject: re:", b"Subject:", field) if b"\n>" in body else field
            for field in fields
            if b"\n>" not in body or not field.lower().startswith((b"in-reply-to", b"references"))
        ]
        body = _QUOTED.sub(b"", body)
    return fields, _FOOTER.sub(b"", body)


def _drop(sample: Sample, group: str, unwanted: Callable[[str], object]) -> None:
    sample.tokens[group] = [t for t in sample.tokens.get(group, []) if not unwanted(t.decode())]


def without_placeholders(raw: bytes, rng: random.Random) -> bytes:
    """Each message gets names and addresses of its own, so that nothing is learned of them."""
    names: dict[bytes, bytes] = defaultdict(lambda: made_up_word(rng).encode())
    network = b"%d.%d.%d" % (rng.randint(11, 99), rng.randrange(256), rng.randrange(256))
    raw = _PLACEHOLDER.sub(lambda match: names[match[0].lower()], raw)
    return _PLACEHOLDER_NETWORK.sub(network, raw)


def body_sample(raw: bytes, config: Config) -> Sample:
    """The text, markup and links alone."""
    features = replace(config.features, routing=False, attachments=False)
    sample = sample_of(raw, Envelope(), features, config)
    for group in ("SIGNALS", "SIGNAL_PAIRS"):
        _drop(sample, group, lambda token: "HTML_ONLY" in token or "LINK_ELSEWHERE" in token)
    return sample


def masked_sample(raw: bytes, spam: bool, name: str, rng: random.Random, config: Config) -> Sample:
    """The features of a training message, without what gives its source away."""
    source, raw = SOURCES[name], without_placeholders(raw, rng)
    if name.startswith("body-"):
        return body_sample(raw, config)
    user, host = made_up_word(rng).encode(), made_up_word(rng).encode() + b".com"
    if name == "redacted-spam":
        raw = raw.replace(b"hxxp", b"http").replace(b"[.]", b".")
    head, _, body = _STAND_INS.sub(user, raw).partition(b"\n\n")
    fields = [field for field in _FIELD.findall(head + b"\n") if not _COLLECTORS.match(field)]
    wrapped = rng.random() < source.wrapped
    if source.site and not wrapped:
        fields = _without_site(fields, source.site)
    unwrap = name.startswith("list-") and not wrapped
    if unwrap:
        fields, body = _unwrapped(fields, body, rng)
    # Mailman puts the list's address on mail from domains with a strict DMARC policy.
    lost_sender = name == "personal-spam" or (
        unwrap and any(f.startswith(b"From:") and _LIST_NAME.search(f) for f in fields)
    )
    if not wrapped:
        to = b"To: %b@%b\n" % (user, host)
        fields = [to if f[:3].lower() == b"to:" and b"@" in f else f for f in fields]
    raw = b"".join([*fields, b"\n", body])
    if unwrap:
        raw = _LIST_HOST.sub(host, _LIST_NAME.sub(user, raw))

    sample = sample_of(raw, Envelope(), config.features, config)
    # The recipient is the collector, or made up.
    _drop(sample, "IDENTITY", lambda token: token.startswith("to:"))
    if lost_sender:
        sample.texts.pop("SENDER", None)
        _drop(sample, "IDENTITY", lambda token: not token.startswith("link:"))
        _drop(sample, "SIGNALS", _NEEDS_SENDER.search)
        _drop(sample, "SIGNAL_PAIRS", _NEEDS_SENDER.search)
    return sample
