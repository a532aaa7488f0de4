"""DKIM signing: key files, settings, who may sign, the command, reloading and `doctor`."""

import base64
import codecs
import smtplib

import dkim
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
)

from mailsift.admin.signing_checkup import examine_signing
from mailsift.config.file import load_config, parse_config
from mailsift.config.settings import Rspamd, Signing
from mailsift.config.signing import read_key, with_keys
from mailsift.errors import MailsiftError
from mailsift.mail.raw_fields import raw_fields
from mailsift.milter.signing import NotSigned, key_record, keys_for
from mailsift.milter.submitter import Submitter, submitter_of, take_login
from tests.support.cli import mailsift, refusal
from tests.support.dns import Stub, txt
from tests.support.ports import free_port
from tests.support.rspamd import HAM, Listener
from tests.support.waiting import eventually

RSA = rsa.generate_private_key(65537, 2048)
ED, OTHER = (ed25519.Ed25519PrivateKey.from_private_bytes(bytes([n]) * 32) for n in (200, 201))
SODIUM = ED.private_bytes_raw() + ED.public_key().public_bytes_raw()
NAME = "s._domainkey.example.org"
MAIL = b"From: ann@example.org\r\nSubject: Lunch\r\n\r\nAt noon?\r\n"


def saved(key, encoding=Encoding.PEM, form=PrivateFormat.PKCS8, encryption=None):
    return key.private_bytes(encoding, form, encryption or NoEncryption())


def entry(domain="example.org", selector="s"):
    return f'[[signing.keys]]\ndomain = "{domain}"\nselector = "{selector}"\nfile = "key"\n'


def settings(folder, text):
    (folder / "key").touch(0o600)
    (folder / "key").write_bytes(saved(ED))
    return parse_config(text.encode(), folder / "mailsift.toml")


def verifies(raw, record):
    return dkim.verify(raw, dnsfunc=lambda name, timeout: record)


TEXT_FILES = {
    "pkcs8": (RSA, saved(RSA)),
    "pkcs1": (RSA, saved(RSA, form=PrivateFormat.TraditionalOpenSSL)),
    "base64": (RSA, base64.encodebytes(saved(RSA, Encoding.DER))),
    "ed25519": (ED, saved(ED)),
    "rspamd": (ED, base64.b64encode(SODIUM)),
    "dkimpy": (ED, base64.b64encode(SODIUM[:32])),
}


@pytest.mark.parametrize("kind", TEXT_FILES)
def test_a_key_file_is_read_however_it_was_saved(tmp_path, kind):
    key, data = TEXT_FILES[kind]
    for variant in (data, codecs.BOM_UTF8 + (b"\n" + data + b"\n").replace(b"\n", b" \r\n\r\n")):
        (tmp_path / "key").write_bytes(variant)
        assert read_key(tmp_path / "key").public_key() == key.public_key()


@pytest.mark.parametrize("data", [SODIUM, saved(ED, Encoding.DER)], ids=["rspamd", "der"])
def test_a_binary_key_file_is_read(tmp_path, data):
    (tmp_path / "key").write_bytes(data)
    assert read_key(tmp_path / "key").public_key() == ED.public_key()


BAD_FILES = {
    "empty": (b"", "not a private key"),
    "record": (key_record(RSA).encode(), "not a private key"),
    "cut": (saved(RSA)[:900], "not a private key"),
    "halves": (base64.b64encode(SODIUM[::-1]), "not a private key"),
    "locked": (saved(ED, encryption=BestAvailableEncryption(b"x")), "passphrase"),
    "curve": (saved(ec.generate_private_key(ec.SECP256R1())), "only RSA and Ed25519"),
    "huge": (b"A" * 70_000, "at most 64 KiB"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_key_file_is_named_with_its_fault(tmp_path, kind):
    data, fault = BAD_FILES[kind]
    (tmp_path / "key").write_bytes(data)
    with pytest.raises(MailsiftError, match=f"{tmp_path}/key: .*{fault}"):
        read_key(tmp_path / "key")


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (entry() + entry("Example.ORG.", "S"), "named twice"),
        (entry("ann@example.org"), "not a domain"),
        (entry(selector="a; x=1"), "not a selector"),
        (entry() + 'secret = "x"', "secrets are not kept here"),
        ('signing.logins = { "example.net" = ["ann"] }', "example.net has no key"),
        ('signing.networks = ["0.0.0.0/0"]', "strangers"),
    ],
)
def test_bad_settings_are_refused(tmp_path, text, fault):
    with pytest.raises(MailsiftError, match=rf"signing\.\w+: .*{fault}"):
        settings(tmp_path, text)


