"""Brings a collected message back to what its sender wrote.

Ham from one collection against spam from another teaches where mail was collected. So only the
fields on an allow list stay, a list's marks go, and stand-ins for names are drawn at random.
"""

import random
import re
from collections import defaultdict

FIELD = re.compile(rb"^[!-9;-~]+:.*\n(?:[ \t].*\n)*", re.M)
FIRST_FIELD = re.compile(rb"^(?:Return-Path|Received|From|Delivered-To|[A-Z]\w+-[\w-]+): ", re.M)
SENDERS_OWN = re.compile(
    rb"(?:from|reply-to|subject|date|message-id|mime-version|content-[\w-]+|x-mailer|user-agent"
    rb"|list-unsubscribe(?:-post)?|feedback-id|in-reply-to|references|thread-(?:index|topic)"
    rb"|x-priority|importance|dkim-signature|auto-submitted):",
    re.I,
)
LIST_WRAPPER = re.compile(rb"\s*--(={15}\d+==)\n(.*?\n)\n(.*?)\n--\1", re.S)

_LIST_ADDRESS = re.compile(
    rb"(?im)^(?:list-post:\s*<mailto:|x-beenthere:\s*|x-mailing-list:\s*)([\w.-]+)@([\w.-]+)"
)
_LIST_FOOTER = re.compile(
    rb"^(?:_{40,}\s*\n\S+ mailing list.*\n(?:.+\n){1,3}"
    rb"|(?:--(?: |=20)\n)?You received this message because you are subscribed to the G(?:.+\n)+"
    rb"|To unsubscribe from this group(?:.+\n)+)",
    re.M,
)
_QUOTED = re.compile(rb"^(?:>.*|On .*wrote:)\n", re.M)
_STAND_INS = re.compile(rb"\[removed\]|redacted(?:\.com)?|baddomain|(?:m(?:ichael )?)?stowe", re.I)
# The names and addresses that are set aside for examples (RFC 2606, 5737), and their like.
_PLACEHOLDER = re.compile(rb"(?i)example|\b(?:test|fake)?user(?=[@=](?:example|email)\.)")
_PLACEHOLDER_NETWORK = re.compile(rb"\b(?:192\.0\.2|198\.51\.100|203\.0\.113)(?=\.\d)")


def made_up_word(rng: random.Random) -> str:
    count = rng.randint(2, 4)
    return "".join(rng.choice("bcdfghjklmnprstvwz") + rng.choice("aeiou") for _ in range(count))


def without_placeholders(raw: bytes, rng: random.Random) -> bytes:
    """Each message gets names and addresses of its own, so that nothing is learned of them."""
    names: dict[bytes, bytes] = defaultdict(lambda: made_up_word(rng).encode())
    network = b"%d.%d.%d" % (rng.randint(11, 99), rng.randrange(256), rng.randrange(256))
    raw = _PLACEHOLDER.sub(lambda match: names[match[0].lower()], raw)
    return _PLACEHOLDER_NETWORK.sub(network, raw)


def _without_list(
    address: re.Match[bytes], fields: list[bytes], body: bytes, to: bytes, rng: random.Random
) -> bytes:
    """As if it had been sent to the one person `to`."""
    name = rb"(?:linux-|driverdev-)?" + re.escape(
        re.sub(rb"^(?:linux|driverdev)-", b"", address[1])
    )
    site = re.escape(b".".join(address[2].split(b".")[-2:]))
    # Mailman puts its own address on mail from domains with a strict DMARC policy.
    its_own = re.compile(
        rb"(?is)list-|(?:from|reply-to):.*%b@|dkim-.*d=\S*(?:%b|sf\.net|emwd)" % (name, site)
    )
    tag = re.compile(rb"(?i)\[(?:%b|f2fs-dev)\] ?" % name)
    fields = [tag.sub(b"", field) for field in fields if not its_own.match(field)]
    if part := LIST_WRAPPER.match(body):
        fields = [field for field in fields if not field.lower().startswith(b"content-")]
        fields, body = fields + FIELD.findall(part[2]), part[3]
    # The lists' labels come from who answered whom, so the marks of an answer say too much.
    if b"\n>" in body and rng.random() < 0.5:
        fields = [re.sub(rb"(?i)^subject: re:", b"Subject:", field) for field in fields]
        fields = [f for f in fields if not f.lower().startswith((b"in-reply-to", b"references"))]
        body = _QUOTED.sub(b"", body)
    user, _, host = to.partition(b"@")
    raw = b"".join([*fields, b"\n", _LIST_FOOTER.sub(b"", body)])
    raw = re.sub(rb"(?i)(?:lists\.|vger\.|driverdev\.)?%b" % site, host, raw)
    return re.sub(rb"(?i)\b%b\b" % name, user, raw)


def as_sent(raw: bytes, rng: random.Random) -> bytes:
    """It has no route, and a recipient drawn at random."""
    user, host = made_up_word(rng).encode(), made_up_word(rng).encode() + b".com"
    raw = without_placeholders(raw, rng).replace(b"hxxp", b"http").replace(b"[.]", b".")
    head, _, body = _STAND_INS.sub(user, raw).partition(b"\n\n")
    fields = [field for field in FIELD.findall(head + b"\n") if SENDERS_OWN.match(field)]
    to = b"%b@%b" % (user, host)
    if address := _LIST_ADDRESS.search(head):
        return b"To: %b\n%b" % (to, _without_list(address, fields, body, to, rng))
    return b"".join([b"To: %b\n" % to, *fields, b"\n", body])
