"""The proxy between a client and a next hop that both work at the level of bytes."""

import gc
import socket
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from mailsift.config.settings import Limits, Proxy
from mailsift.mail.tagging import tag
from mailsift.mail.values import Envelope, Verdict
from mailsift.milter.smtp import connection, delivery
from tests.support.smtp import HAM, HANG_UP, SILENCE, SPAM, RunningProxy

MESSAGE = b"Subject: lunch\r\n\r\nAt noon?\r\n"
MAIL, RCPT = b"MAIL FROM:<a@example.org>", b"RCPT TO:<b@example.test>"
QUEUED = b"250 queued as 42"


@pytest.fixture
def proxy(sink):
    with RunningProxy(sink.address) as proxy:
        yield proxy


def codes(client, *lines):
    """Send the lines in one write, and return the code of each reply."""
    client.socket.sendall(b"".join(line + b"\r\n" for line in lines))
    return [int(client.reply()[:3]) for _ in lines]


@pytest.mark.parametrize(
    "message",
    [
        MESSAGE,
        b"",
        b"\r\n",
        b".\r\n..\r\n",
        b"Subject: caf\xc3\xa9\r\n\r\n\xff\x00\x0c\x85\r\n.dot\r\n",
        b"Subject: " + b"s" * 100_000 + b"\r\n\r\n" + b"b" * 3_000_000 + b"\r\n",
    ],
    ids=["plain", "empty", "blank", "dots", "8bit", "long lines"],
)
def test_mail_arrives_tagged_and_otherwise_unchanged(proxy, sink, message):
    assert proxy.connect().send(message) == QUEUED
    assert proxy.scanned[0][0] == message
    assert sink.messages == [tag(message, HAM, b"\r\n")]
    assert sink.messages[0].endswith(message)


def test_foreign_verdicts_go_even_behind_a_bare_newline(proxy, sink):
    client = proxy.connect()
    client.send(b"x-spam-flag: YES\r\nTo: b\nX-Spam: Yes\r\nX-Spam-Flag:\r\n YES\r\n" + MESSAGE)
    client.send(b"X-Spam-Status: No\r\n\r\npills\r\n")
    assert sink.messages == [tag(b"To: b\r\n" + MESSAGE, HAM), tag(b"\r\npills\r\n", SPAM)]


def test_dsn_parameters_and_odd_addresses_reach_the_next_hop_verbatim(proxy, sink):
    lines = [
        b'mail From: <"a> b"@Example.ORG>  RET=HDRS ENVID=x BODY=8BITMIME SMTPUTF8 NEW=1 ',
        b"RCPT TO:<a@example.org> NOTIFY=DELAY,FAILURE ORCPT=rfc822;a@example.org",
        "RCPT TO:<zoë@exämple.org>".encode(),
        b"RCPT TO:bare\xff@example.org ORCPT=rfc822;" + b"x" * 1500,
    ]
    client = proxy.connect()
    assert codes(client, b"HELO x", *lines, b"DATA") == [250] * 5 + [354]
    assert client.say(b".") == QUEUED
    assert sink.commands[1:] == [*lines, b"DATA"]
    envelope = proxy.scanned[0][1]
    assert envelope.sender == '"a> b"@Example.ORG'
    assert envelope.recipients[:2] == ("a@example.org", "zoë@exämple.org")


@pytest.mark.parametrize(
    ("onward", "offered"),
    [
        ((b"8bitmime", b"SMTPUTF8", b"DSN", b"CHUNKING"), b"SIZE 134217728,8BITMIME,SMTPUTF8,DSN"),
        ((b"SIZE 5000", b"STARTTLS", b"AUTH PLAIN"), b"SIZE 5000"),
    ],
)
def test_extensions_follow_the_next_hop(proxy, sink, onward, offered):
    sink.extensions = onward
    _, first, *rest, last = (line[4:] for line in proxy.connect().say(b"EHLO x").split(b"\r\n"))
    assert (first, b",".join(rest)) == (b"PIPELINING", offered)
    assert last == b"XFORWARD NAME ADDR PORT PROTO HELO IDENT SOURCE"


