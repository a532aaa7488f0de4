"""The milter, in the dialogue of Stalwart's crates/smtp/src/inbound/milter/message.rs."""

import re

import dkim
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from msgspec.structs import replace

from mailsift.config.settings import Actions, Limits, Signing, SigningKey
from mailsift.mail.values import Verdict
from mailsift.milter.protocol.server import MilterServer
from mailsift.milter.signing import key_record
from tests.support.milter import negotiation, read_packet, steps, wire
from tests.support.spamd import Spamd

HEAD = b"From: ann@example.org\r\nTo:b@example.test\r\nSubject: a\r\n\tlong one \r\n\r\n"
MAIL = HEAD + b"At noon?\r\n"


def talk(packets, **tables):
    """The replies, and what was scanned."""
    with Spamd(Verdict(True, 7.0, 0.97, 5.0, own_id="us.test"), entrance=MilterServer) as milter:
        milter.config = replace(milter.config, **tables)
        with milter.connect() as client, client.makefile("rb") as stream:
            client.sendall(wire([*packets, (b"Q", b"")]))
            replies = [(each[:1], each[1:]) for each in iter(lambda: read_packet(stream), b"")]
    return replies, milter.seen


def fields_of(raw):
    head, _, body = raw.partition(b"\r\n\r\n")
    return [field.split(b":", 1) for field in re.split(rb"\r\n(?![ \t])", head)], body


def dialogue(name, ptr, fields, body, login):
    connect, helo, *rest = steps(
        "out.example", "203.0.113.9", "ann@example.org", ["b@example.test"], fields, body
    )
    about = b"D", b"C{daemon_name}\0%s\0{client_ptr}\0%s\0" % (name, ptr)
    return [about, connect, helo, (b"D", b"M{auth_authen}\0%s\0" % login), *rest]


def stalwart(raw, login=b"", ptr=b"out.example", name=b"Stalwart v0.16.0", repeats=True):
    fields, body = fields_of(raw)
    text = [(n, v.strip() if v.decode(errors="ignore").encode() == v else b"") for n, v in fields]
    return [negotiation(0x42), *dialogue(name, ptr, text, raw if repeats else body, login)]


def postfix(raw):
    return [negotiation(), *dialogue(b"mx.example.test", b"out.example", *fields_of(raw), b"")]


@pytest.mark.parametrize("name", [b"Stalwart v0.16.0", b"Stalwart Mail Server v0.8.0"])
@pytest.mark.parametrize(
    "raw",
    [MAIL, HEAD, MAIL + b"more\r\n" * 30_000, b"X-Old: caf\xe9\r\n" + MAIL, HEAD + MAIL],
    ids=["plain", "no body", "many packets", "latin-1", "header in the body"],
)
def test_the_scan_gets_what_it_gets_from_postfix(raw, name):
    scanned = talk(stalwart(raw, name=name))[1]
    assert scanned == talk(postfix(raw))[1]
    assert scanned[0][0] == raw


def test_through_another_server_a_repeated_header_hides_nothing():
    raw = HEAD + HEAD[:-2] + b"{daemon_name}: Stalwart v0.16.0 cheap pills\r\n\r\nHello\r\n"
    assert talk(postfix(raw))[1][0][0] == raw


def test_a_stalwart_that_sends_only_the_body_loses_no_header():
    raw = b"From: ann@example.org\r\n\r\nAt noon?\r\n"
    assert talk(stalwart(raw, repeats=False))[1][0][0] == raw


def test_the_helo_does_not_pass_for_a_reverse_name():
    envelope = talk(stalwart(MAIL, ptr=b"unknown"))[1][0][1]
    assert (envelope.client_name, envelope.helo) == (None, "out.example")


@pytest.mark.parametrize(("room", "scans"), [(0, 1), (-1, 0)])
def test_the_header_counts_once_towards_the_size_limit(room, scans):
    assert len(talk(stalwart(MAIL), limits=Limits(message_size=len(MAIL) + room))[1]) == scans


def test_a_value_that_stalwart_withholds_is_neither_trusted_nor_erased():
    raw = b"Authentication-Results: us.test; dkim=pass (\xe9)\r\nSubject: caf\xe9\r\n\r\nHi\r\n"
    replies = talk(stalwart(raw), actions=Actions(subject_tag="[SPAM]"))[0]
    changes = [data[4:] for command, data in replies if command == b"m"]
    assert changes == [b"Authentication-Results\0\0"]


def test_the_signature_holds_for_the_message_that_stalwart_sends():
    key = Ed25519PrivateKey.generate()
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    signing = Signing(
        keys=(SigningKey(domain="example.org", selector="s", file="", secret=secret),)
    )
    replies = talk(stalwart(MAIL, login=b"ann@example.org"), signing=signing)[0]
    (field,) = (data[4:-1].replace(b"\0", b": ") for command, data in replies if command == b"i")
    assert b"\n" not in field.replace(b"\r\n", b"")
    assert dkim.verify(field + b"\r\n" + MAIL, dnsfunc=lambda name, timeout: key_record(key))
