"""Rspamd's real clients get verdicts from us, and hand in lessons."""

import email
import json
import re
import subprocess

import dkim
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from mailsift.config.settings import Actions, Rspamd, Signing, SigningKey
from mailsift.mail.values import Envelope, Verdict
from mailsift.milter.signing import key_record
from tests.support import needs
from tests.support.cli import letter
from tests.support.daemon import Site
from tests.support.exim import CONFIG, REFUSED
from tests.support.postfix import GTUBE
from tests.support.rspamd import HAM, PASSWORD, SPAM, Listener, rspamc, unpacked
from tests.support.spamd import MESSAGE
from tests.support.waiting import eventually

MANUAL = needs.ROOT / "docs/guide/rspamd-clients.md"


@pytest.fixture
def listener():
    with Listener() as listener:
        yield listener


@pytest.mark.parametrize("options", [[], ["--compressed"]])
def test_rspamc_gets_a_verdict(listener, options):
    envelope = ["-F", "a@x", "-r", "b@y", "-r", "c@y", "-i", "203.0.113.9", "--helo", "h.x"]
    output = rspamc(listener.where, *options, *envelope, message=MESSAGE)
    assert "Action: add header\nSpam: true\nScore: 7.30 / 5.00\nSymbol: BODY_WORDS (7.00)" in output
    assert listener.seen == [(MESSAGE, Envelope("a@x", ("b@y", "c@y"), "203.0.113.9", None, "h.x"))]


def test_rspamc_tags_for_a_delivery_agent(listener):
    assert "\nX-Spam: yes\n" in rspamc(listener.where, "--mime", message=MESSAGE)


def test_rspamc_teaches_with_the_password(listener):
    assert "401, the password is wrong" in rspamc(listener.where, "learn_spam", message=MESSAGE)
    output = rspamc(listener.where, "-P", PASSWORD, "-d", "ann@x", "learn_ham", message=MESSAGE)
    assert "success = true" in output
    assert listener.feedback.told == [(MESSAGE, False, "ann@x")]


def through_exim(exim, listener, monkeypatch, forged=b""):
    (acl,) = re.findall(r"(?s)```\n(  warn .*?)```", MANUAL.read_text())
    config = CONFIG.replace(".include {snippets}/acl.conf", re.sub("[{}]", r"\g<0>\g<0>", acl))
    monkeypatch.setattr("tests.support.exim.CONFIG", config)
    return exim.receive("{} {} variant=rspamd".format(*listener.address), forged + MESSAGE[:32])


@pytest.mark.parametrize("verdict", [SPAM, HAM, Verdict.failed("error")])
def test_exim_gets_a_verdict(exim, listener, monkeypatch, verdict):
    listener.judge = verdict
    queued = email.message_from_bytes(through_exim(exim, listener, monkeypatch))
    assert queued.get_all("X-Spam-Flag") == (["YES"] if verdict.spam else None)
    assert float(queued["X-Spam-Score"]) == pytest.approx(verdict.score, abs=0.11)
    ((raw, envelope),) = listener.seen
    assert raw.startswith(b"Received: from out.deals.example ([203.0.113.9]")
    recipients = ("me@example.org", "you@example.org")
    assert envelope[:3] == ("ann@deals.example", recipients, "203.0.113.9")


def test_exim_removes_every_verdict_that_came_with_the_message(exim, listener, monkeypatch):
    names = b"X-Spam-Reasons", b"x-spam_other", b"X-Rspamd-Action", b"X-Bogosity", b"X-Spam"
    forged = b"".join(name + b": forged\n" for name in names) + b"X-Other: kept\n"
    queued = through_exim(exim, listener, monkeypatch, forged)
    assert b"forged" not in queued and b"X-Other: kept" in queued


def test_exim_refuses(exim, listener, monkeypatch):
    listener.set(actions=Actions(reject=6))
    assert through_exim(exim, listener, monkeypatch) == REFUSED


