"""Rspamd's protocol on the wire. The real clients are in tests/system/test_rspamd_clients.py."""

import email.policy
import json
import sys

import pytest

from mailsift.config.settings import Actions, Learning, Limits, Recipient, Rspamd
from mailsift.mail.tagging import verdict_fields
from mailsift.mail.values import Envelope, Verdict
from mailsift.milter.rspamd import session
from mailsift.milter.rspamd.requests import RequestReader
from tests.support.rspamd import HAM, PASSWORD, SPAM, Listener
from tests.support.spamd import MESSAGE
from tests.support.waiting import eventually

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD = {"Compression": "zstd"}


@pytest.fixture
def listener():
    with Listener() as listener:
        yield listener


def request(*headers, first="POST /checkv2 HTTP/1.1"):
    lines = [first, "Host: x", f"Content-Length: {len(MESSAGE)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + MESSAGE


@pytest.mark.parametrize(("verdict", "action"), [(SPAM, "add header"), (HAM, "no action")])
def test_the_answer_has_our_fields_and_removes_forged_ones(listener, verdict, action):
    listener.judge = verdict = verdict._replace(own_id="us")
    forged = b"x-SPAM : yes\nAuthentication-Results:\n us; dkim=pass\nX-Mailer: a\n"
    status, answer = listener.post(forged + MESSAGE + b"X-Spam-Level: in the body\n")
    assert (status, answer["action"], answer["required_score"]) == (200, action, 5)
    assert answer["milter"]["add_headers"] == dict(verdict_fields(verdict))
    removed = ["x-SPAM", "x-SPAM ", "Authentication-Results", "X-Spam-Flag"]
    assert answer["milter"]["remove_headers"] == dict.fromkeys(removed, 0)


@pytest.mark.parametrize(
    ("headers", "envelope"),
    [
        ([], Envelope()),
        (["From: <>", "Hostname: <unknown>", "IP: none"], Envelope("")),
        (["From:", "Deliver-To: a@x"], Envelope("", ("a@x",))),
        (
            ['Rcpt: <"a,b"@x>, c@x', "rcpt: é@x", "Deliver-To: d@x"],
            Envelope(None, ('"a,b"@x', "c@x", "é@x")),
        ),
        (
            ["Ip: 2001:DB8::1", "Hostname: h.x", "Helo: e.x", "Queue-ID: 1", "User-Agent: maddy"],
            Envelope(None, (), "2001:db8::1", "h.x", "e.x", "1", recorded=False),
        ),
    ],
)
def test_the_envelope(listener, headers, envelope):
    assert listener.ask(request(*headers)).startswith(b"HTTP/1.1 200")
    assert listener.seen == [(MESSAGE, envelope)]


@pytest.mark.parametrize("first", ["POST /checkv2 HTTP/1.1", "CHECK RSPAMC/1.3"])
def test_a_request_may_be_split_anywhere(first):
    data = request("Rcpt: a@x", first=first)
    for cut in range(1, len(data)):
        reader = RequestReader()
        reader.feed(data[:cut])
        assert reader.take(1000) is None
        reader.feed(data[cut:])
        found = reader.take(1000)
        assert (found.message, found.all("rcpt")) == (MESSAGE, ["a@x"])
        assert found.legacy == first.startswith("CHECK")


def test_one_connection_carries_chunks_and_many_requests(listener):
    with listener.http() as client:
        client.request("GET", "/ping")
        assert client.getresponse().read() == b"pong\r\n"
        first = client.sock
        for _ in range(3):
            client.request("POST", "/checkv2", iter([MESSAGE[:9], MESSAGE[9:]]))
            assert json.load(client.getresponse())["score"] == 7.3
        assert client.sock is first
    assert listener.ask(request() * 20).count(b"HTTP/1.1 200") == 20
    assert [raw for raw, _ in listener.seen] == [MESSAGE] * 23
    eventually(lambda: not listener.server.clients and listener.server.budget.held == 0)


def test_a_client_that_waits_is_told_to_go_on(listener):
    with listener.connect() as client:
        client.sendall(request("Expect: 100-continue").removesuffix(MESSAGE))
        assert client.recv(999).startswith(b"HTTP/1.1 100")
        client.sendall(MESSAGE)
        assert client.recv(999).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize(
    ("forced", "recipient", "shadow", "action"),
    [
        (None, "a@x", False, "reject"),
        (None, "a@x, keeps@x", False, "add header"),
        (None, "postmaster@x", False, "add header"),
        ("junk", "a@x", False, "add header"),
        ("reject", "a@x", True, "no action"),
    ],
)
def test_refusal_is_as_at_other_entrances(listener, forced, recipient, shadow, action):
    listener.judge = SPAM._replace(action=forced)
    keeps = {"keeps@x": Recipient(reject=False)}
    listener.set(actions=Actions(reject=6, shadow=shadow), recipients=keeps)
    assert listener.post(MESSAGE, {"Rcpt": recipient})[1]["action"] == action


def test_shadow_mode_touches_only_its_own_fields(listener):
    listener.set(actions=Actions(shadow=True, subject_tag="[SPAM]"))
    edits = listener.post(b"X-Mailsift-Flag: NO\n" + MESSAGE)[1]["milter"]
    assert edits["remove_headers"] == {"X-Mailsift-Flag": 0}
    assert {name[:11] for name in edits["add_headers"]} == {"X-Mailsift-"}
    assert "action" not in listener.post(b"junk", ZSTD)[1]


@pytest.mark.parametrize(
    ("field", "shown"),
    [
        (b"Subject: a\r\n b\r\n", "[SPAM] a b"),
        (b"Subject: caf\xe9\n", "[SPAM] café"),
        (b"Subject: [SPAM] a\rb\n", "[SPAM] ab"),
        (b"To: a@x\n", "[SPAM]"),
    ],
)
def test_the_subject_tag(listener, field, shown):
    listener.set(actions=Actions(subject_tag="[SPAM]"))
    answer = listener.post(field + b"\nbody\n")[1]
    assert answer["action"] == "rewrite subject"
    assert email.policy.default.header_factory("Subject", answer["subject"]) == shown


def test_mail_of_a_user_is_outgoing_and_left_alone(listener):
    answer = listener.post(MESSAGE, {"User": "ann", "From": "ann@x", "Rcpt": "b@y"})[1]
    assert (answer["action"], "milter" in answer, listener.seen) == ("no action", False, [])
    assert listener.feedback.outgoing == [(MESSAGE, "ann@x", ("b@y",))]


def test_a_honeypot_gets_its_copy(listener):
    listener.set(learning=Learning(honeypots=("trap@x",)))
    listener.post(MESSAGE, {"Rcpt": "a@x, trap@x"})
    assert listener.feedback.trapped == [(MESSAGE, ("trap@x",))]
    assert listener.seen[0][1].recipients == ("a@x",)


def test_load_is_a_soft_reject(listener):
    listener.judge = Verdict.failed("load")
    assert listener.post(MESSAGE)[1]["action"] == "soft reject"


@pytest.mark.parametrize("why", ["size", "compressed size", "error"])
def test_unscanned_mail_goes_on_without_forged_verdicts(listener, why):
    listener.judge = RuntimeError()
    listener.set(limits=Limits(message_size=100_000))
    message = MESSAGE + b"a" * (0 if why == "error" else 3_000_000)
    sent = (zstd.compress(message), ZSTD) if "compressed" in why else (message,)
    answer = listener.post(*sent)[1]
    assert (answer["action"], answer["is_skipped"]) == ("no action", True)
    assert answer["score"] < answer["required_score"]
    assert answer["milter"] == {
        "add_headers": {"X-Spam-Status": f"No, unscanned={why.split()[-1]}"},
        "remove_headers": {"X-Spam-Flag": 0},
    }


@pytest.mark.parametrize(
    ("message", "headers", "path", "status"),
    [
        (MESSAGE, ZSTD, "/checkv2", 400),
        (zstd.compress(MESSAGE)[:-4], ZSTD, "/checkv2", 400),
        (b"", {"File": "message.eml"}, "/checkv2", 400),
        (b"To: a\n" * 20_000, {}, "/checkv2", 413),
        (MESSAGE, {"Rcpt": "a" * 900_000}, "/checkv2", 431),
        (MESSAGE, {}, "/stat", 404),
    ],
    ids=range(6),
)
def test_a_bad_request_is_an_error_that_defers(listener, message, headers, path, status):
    listener.set(limits=Limits(message_size=100_000))
    found, answer = listener.post(message, headers, path)
    assert (found, answer["action"], listener.seen) == (status, "soft reject", [])


def test_limits_on_who_how_many_and_how_long(listener, monkeypatch):
    monkeypatch.setattr(session, "IDLE_SECONDS", 0.5)
    listener.set(limits=Limits(connections=1))
    with listener.connect() as slow:
        slow.sendall(request()[:-1])
        assert listener.ask(request()).startswith(b"HTTP/1.1 503")
        assert slow.recv(999).startswith(b"HTTP/1.1 408")
    listener.set(allow=("192.0.2.0/24",))
    assert listener.ask(request()).startswith(b"HTTP/1.1 403")
    assert listener.seen == []


@pytest.mark.parametrize(
    ("headers", "top", "user"),
    [
        ({"Deliver-To": "ann@x", "User": "bob"}, b"", "ann@x"),
        ({"User": "bob"}, b"Delivered-To: cy@x\n", "bob"),
        ({}, b"Delivered-To: cy@x\nDelivered-To: list@y\nReceived: by mx\n", "cy@x"),
        ({}, b"Received: by mx\nDelivered-To: cy@x\n", "rspamc"),
        ({"User": "<>"}, b"", "rspamc"),
    ],
)
def test_a_lesson_is_always_some_users(listener, headers, top, user):
    answer = listener.post(top + MESSAGE, headers, "/learnham?password=open%20sesame")
    assert answer == (200, {"success": True})
    assert listener.feedback.told == [(top + MESSAGE, False, user)]


def test_lessons_need_the_password(listener, tmp_path):
    def status(password):
        return listener.post(MESSAGE, {"Password": password}, "/learnspam")[0]

    assert (status(""), status("wrong")) == (401, 401)
    listener.set(rspamd=Rspamd())
    assert status("") == 403
    listener.set(rspamd=Rspamd(password_file=str(file := tmp_path / "password")))
    assert status(PASSWORD) == 503
    file.write_bytes(b"\n")
    assert (status(""), listener.feedback.told) == (403, [])
    file.write_bytes(b"\xef\xbb\xbfopen sesame \r\n\r\n")
    assert status(PASSWORD) == 200
    listener.feedback.stores = False
    assert status(PASSWORD) == 503