@pytest.mark.parametrize(
    ("login", "author", "signer"),
    [
        ("Ann@Example.ORG", "Ann <ann@EXAMPLE.org>", "example.org"),
        ("ann@example.org", "ann@a.example.org", "example.org"),
        ("ann@example.org", "ann@shop.example.org", None),
        ("ann@shop.example.org", "ann@shop.example.org", "shop.example.org"),
        ("ann@shop.example.org", "ann@example.org", None),
        ("ann@badexample.org", "ann@badexample.org", None),
        ("example.org", "ann@example.org", None),
        ("bob", "ann@example.org", "example.org"),
        ("bob@example.com", "ann@example.org", None),
        ("eve@example.net", "ann@example.org", "example.org"),
        ("anyone", "ann@bücher.example", "xn--bcher-kva.example"),
        ("ann@example.org", "ann@example.org, eve@example.com", None),
        ("ann@example.org", "ann@example.org\r\nFrom: ann@shop.example.org", None),
    ],
)
def test_a_login_signs_only_for_a_domain_that_it_may_use(tmp_path, login, author, signer):
    text = '[signing.logins]\n"example.org" = ["Bob", "@example.net"]\n"bücher.example" = ["*"]\n'
    keys = entry() + entry("shop.example.org") + entry("bücher.example")
    signing = with_keys(settings(tmp_path, text + keys))[0].signing
    raw, submitter = f"From: {author}\r\n\r\nHi\r\n".encode(), Submitter("login", login)
    if signer:
        assert [key.domain for key in keys_for(signing, raw, submitter)] == [signer]
    else:
        with pytest.raises(NotSigned):
            keys_for(signing, raw, submitter)
    assert "PRIVATE" not in repr(signing)


@pytest.mark.parametrize(
    ("client", "received", "local"),
    [
        ("127.0.0.1", [], True),
        ("10.0.0.5", [b" by web (Postfix, from userid 33)\n\tid 1A"], True),
        ("127.0.0.1", [b" from web (web [10.0.0.5])\n\tby mx"], True),
        ("10.0.1.5", [], False),
        (None, [], False),
        ("127.0.0.1", [b" from a (a [127.0.0.1]) by b", b" from c (c [192.0.2.1]) by a"], False),
        ("127.0.0.1", [b" from [127.0.0.1] (unknown [192.0.2.1])\n\tby mx"], False),
        ("127.0.0.1", [b" from somewhere by mx"], False),
        ("127.0.0.1", [b" from [127.0.0.1] (unknown [unknown]) by mx"], False),
        ("127.0.0.1", [b" from [127.0.0.1]%s (a [192.0.2.1]) by mx" % (b"a" * 9000)], False),
        ("127.0.0.1", [b" from a (a [127.0.0.1]) by b (c [192.0.2.1]) by mx"], False),
        ("127.0.0.1", [" from a\u2003[127.0.0.1] (a [192.0.2.1]) by mx".encode()], False),
    ],
)
def test_mail_is_local_only_if_every_hop_is_declared(client, received, local):
    fields = [(b"Received", value) for value in received]
    signing = Signing(networks=("127.0.0.1", "10.0.0.0/24"))
    assert submitter_of(signing, None, client, fields.copy).kind == (
        "local" if local else "unknown"
    )
    assert submitter_of(Signing(), None, client, fields.copy).kind == "unknown"


STRANGER = b"Received: from a (a [192.0.2.1]) by mx with ESMTP id 1\n"
REDIRECT = b"X-Sieve: Pigeonhole\nX-Sieve-Redirected-From: eve@example.net\n"


@pytest.mark.parametrize(
    ("head", "kind"),
    [
        (b"Received: from a (a [127.0.0.1]) by mx with ESMTPSA id 1\n", "earlier"),
        (b"Received: from a ([127.0.0.1] helo=a) by mx with esmtpa (Exim 4.96) id 1\n", "earlier"),
        (b"Received: from a (a [127.0.0.1]) (authenticated bits=0) by mx with ESMTP\n", "earlier"),
        (REDIRECT, "earlier"),
        (REDIRECT + STRANGER, "earlier"),
        (b"X-Sieve: Pigeonhole\n", "script"),
        (STRANGER + REDIRECT, "unknown"),
        (STRANGER.replace(b"ESMTP", b"ESMTPSA"), "unknown"),
    ],
)
def test_the_whole_route_says_who_submitted_it(head, kind):
    fields = raw_fields(head + MAIL)
    signing = Signing(networks=("127.0.0.1",))
    assert submitter_of(signing, None, "127.0.0.1", fields.copy).kind == kind


def test_a_login_counts_only_in_the_top_field_and_with_this_queue_id():
    line = b"\t(Authenticated sender: ann@example.org)\r\n"
    raw = b"Received: from a (a [192.0.2.1])\r\n%s\tby mx (Postfix) with ESMTPSA id 1A\r\n" % line
    assert take_login(raw + MAIL, "1A") == ("ann@example.org", raw.replace(line, b"") + MAIL)
    for text, queue_id in ((raw, "2B"), (raw, None), (STRANGER + raw, "1A")):
        assert take_login(text, queue_id) == (None, text)