def through_opensmtpd_filter(listener, message, login=None, password=""):
    """The message that the filter hands back, and its last word. We play smtpd-filters(7)."""
    url = f"http://{password and f'smtpd:{password}@'}{listener.where}"
    command = [*unpacked("usr/libexec/opensmtpd/filter-rspamd"), "-url", url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, env={"PATH": "/usr/bin:/bin"}, **pipes) as child:

        def say(stream, event, rest):
            print(f"{stream}|0.6|1.0|smtp-in|{event}|s|{rest}", file=child.stdin)

        print("config|ready", file=child.stdin)
        while child.stdout.readline() not in ("register|ready\n", ""):
            pass
        say("report", "link-connect", "out.x|pass|203.0.113.9:4000|192.0.2.1:25")
        say("report", "link-identify", "EHLO|helo.x")
        if login:
            say("report", "link-auth", f"{login}|pass")
        say("report", "tx-begin", "id1")
        say("report", "tx-mail", "id1|ok|a@x")
        say("report", "tx-rcpt", "id1|ok|b@y")
        for line in [*message.splitlines(), "."]:
            say("filter", "data-line", f"t|{line}")
        lines = list(iter(lambda: child.stdout.readline().split("|", 3)[3], ".\n"))
        say("filter", "commit", "t|")
        last = child.stdout.readline().strip().split("|", 3)[3]
    return email.message_from_string("".join(lines)), last


def test_opensmtpds_filter_removes_forged_verdicts(listener):
    listener.judge = HAM
    message, last = through_opensmtpd_filter(listener, "x-spam: yes\nX-Spam-Flag: YES\n\nhi")
    assert (last, message["X-Spam"], message["X-Spam-Flag"]) == ("proceed", None, None)
    assert message.get_all("X-Spam-Status") == ["No, score=-2.0 required=5.0"]
    assert listener.seen[0][1] == Envelope("a@x", ("b@y",), "203.0.113.9", "out.x", "helo.x", "id1")


@pytest.mark.parametrize(("tag", "subject"), [("", "a\n b"), ("[SPAM]", "[SPAM] a\n b")])
def test_opensmtpds_filter_tags_spam(listener, tag, subject):
    listener.set(actions=Actions(subject_tag=tag))
    message, last = through_opensmtpd_filter(listener, "Subject: a\n b\n\nhi")
    assert (last, message["X-Spam-Flag"], message.get_payload()) == ("proceed", "YES", "hi\n")
    assert message.get_all("Subject") == [subject]


def test_opensmtpds_filter_refuses_and_defers(listener):
    listener.set(actions=Actions(reject=6))
    last = through_opensmtpd_filter(listener, "\nhi")[1]
    assert last == "reject|550 This message was refused as spam"
    listener.set(allow=("192.0.2.0/24",))
    assert through_opensmtpd_filter(listener, "\nhi")[1].startswith("reject|451")


@pytest.mark.parametrize(
    ("login", "network", "top", "selectors", "count"),
    [
        ("ann@example.org", "192.0.2.0/24", "", "a", 1),
        ("ann@example.org", "192.0.2.0/24", "", "ab", 2),
        ("eve@other.example", "192.0.2.0/24", "", "a", 0),
        (None, "192.0.2.0/24", "", "a", 0),
        (None, "203.0.113.9", "", "a", 1),
        (None, "203.0.113.9", "Received: from x (x [198.51.100.1]) by y\n", "a", 0),
    ],
)
def test_opensmtpds_filter_signs_our_own_mail(listener, login, network, top, selectors, count):
    key = Ed25519PrivateKey.generate()
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    keys = tuple(
        SigningKey(domain="example.org", selector=s, file="", secret=secret) for s in selectors
    )
    listener.set(signing=Signing(keys=keys, networks=(network,)), rspamd=Rspamd(password="secret"))
    text = top + "From: ann@example.org\nSubject: a\n\nhi"
    message = through_opensmtpd_filter(listener, text, login, "secret")[0]
    if count:
        assert through_opensmtpd_filter(listener, text, login)[1].startswith("reject|451")
    assert len(message.get_all("DKIM-Signature", [])) == count
    signed, record = dkim.DKIM(message.as_bytes()), key_record(key)
    assert all(signed.verify(n, lambda name, timeout: record) for n in range(count))