@pytest.mark.parametrize("pipelining", [(), (b"PIPELINING",)])
def test_xforward_is_used_passed_on_and_forgotten(proxy, sink, pipelining):
    sink.extensions = (*pipelining, b"XFORWARD ADDR HELO NAME")
    client = proxy.connect()
    first = b"XFORWARD name=[Unavailable] ADDR=ipv6:2001:db8::1"
    second = b"XFORWARD HELO=a+20b+0D+0A IDENT=Q1"
    assert codes(client, b"EHLO x", b"XFORWARD WHO=x", first, second) == [250, 501, 250, 250]
    for _ in range(2):
        assert codes(client, b"MAIL FROM:<>", first, RCPT, b"DATA") == [250, 503, 250, 354]
        assert client.say(b".") == QUEUED
    assert [envelope for _, envelope in proxy.scanned] == [
        Envelope("", ("b@example.test",), "2001:db8::1", None, "a b??", "Q1"),
        Envelope("", ("b@example.test",)),
    ]
    assert [line for line in sink.commands if line.startswith(b"XF")] == [
        b"XFORWARD NAME=[Unavailable] ADDR=ipv6:2001:db8::1 HELO=a+20b+0D+0A"
    ]


def test_refusals_of_the_next_hop_reach_the_client(proxy, sink):
    sink.script = {
        b"MAIL": [b"553 not you"],
        b"RCPT TO:<x": b"550-no such\r\n550 user",
        b".": [b"554 no thanks"],
        b"DATA": [b"354 go on", b"452 disk full"],
    }
    client = proxy.connect()
    assert codes(client, b"EHLO x", MAIL, RCPT, b"DATA", MAIL) == [250, 553, 503, 503, 250]
    assert client.say(b"RCPT TO:<x@example.test>") == b"550-no such\r\n550 user"
    assert codes(client, b"DATA", RCPT, b"DATA") == [554, 250, 354]
    assert client.say(b".") == b"554 no thanks"
    assert proxy.scanned[0][1].recipients == ("b@example.test",)
    assert client.send(MESSAGE) == b"452 disk full"
    assert client.send(MESSAGE) == QUEUED


def test_421_from_the_next_hop_ends_the_session(proxy, sink):
    sink.script = {b"RCPT": b"421 going down"}
    client = proxy.connect()
    assert codes(client, b"EHLO x", MAIL, RCPT) == [250, 250, 421]
    assert client.reply() == b""


@pytest.mark.parametrize("ending", [b"\n.\n", b"\n.\r\n", b"\r\n.\n", b"\r.\r", b"\r.\r\n"])
def test_no_second_message_can_hide_behind_a_bare_line_ending(proxy, sink, ending):
    client = proxy.connect()
    client.begin()
    assert client.say(MESSAGE + b"x" + ending + b"MAIL FROM:<boss@example.org>\r\n.") == QUEUED
    (message,) = sink.messages
    assert message.endswith(b"MAIL FROM:<boss@example.org>\r\n")
    assert message.count(b"\r") == message.count(b"\n") == message.count(b"\r\n")


