"""Targets for DKIM, DMARC and ARC. A function in memory stands in for DNS."""

import asyncio
import contextlib
import re
from base64 import b64encode
from hashlib import sha256

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicNumbers
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from mailsift.lookups.auth.arc import check_arc
from mailsift.lookups.auth.canonical import SignedMail
from mailsift.lookups.auth.dkim import MAX_SIGNATURES, verify_signatures
from mailsift.lookups.auth.dkim_keys import choose_key
from mailsift.lookups.auth.dkim_syntax import Invalid, domain_name, parse_tags, split_message
from mailsift.lookups.auth.dmarc import check_dmarc
from mailsift.mail.mime import Message
from mailsift.mail.sender import from_mailbox

from .target import literals, samples, stretched, target

KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
RECORD = b"v=DKIM1; k=ed25519; t=s; p=" + b64encode(KEY.public_key().public_bytes_raw())
AUTHOR, BODY = b"from:Ann <ann@example.com>\r\n", b"At noon?\r\n"
SIGNER = b"a=ed25519-sha256; d=example.com; s=s"
COVERS = b"c=relaxed/relaxed; h=from; bh=" + b64encode(sha256(BODY).digest())
TAG_WORDS = (
    b"\r\n|\r\n |\r|; |=|; l=|; x=|; t=|; i=@|; h=|; c=simple|; q=|; k=rsa|; p=|; cv=pass|i=2"
    b"|rsa-sha256|rsa-sha1|\r\nFrom:|xn--|\xc3\x9f|\xe3\x80\x82|\xe2\x80\x8d|\xc2\xad|\xc2\xa0"
)


def _signed(covered, field):
    """The field with its signature. Both arguments are in the relaxed form already."""
    field += b"; b="
    return field + b64encode(KEY.sign(sha256(covered + field).digest())) + b"\r\n"


def signed_mail():
    signature = _signed(AUTHOR, b"dkim-signature:v=1; %s; %s" % (SIGNER, COVERS))
    return signature + AUTHOR + b"\r\n" + BODY


def sealed_mail():
    fields = b"arc-authentication-results:i=1; example.com; dmarc=pass header.from=example.com\r\n"
    fields += _signed(AUTHOR, b"arc-message-signature:i=1; %s; %s" % (SIGNER, COVERS))
    return _signed(fields, b"arc-seal:i=1; cv=none; " + SIGNER) + fields + AUTHOR + b"\r\n" + BODY


def answering(*records):
    async def txt(name):
        assert name and domain_name(name) == name  # nothing else may reach a resolver
        return records

    return txt


def _check_is_what_was_signed(raw):
    author = from_mailbox(Message(raw))
    assert author.address == "ann@example.com" or not author.plain
    assert raw[split_message(raw)[1] :].split() == BODY.split()


@target(lambda: [RECORD, "Bücher.example.".encode(), *literals("dkim")], TAG_WORDS)
def dkim_syntax(data):
    name = domain_name(data.decode(errors="replace"))
    assert name.isascii() and domain_name(name) == name
    with contextlib.suppress(Invalid):
        tags = parse_tags(data)
        assert parse_tags(";".join(map("=".join, tags.items())).encode()) == tags


def _keys():
    public = RSAPublicNumbers(65537, 2**1024 - 105).public_key()
    forms = PublicFormat.SubjectPublicKeyInfo, PublicFormat.PKCS1
    return [RECORD, *(public.public_bytes(Encoding.DER, form) for form in forms)]


@target(_keys, TAG_WORDS)
def dkim_keys(data):
    for record in (data, b"p=" + b64encode(data)):
        for algorithm, size in (("rsa-sha256", 128), ("ed25519-sha256", 64)):
            with contextlib.suppress(Invalid):
                choose_key([record]).check(algorithm, b"\2" * size, bytes(32))


@target(lambda: [b"a \t b \r\n\r\n \r\n", b"a\r\r\n\n", *samples()], b"\r\n|\r|\n| |\t")
def canonical(data):
    body = stretched(data, 140_000) if len(data) % 64 == 0 else data
    mail = SignedMail(body, b"", 0)
    for relaxed in (False, True):
        # RFC 6376, 3.4.3 and 3.4.4, word for word.
        lines = re.split(rb"\r?\n", body)
        if relaxed:
            lines = [re.sub(rb"[ \t]+", b" ", line).removesuffix(b" ") for line in lines]
        while lines and not lines[-1]:
            lines.pop()
        form = b"".join(line + b"\r\n" for line in lines) or (b"" if relaxed else b"\r\n")
        assert mail.body_hash(relaxed) == (sha256(form).digest(), len(form))


@target(lambda: [signed_mail()], TAG_WORDS)
def dkim(data):
    found = asyncio.run(verify_signatures(data, answering(RECORD)))
    assert len(found) <= MAX_SIGNATURES
    if any(one.result == "pass" for one in found):
        _check_is_what_was_signed(data)


@target(lambda: [sealed_mail()], TAG_WORDS)
def arc(data):
    result, vouched = asyncio.run(
        check_arc(data, "example.com", ["example.com"], answering(RECORD))
    )
    assert result in ("pass", "fail", "none")
    if vouched:
        assert result == "pass"
        _check_is_what_was_signed(data)


@target(
    lambda: [
        text + b"\nv=DMARC1; p=reject; sp=none" for text in (AUTHOR[5:-2], *literals("dmarc"))
    ],
    TAG_WORDS
    + b'|<|>|@|"|(|)|\\|,|v=DMARC1|; adkim=s|; aspf=s|; rua=|; np=|; psd=y|; t=y|quarantine|.co.uk',
)
def dmarc(data):
    author, *records = data.split(b"\n")
    domain = domain_name(from_mailbox(Message(b"From: " + author)).domain)
    assert domain_name(domain) == domain
    txt = answering(*records)
    result, policy = asyncio.run(check_dmarc(domain, "fail", domain, (), txt, txt))
    assert result in ("fail", "none", "permerror")  # no record lets mail pass without a proof
    assert policy in ("", "none", "quarantine", "reject")