class CurlScript:
    """mailsift-learn-http as the manual installs it, and a daemon for it."""

    def __init__(self, folder):
        needs.program("curl")
        self.site, self.password = Site(folder), folder / "password"
        self.spool, self._script = folder / "waiting", folder / "mailsift-learn"
        self.password.write_bytes(b"\xef\xbb\xbf$ecret `x`\r\n")
        self._port = 0
        self.start()
        text = (needs.ROOT / "integrations/dovecot/mailsift-learn-http").read_text()
        text = text.replace("/etc/dovecot/mailsift-password", str(self.password))
        text = text.replace("/var/tmp/mailsift-lessons-$(id -u)", str(self.spool))
        self._script.write_text(text.replace("mailsift:11333", f"127.0.0.1:{self._port}"))

    def start(self):
        self.site.config.write_text(
            'workers = 1\ndns.enabled = false\nstate_dir = "state"\n'
            f'[rspamd]\nlisten = "127.0.0.1:{self._port}"\npassword = "$ecret `x`"\n'
        )
        self.site.log_file.unlink(missing_ok=True)
        self.site.start()
        self._port = re.search(r"listening on 127.0.0.1:(\d+)", self.site.log_file.read_text())[1]

    def stop(self):
        self.site.process.terminate()
        self.site.process.wait(30)

    def move(self, label, user, message=None, to=()):
        command = ["env", "-i", "/bin/sh", self._script, label, user, *to]
        message = letter(False) if message is None else message
        return subprocess.run(command, input=message, capture_output=True, check=True).stderr

    def drain(self):
        """What the script says while someone else moves mail until no lesson waits."""
        said = []

        def is_drained():
            said.append(self.move("ham", "eve@example.org"))
            return not any(self.spool.iterdir())

        eventually(is_drained)
        return b"".join(said)

    def tags_for(self, user):
        answer = rspamc(f"127.0.0.1:{self._port}", "--json", "-d", user, message=letter(False))
        return json.loads(answer)["action"] == "add header"


@pytest.fixture
def script(tmp_path):
    script = CurlScript(tmp_path)
    yield script
    script.stop()


def test_the_curl_script_teaches_the_daemon_for_one_user(script):
    assert not script.tags_for("ann@example.org")
    assert script.move("spam", "ann@example.org") == b""
    eventually(lambda: script.tags_for("ann@example.org"))
    assert not script.tags_for("bob@example.org")
    assert list(script.spool.iterdir()) == []


def test_the_curl_script_tells_a_rescue_from_a_move_to_a_bin(script):
    for user in ("ann@example.org", "bob@example.org"):
        script.move("spam", user)
    eventually(lambda: script.tags_for("bob@example.org"))
    for folder in ("Gelöschte Elemente", "INBOX.Junk E-mail", "Корзина/2026"):
        assert script.move("ham", "ann@example.org", to=[folder]) == b""
    assert script.move("ham", "bob@example.org", to=["Verträge\r\nMoved-To: Trash"]) == b""
    eventually(lambda: not script.tags_for("bob@example.org"))
    assert script.tags_for("ann@example.org")


def test_the_curl_script_keeps_lessons_in_order_while_the_daemon_is_down(script):
    script.stop()
    for label, user in [("spam", "ann"), ("ham", "ann"), ("ham", "bob"), ("spam", "bob")]:
        assert b"lessons wait" in script.move(label, f"{user}@example.org")
    assert script.spool.stat().st_mode & 0o777 == 0o700
    script.start()
    assert script.drain() == b""
    eventually(lambda: script.tags_for("bob@example.org"))
    assert not script.tags_for("ann@example.org")


@pytest.mark.parametrize("hopeless", [b"", b"Subject: test\n\n" + GTUBE], ids=["empty", "test"])
def test_the_curl_script_outlasts_a_wrong_password_and_a_hopeless_lesson(script, hopeless):
    right = script.password.read_bytes()
    script.password.write_text("wrong")
    assert b"401" in script.move("spam", "bob@example.org", hopeless)
    assert b"401" in script.move("spam", "ann@example.org")
    script.password.write_bytes(right)
    assert b"refused (HTTP status 400)" in script.drain()
    eventually(lambda: script.tags_for("ann@example.org"))


def test_the_curl_script_writes_no_mail_through_a_link(script, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    script.spool.symlink_to(elsewhere)
    assert script.move("spam", "ann@example.org") == b""
    eventually(lambda: script.tags_for("ann@example.org"))
    script.stop()
    assert b"the lesson is lost" in script.move("ham", "ann@example.org")
    assert list(elsewhere.iterdir()) == []
