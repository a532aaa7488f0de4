"""The daemon behind a real Postfix, set up by the shipped snippets, delivering into a Maildir.

Every message also takes a port without a filter, which shows what Postfix alone makes of it.
A sample of the `classic` track is sent; MAILSIFT_ALL_MAIL=1 sends all of its test messages.
"""

import base64
import email
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import dkim
import needs
import pytest

GTUBE = b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
HEAD = b"From: a@example.org\r\nTo: b@example.test\r\nSubject: hello\r\n"
EIGHT_BIT = (
    HEAD + b"MIME-Version: 1.0\r\nContent-Type: text/plain; charset=utf-8\r\n"
    b"Content-Transfer-Encoding: 8bit\r\n\r\nGr\xc3\xbc\xc3\x9fe \r\n.\r\n"
    + b"long " * 900
    + b"\r\n"
)
WRITTEN = {
    "gtube": b"X-Spam-Status: No\r\n" + HEAD + b"\r\n" + GTUBE + b"\r\n",
    "forged": b"x-spam-flag: YES\r\nX-Spam-Flag:\r\n YES\r\nX-Spam: Yes\r\n" + HEAD + b"\r\nHi\r\n",
    "ordinary": HEAD + b"\r\nHi\r\n",
    "utf8": "From: zoë@example.org\r\nSubject: ça va\r\n\r\nOui\r\n".encode(),
    "empty": b"",
    "mime": b"Content-Type: multipart/mixed; boundary=\r\n\r\n--\r\n\xff=\r\n",
    "large": HEAD + b"\r\n" + b"x" * 2_000_000 + b"\r\n",
}


@pytest.fixture(scope="module")
def key():
    """A private key, and its DNS record."""
    openssl = needs.program("openssl")
    private = subprocess.check_output([openssl, "genrsa", "2048"], stderr=subprocess.DEVNULL)
    command = [openssl, "pkey", "-pubout", "-outform", "DER"]
    public = subprocess.check_output(command, input=private)
    return private, b"v=DKIM1; k=rsa; p=" + base64.b64encode(public)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Public mail by name. Without it, the written messages are still sent."""
    if not needs.SHARED.exists():
        return {}
    out = tmp_path_factory.mktemp("corpus")
    tool = needs.ROOT / "bench" / "corpora.py"
    subprocess.run([sys.executable, tool, "--out", out, "classic-test"], check=True)
    files = sorted(out.glob("classic-test/*/*.eml"))
    return {
        f"{file.parent.name}{file.stem}": re.sub(rb"\r?\n", b"\r\n", file.read_bytes())
        for file in files[:: 1 if os.environ.get("MAILSIFT_ALL_MAIL") else 20]
    }


def setup_commands(snippet):
    """What the snippet tells an admin to do, on a Postfix with a stock port 25."""
    return "\n".join(
        [
            "postconf -MX 127.0.0.1:10026/inet",
            "postconf -M 'smtp/inet=smtp inet n - n - - smtpd'",
            f"cat '{snippet}' >> \"$MAIL_CONFIG/master.cf\"",
            *re.findall(r"(?m)^#   (postconf .*)", snippet.read_text()),
        ]
    )


@pytest.fixture(scope="module", params=["after-queue", "before-queue"])
def run(request, key, corpus):
    needs.root()
    for name in ("postfix", "unshare", "ip"):
        needs.program(name)
    signature = dkim.sign(
        EIGHT_BIT, b"s", b"example.org", key[0], canonicalize=(b"simple", b"simple")
    )
    sent = WRITTEN | corpus | {"signed": signature + EIGHT_BIT}
    snippet = needs.ROOT / "integrations" / "postfix" / f"{request.param}.cf"
    # Not under pytest's own folder, which the postfix user may not enter.
    with tempfile.TemporaryDirectory(prefix="postfix-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        for name, raw in sent.items():
            (folder / f"{name}.eml").write_bytes(raw)
        tests, postfix = needs.ROOT / "tests", folder / "postfix"
        driver = [sys.executable, tests / "postfix_run.py", folder]
        subprocess.run(
            ["sh", tests / "postfix-private.sh", postfix, *driver],
            env=os.environ | {"POSTFIX_SETUP": setup_commands(snippet)},
            check=True,
        )
        result = SimpleNamespace(sent=sent, filtered={}, plain={})
        for file in (postfix / "mail" / "new").iterdir():
            raw = file.read_bytes()
            route, name = re.search(rb"Delivered-To: (\w+)\+(\w+)@", raw).groups()
            box = getattr(result, route.decode())
            assert name.decode() not in box
            box[name.decode()] = raw
        result.log = (postfix / "mailsift.log").read_text()
        result.maillog = (postfix / "maillog").read_text()
    return result


def statuses(raw):
    return email.message_from_bytes(raw).get_all("X-Spam-Status", [])


def test_each_message_arrives_once_with_one_verdict(run):
    assert run.filtered.keys() == run.sent.keys()
    for name, raw in run.filtered.items():
        (status,) = statuses(raw)
        assert re.fullmatch(r"(Yes|No), score=\S+ required=\S+", status), name
        flags = email.message_from_bytes(raw).get_all("X-Spam-Flag", [])
        assert flags == (["YES"] if status.startswith("Yes") else []), name
    assert run.log.count("verdict=") == len(run.sent)
    assert not re.findall(r".*(?:warning|error|fatal|status=(?:def|boun)).*", _events(run.maillog))


def _events(maillog):
    return re.sub(r".*message-id=.*", "", maillog)


def test_public_mail_was_among_them(run):
    needs.shared("corpora")
    assert sum(name.startswith(("ham", "spam")) for name in run.filtered) >= 90


def test_bodies_are_as_postfix_alone_delivers_them(run):
    for name, raw in run.filtered.items():
        assert raw.partition(b"\n\n")[2] == run.plain[name].partition(b"\n\n")[2], name


def test_other_ports_are_not_filtered(run):
    assert statuses(run.plain["signed"]) == statuses(run.plain["ordinary"]) == []


def test_signed_8bit_mail_still_verifies(run, key):
    def verifies(raw):
        return dkim.verify(raw, dnsfunc=lambda name, timeout: key[1])

    assert verifies(run.filtered["signed"])
    assert not verifies(run.filtered["signed"].replace(b"long", b"lung", 1))


def test_incoming_verdicts_count_for_nothing(run):
    assert statuses(run.filtered["gtube"])[0].startswith("Yes")
    assert b"x-spam-flag" not in run.filtered["forged"]
    assert statuses(run.filtered["forged"])[0].startswith("No")
    assert b"X-Spam: Yes" not in run.filtered["forged"]


def test_the_remote_client_is_known_on_both_sides(run):
    assert run.log.count("client=127.0.0.1") == len(run.sent)
    assert run.maillog.count("orig_client=") == len(run.sent)