@pytest.mark.parametrize("claim", [{"User": "ann@example.org"}, {"IP": "127.0.0.1"}])
def test_rspamds_port_signs_only_with_the_password(tmp_path, claim):
    signing = with_keys(settings(tmp_path, f'signing.networks = ["127.0.0.1"]\n{entry()}'))[
        0
    ].signing
    with Listener(HAM) as listener:
        for password, given, status in ((None, "", 403), ("x", "", 401), ("x", "y", 401)):
            listener.set(signing=signing, rspamd=Rspamd(password=password))
            code, answer = listener.post(MAIL, claim | {"Password": given})
            assert (code, answer["action"], "dkim-signature" in answer) == (
                status,
                "soft reject",
                False,
            )
        assert listener.feedback.outgoing == []
        value = listener.post(MAIL, claim | {"Password": "x"})[1]["dkim-signature"]
    assert verifies(f"DKIM-Signature: {value}\r\n".encode() + MAIL, key_record(ED))


def test_the_command_makes_a_key_once_and_prints_what_to_publish_and_to_set(tmp_path):
    config = tmp_path / "mailsift.toml"
    config.touch()
    first = mailsift("dkim", "Example.org", "--config", config)
    config.write_bytes(first.stderr[first.stderr.index(b"[[") :])
    again = mailsift("dkim", "example.org", "--config", config)
    assert (again.stdout, again.stderr) == (first.stdout, b"")
    assert (tmp_path / "state/dkim/example.org.rsa.key").stat().st_mode & 0o777 == 0o600
    with Stub([first.stdout.decode().replace(" IN ", " ")]) as stub:
        config.write_text(f'dns.resolver = "{stub.address}"\n[milter]\n{config.read_text()}')
        assert [finding.status for finding in examine_signing(load_config(config))] == ["ok"]
    assert "not a domain" in refusal(mailsift("dkim", "../x", "--config", config))


@pytest.mark.parametrize(
    ("records", "status", "detail"),
    [
        ([key_record(ED)], "ok", "matches"),
        ([], "failed", "has no TXT"),
        ([key_record(ED), key_record(OTHER)], "failed", "has 2 TXT"),
        ([key_record(OTHER)], "failed", "another key"),
        ([key_record(RSA)], "failed", "another key"),
        (["v=DKIM1; p="], "failed", "revoked"),
        ([key_record(ED) + "; t=y"], "warning", "a test"),
        (None, "warning", "no answer"),
    ],
    ids=range(8),
)
def test_doctor_compares_the_published_key(tmp_path, records, status, detail):
    lines = [txt(NAME, record) for record in records or ()]
    with Stub(lines, lambda *_: "servfail" if records is None else None) as stub:
        config = settings(tmp_path, f'dns.resolver = "{stub.address}"\n[milter]\n{entry()}')
        (finding,) = examine_signing(config)
    assert (finding.status, detail in finding.detail) == (status, True)
    assert (key_record(ED) in finding.remedy) == (status == "failed")


def test_doctor_finds_a_key_that_is_unused_exposed_or_out_of_reach(tmp_path):
    config = settings(tmp_path, f"dns.enabled = false\n{entry()}")
    (tmp_path / "key").chmod(0o644)
    assert [each.status for each in examine_signing(config)] == ["failed", "skipped", "warning"]
    assert "cannot read" in [*examine_signing(config, lambda _: False)][-1].detail
    (tmp_path / "key").unlink()
    assert "No such file" in [*examine_signing(config)][-1].detail


def test_the_daemon_follows_a_key_file_and_defers_while_it_is_bad(site):
    port, key = free_port(), site.folder / "key"
    key.write_bytes(saved(RSA))
    own = f'[outgoing]\nlisten = "127.0.0.1:{port}"\n[signing]\nnetworks = ["127.0.0.1"]\n'
    site.config.write_text(site.settings(5) + own + entry())
    site.start()

    def signed_by(private):
        with smtplib.SMTP("127.0.0.1", port, "client.example", timeout=30) as client:
            client.ehlo()
            client.docmd("XFORWARD", "SOURCE=LOCAL")
            try:
                client.sendmail("ann@example.org", ["bob@example.net"], MAIL)
            except smtplib.SMTPDataError as error:
                assert error.smtp_code == 451
                return None
        raw = site.delivered[-1]
        return (b"a=rsa" in raw) == (private is RSA) and verifies(raw, key_record(private))

    assert signed_by(RSA)
    key.write_bytes(b"half a key")
    site.logged("not a private key")
    eventually(lambda: signed_by(RSA) is None)
    key.write_bytes(base64.b64encode(SODIUM))
    eventually(lambda: signed_by(ED))