def test_dead_next_hop_defers_until_it_is_back(proxy, sink, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy.configure(proxy=Proxy(relay="{}:{}".format(*closed.getsockname())))
        client = proxy.connect()
        assert b"SMTPUTF8" in client.say(b"EHLO x")
        assert codes(client, MAIL, MAIL) == [451, 451]
    assert "Connection refused" in caplog.text
    proxy.configure(proxy=Proxy(relay=sink.address))
    assert client.send(MESSAGE) == QUEUED


@pytest.mark.parametrize("fault", [SILENCE, HANG_UP, b"HTTP/1.1 400"], ids=["slow", "gone", "junk"])
@pytest.mark.parametrize("stage", [b"greeting", b"EHLO", b"MAIL", b"RCPT", b"DATA", b"."])
def test_failing_next_hop_gives_451(proxy, sink, stage, fault):
    proxy.configure(proxy=Proxy(relay=sink.address, timeout=0.3))
    sink.script = {stage: fault}
    client = proxy.connect()
    replies = (client.say(line) for line in (b"EHLO x", MAIL, RCPT, b"DATA", b"."))
    assert next(reply for reply in replies if reply >= b"4").startswith(b"451 4.4.1")


@pytest.mark.parametrize("script", [{b"DATA": b"250 early"}, {b"DATA": b"354 go\r\n250 early"}])
def test_250_out_of_turn_is_not_delivery(proxy, sink, script):
    sink.script = script
    assert proxy.connect().send(MESSAGE).startswith(b"451")


def test_rest_of_a_broken_transaction_is_deferred_and_never_refused(proxy, sink):
    sink.script = {b"RCPT": HANG_UP}
    assert codes(proxy.connect(), b"EHLO x", MAIL, RCPT, RCPT, b"DATA") == [250, 250, 451, 451, 451]


def test_next_hop_that_refuses_us_defers(proxy, sink):
    sink.script = {b"greeting": b"554 go away"}
    assert codes(proxy.connect(), b"EHLO x", MAIL) == [250, 451]


def test_next_hop_without_ehlo(proxy, sink):
    sink.script = {b"EHLO": b"502 what"}
    assert proxy.connect().send(MESSAGE) == QUEUED


@pytest.mark.parametrize("fault", [HANG_UP, b"421 one message a connection"])
def test_onward_connection_is_kept_and_replaced_when_stale(proxy, sink, fault):
    assert [proxy.connect().send(MESSAGE) for _ in range(2)] == [QUEUED] * 2
    assert sink.connections == 1
    sink.script = {b"MAIL": [fault]}
    assert proxy.connect().send(MESSAGE) == QUEUED
    assert (sink.connections, len(sink.messages)) == (2, 3)


def test_mail_that_load_kept_from_a_scan_is_deferred_and_gets_through_later(proxy, sink):
    proxy.verdict, client = Verdict.failed("load"), proxy.connect()
    assert client.send(MESSAGE).startswith(b"451 4.3.2")
    proxy.verdict = None
    assert client.send(MESSAGE) == QUEUED
    assert len(sink.messages) == 1


def test_failed_scan_lets_the_message_through(proxy, sink):
    proxy.before_verdict = lambda: 1 / 0
    assert proxy.connect().send(b"X-Spam-Flag: YES\r\n" + MESSAGE) == QUEUED
    assert sink.messages == [b"X-Spam-Status: No, unscanned=error\r\n" + MESSAGE]


def test_our_own_fault_is_temporary(proxy, sink, monkeypatch):
    client = proxy.connect()
    with monkeypatch.context() as patch:
        patch.setattr(delivery, "tagged_parts", None)
        assert client.send(MESSAGE).startswith(b"451 4.3.0")
    assert client.send(MESSAGE) == QUEUED
    assert len(sink.messages) == 1


def test_size_limit(proxy, sink):
    proxy.configure(limits=Limits(message_size=1024))
    client = proxy.connect()
    assert b"SIZE 1024" in client.say(b"EHLO x")
    assert b"limits.message_size of 1024" in client.say(MAIL + b" size=1025")
    assert client.send(b"." * 1023 + b"\r\n").startswith(b"552 5.3.4")
    assert client.send(b"." * 1022 + b"\r\n") == QUEUED
    assert len(sink.messages) == 1


def test_client_outside_allow_is_refused(proxy, sink):
    proxy.configure(allow=("192.0.2.0/24",))
    client = proxy.connect()
    assert client.greeting.startswith(b"421 4.7.1")
    assert client.reply() == b""
    assert sink.connections == 0


def test_unix_socket(sink, tmp_path):
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(tmp_path / "s"))
    with RunningProxy(sink.address, listener) as proxy:
        assert proxy.connect().send(MESSAGE) == QUEUED


