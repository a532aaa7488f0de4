"""DKIM signatures, as dkimpy and OpenDKIM find them after a real Postfix has delivered the mail.

The key of example.org is OpenDKIM's own making. Both verifiers are handed the records.
"""

import re
import subprocess

import dkim
import pytest

from tests.support import needs
from tests.support.cli import mailsift
from tests.support.postfix import EIGHT_BIT, HEAD, deliver

OUTSIDE = "ADDR=203.0.113.9 NAME=mail.example.net"
PLAIN = HEAD + b"\r\nHi\r\n"
AWKWARD = {
    "plain": PLAIN,
    "eightbit": EIGHT_BIT,
    "bodiless": HEAD + b"\r\n",
    "spaces": HEAD + b"Cc:c@example.test,\r\n \t d@example.test \r\n\r\n a \t b \r\n.\r\n\r\n\r\n",
    "twice": HEAD + b"To: c@example.test\r\n\r\nHi\r\n",
    "utf8": "From: Zoë <zoe@example.org>\r\nSubject: ça va\r\n\r\nOui\r\n".encode(),
    "bounce": PLAIN,
    "large": HEAD + b"\r\n" + b"a line  of text \r\n" * 30_000,
    "references": HEAD + b"References:" + b" <0123456789@example.org>" * 200 + b"\r\n\r\nHi\r\n",
    "subdomain": PLAIN.replace(b"@example.org", b"@news.example.org"),
}
CLAIM = b"Received: from a (a [127.0.0.1])\r\n\t(Authenticated sender: ann@example.org)\r\n"
OTHERS = {  # with what Postfix knows of the client
    "granted": (PLAIN, f"{OUTSIDE} LOGIN=bob"),
    "local": (PLAIN, "ADDR=127.0.0.1"),
    "neighbour": (PLAIN, f"{OUTSIDE} LOGIN=eve@example.net"),
    "stranger": (PLAIN, OUTSIDE),
    "claimed": (CLAIM + b"\tby b (Postfix) with ESMTPSA id 1A\r\n" + PLAIN, OUTSIDE),
}
SETUP = """
postconf -e smtpd_authorized_xclient_hosts=127.0.0.1 smtpd_sasl_authenticated_header=yes
postconf -M '127.0.0.1:2529/inet=127.0.0.1:2529 inet n - n - - smtpd'
postconf -P '127.0.0.1:2529/inet/content_filter=scan:[127.0.0.1]:10027'
postconf -P '127.0.0.1:10026/inet/smtpd_milters=inet:127.0.0.1:11332'
"""
SETTINGS = """workers = 1
[proxy]
[milter]
[outgoing]
relay = "127.0.0.1:2525"
[signing]
networks = ["127.0.0.1"]
logins = {{ "example.org" = ["bob"] }}
keys = [
    {{ domain = "example.org", selector = "old", file = "{0}/old.private" }},
    {{ domain = "example.org", selector = "new", file = "{0}/new.key" }},
]
"""
ROUTES = ["milter", "listener"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    genkey = [needs.program("opendkim-genkey"), "-D", folder, "-d", "example.org", "-s", "old"]
    subprocess.run(genkey, check=True)
    (folder / "empty.toml").touch()
    options = ["--config", folder / "empty.toml", "--key", folder / "new.key"]
    made = mailsift("dkim", "example.org", "--algorithm", "ed25519", *options)
    zones = {"old": (folder / "old.txt").read_text(), "new": made.stdout.decode()}
    mail = {name: (raw, f"{OUTSIDE} LOGIN=ann@example.org") for name, raw in AWKWARD.items()}
    mail |= OTHERS
    result = deliver(
        {name: raw for name, (raw, _) in mail.items()},
        SETUP,
        config=SETTINGS.format(folder),
        ports={"milter": 2528, "listener": 2529, "returned": 2526},
        xclient={name: client for name, (_, client) in mail.items()},
    )
    result.settings = SETTINGS.format(folder)
    result.records = {
        f"{selector}._domainkey.example.org": "".join(re.findall('"(.*?)"', zone))
        for selector, zone in zones.items()
    }
    return result


def with_each_signature(raw):
    """The message once for each of its signatures, since OpenDKIM reports on one only."""
    field = re.compile(rb"(?m)^DKIM-Signature:.*\n(?:\t.*\n)*")
    return [signature + field.sub(b"", raw) for signature in field.findall(raw)]


def dkimpy_accepts(raw, records, _folder):
    return dkim.verify(raw, dnsfunc=lambda name, timeout: records[name.decode().rstrip(".")])


def opendkim_accepts(raw, records, folder):
    (folder / "records").write_text("".join(f"{n} {text}\n" for n, text in records.items()))
    (folder / "conf").write_text(f"Mode v\nTestPublicKeys {folder}/records\n")
    (folder / "mail").write_bytes(raw.replace(b"\n", b"\r\n"))
    command = [needs.program("opendkim"), "-x", folder / "conf", "-t", folder / "mail"]
    said = subprocess.run(["unshare", "--net", *command], capture_output=True, timeout=30)
    return bool(re.search(rb"verification \(.*\) succeeded", said.stdout))


@pytest.mark.parametrize("accepts", [dkimpy_accepts, opendkim_accepts])
@pytest.mark.parametrize("route", ROUTES)
def test_both_signatures_verify_until_the_mail_is_changed(run, route, accepts, tmp_path):
    box = getattr(run, route)
    for name in (*AWKWARD, "granted", "local"):
        assert re.findall(rb" a=(\w+)-sha256;", box[name]) == [b"rsa", b"ed25519"], name
        assert b"X-Spam" not in box[name]
        for raw in with_each_signature(box[name]):
            assert accepts(raw, run.records, tmp_path), name
    for raw in with_each_signature(box["plain"]):
        assert not accepts(raw + b"More\n", run.records, tmp_path)
        assert not accepts(b"Reply-To: eve@example.net\n" + raw, run.records, tmp_path)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", ["neighbour", "stranger", "claimed"])
def test_others_get_no_signature(run, route, name):
    assert b"DKIM-Signature" not in getattr(run, route)[name]
    assert "does not let 'eve@example.net' use example.org" in run.log


def test_mail_that_a_filter_hands_back_from_loopback_is_signed_only_if_it_began_there(run):
    assert run.returned.keys() == run.sent.keys()
    assert [name for name, raw in run.returned.items() if b"DKIM-Signature" in raw] == ["local"]


@pytest.mark.parametrize("trust", ["sendmail = true", 'networks = ["127.0.0.1"]'])
@pytest.mark.parametrize("route", ROUTES)
def test_mail_from_sendmail_is_signed_unless_it_came_from_outside(run, route, trust, tmp_path):
    setup = "postconf -M 'pickup/unix=pickup unix n - n 60 1 pickup'\n"
    if route == "milter":
        guide = (needs.ROOT / "docs/guide/signing.md").read_text()
        setup += re.search("postconf .*non_smtpd_milters.*", guide)[0]
    else:
        setup += "postconf -P 'pickup/unix/content_filter=scan:[127.0.0.1]:10027'"
    arrival = b"Received: from a (a [203.0.113.9])\r\n\tby mx.example.test (Postfix) id 1A\r\n"
    sent = {"cron": PLAIN, "redirected": arrival + PLAIN}
    config = run.settings.replace('networks = ["127.0.0.1"]', trust)
    result = deliver(sent, setup, config=config, ports={"sendmail": 0, "loopback": 2528})
    box = result.sendmail
    assert (b"DKIM-Signature" in result.loopback["cron"]) == ("networks" in trust)
    verified = [dkimpy_accepts(r, run.records, tmp_path) for r in with_each_signature(box["cron"])]
    assert verified == [True, True]
    assert b"DKIM-Signature" not in box["redirected"]