def test_bad_commands_get_a_reply_and_the_session_goes_on(proxy):
    client = proxy.connect()
    bad = (MAIL, b"EHLO", b"BDAT 1", b"STARTTLS", b"AUTH PLAIN", b"\xff", b"NOOP " + b"x" * 900_000)
    assert codes(client, *bad) == [503, 501, 500, 500, 500, 500, 500]
    assert codes(client, b"EHLO x", MAIL, MAIL, b"RSET", RCPT) == [250, 250, 503, 250, 503]
    assert client.send(MESSAGE) == QUEUED
    assert codes(client, b"NOOP", b"VRFY b", b"QUIT") == [250, 252, 221]
    assert client.reply() == b""


def test_half_close_still_gets_its_replies(proxy):
    client = proxy.connect()
    client.begin()
    client.socket.sendall(MESSAGE + b".\r\nQUIT\r\n")
    client.socket.shutdown(socket.SHUT_WR)
    assert [client.reply(), client.reply()[:3]] == [QUEUED, b"221"]


def test_message_without_its_final_dot_is_not_delivered(proxy, sink):
    client = proxy.connect()
    client.begin()
    client.socket.sendall(MESSAGE)
    client.socket.shutdown(socket.SHUT_WR)
    assert client.reply() == b""
    assert b"DATA" not in sink.commands


def test_a_message_that_is_cut_off_is_freed_without_the_garbage_collector(proxy):
    client = proxy.connect()
    client.begin()
    gc.disable()
    tracemalloc.start()
    try:
        client.socket.sendall(b"x" * 4_000_000)
        client.socket.shutdown(socket.SHUT_WR)
        assert client.reply() == b""
        proxy.call(proxy.server.stop()).result(20)
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 1_000_000 < peak


def test_idle_timer_ends_idle_sessions_but_not_a_scan(proxy, monkeypatch):
    monkeypatch.setattr(connection, "IDLE_SECONDS", 0.5)
    proxy.before_verdict = lambda: threading.Event().wait(0.7)
    client = proxy.connect()
    assert client.send(MESSAGE) == QUEUED
    assert client.reply().startswith(b"421 4.4.2")


def test_stop_finishes_messages_in_flight(proxy, sink):
    idle, sending = proxy.connect(), proxy.connect()
    sending.begin()
    stopped = proxy.call(proxy.server.stop())
    assert idle.reply().startswith(b"421 4.3.2")
    assert not stopped.done()
    assert codes(sending, MESSAGE + b".", MAIL) == [250, 421]
    stopped.result(20)
    assert len(sink.messages) == 1


def test_stop_does_not_wait_for_ever_on_a_stalled_client(proxy, monkeypatch):
    monkeypatch.setattr(connection, "STOP_SECONDS", 0.1)
    client = proxy.connect()
    client.begin()
    proxy.call(proxy.server.stop()).result(20)
    assert client.reply().startswith(b"421 4.3.2")


def test_many_clients_at_once(proxy, sink):
    messages = [b"Subject: %d\r\n\r\n" % number for number in range(200)]
    with ThreadPoolExecutor(20) as pool:
        assert set(pool.map(lambda message: proxy.connect().send(message), messages)) == {QUEUED}
    assert sorted(sink.messages) == sorted(tag(message, HAM) for message in messages)


def test_before_the_queue_a_line_that_will_be_in_the_body_is_kept(sink):
    head, rest = b"Received: by mx\r\nTo: b\r\n", b"broken\r\nX-Spam-Flag: YES\r\n\r\nHi\r\n"
    with RunningProxy(sink.address, before_queue=True) as proxy:
        assert proxy.connect().send(head + b"X-Spam: Yes\r\n" + rest) == QUEUED
    assert sink.messages == [tag(head, HAM) + b"\r\n" + rest]
