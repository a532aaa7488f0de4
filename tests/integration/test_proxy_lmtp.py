"""LMTP on either side of the proxy, and what it does with spam over the reject threshold."""

import threading

import pytest

from mailsift.config.settings import Actions, Limits, Proxy
from mailsift.mail.values import Verdict
from mailsift.milter.smtp import delivery
from tests.support.lmtp import FULL, GONE, HAM, SAVED, SPAM, greet, outcome, replies, submit
from tests.support.smtp import HANG_UP, SILENCE, RunningProxy

either_next_hop = pytest.mark.parametrize("onward", ["smtp", "lmtp"])


@pytest.fixture
def onward():
    return "lmtp"


@pytest.fixture
def proxy(sink, onward):
    with RunningProxy(sink.address, relay_protocol=onward) as proxy:
        yield proxy


def test_each_accepted_recipient_gets_its_own_reply_in_order(proxy, sink):
    sink.script = {b"RCPT TO:<x": b"550 unknown", b".": [FULL, SAVED, GONE, SAVED]}
    client = greet(proxy)
    assert submit(client, "axbca") == [250, 550, 250, 250, 250]
    assert replies(client) == [FULL, SAVED, GONE, SAVED]
    submit(client, "ab")
    assert outcome(client) == [250, 250]
    assert (len(proxy.scanned), len(sink.messages), sink.connections) == (2, 2, 1)


@pytest.mark.parametrize("onward", ["smtp"])
@pytest.mark.parametrize("reply", [SAVED, FULL, GONE])
def test_one_smtp_reply_goes_to_every_lmtp_recipient(proxy, sink, reply):
    sink.script = {b".": reply}
    client = greet(proxy)
    submit(client)
    assert replies(client) == [reply] * 3


@pytest.mark.parametrize("end", [HANG_UP, SILENCE, b"354 what?"], ids=["dead", "mute", "odd"])
def test_next_hop_that_fails_between_replies_defers_only_the_rest(proxy, sink, end):
    proxy.configure(proxy=Proxy(relay=sink.address, relay_protocol="lmtp", timeout=0.5))
    sink.script = {b".": [SAVED, GONE, end]}
    client = greet(proxy)
    submit(client, "abcd")
    assert outcome(client) == [250, 550, 451, 451]
    submit(client, "cd")
    assert outcome(client) == [250, 250]


@either_next_hop
def test_load_defers_every_recipient(proxy, sink):
    proxy.verdict, client = Verdict.failed("load"), greet(proxy)
    submit(client)
    assert (outcome(client), sink.messages) == ([451] * 3, [])


def test_a_reply_does_not_wait_for_a_slow_mailbox(proxy, sink):
    slow = threading.Event()
    sink.script = {b".": [SAVED, slow]}
    client = greet(proxy)
    submit(client, "ab")
    assert client.reply() == SAVED
    slow.set()
    assert outcome(client) == [250]


def test_next_hop_that_shuts_down_between_replies_ends_the_session(proxy, sink):
    sink.script = {b".": [SAVED, b"421 bye", HANG_UP]}
    client = greet(proxy)
    submit(client)
    assert [client.reply() for _ in range(4)] == [SAVED, b"421 bye", b"421 bye", b""]


@either_next_hop
@pytest.mark.parametrize(("reply", "code"), [(b"452 no room", 452), (HANG_UP, 451)])
def test_a_refusal_of_data_is_given_to_each_recipient(proxy, sink, reply, code):
    sink.script = {b"DATA": reply}
    client = greet(proxy)
    submit(client)
    assert outcome(client) == [code] * 3


@either_next_hop
def test_our_own_refusals_are_given_to_each_recipient(proxy, sink, monkeypatch):
    proxy.configure(limits=Limits(message_size=2000))
    client = greet(proxy)
    submit(client, message=HAM * 100)
    assert outcome(client) == [552] * 3
    monkeypatch.setattr(delivery, "tagged_parts", None)
    submit(client)
    assert outcome(client) == [451] * 3
    assert sink.messages == []


def test_data_without_recipients_is_503(proxy):
    client = greet(proxy)
    client.say(b"MAIL FROM:<>")
    assert client.say(b"DATA").startswith(b"503")


def test_smtp_client_gets_one_lmtp_recipient_a_transaction(proxy, sink):
    sink.script = {b"RCPT TO:<x": b"550 unknown", b".": [SAVED, FULL]}
    client = greet(proxy, b"EHLO")
    assert submit(client, "xab") == [550, 250, 452]
    assert replies(client) == [SAVED]
    assert submit(client, "b") == [250]
    assert replies(client) == [FULL]
    assert sink.commands.count(b"RCPT TO:<b@example.test>") == 1


def test_the_wrong_protocol_defers_and_names_the_setting(proxy, sink, caplog):
    sink.script = {b"LHLO": b"502 what?"}
    assert greet(proxy).say(b"MAIL FROM:<>").startswith(b"451")
    assert "proxy.relay_protocol" in caplog.text


def test_size_is_kept_from_a_next_hop_that_does_not_offer_it(proxy, sink):
    sink.extensions = (b"8BITMIME",)
    greet(proxy).say(b'MAIL FROM:<"a SIZE=1 "@example.org> size=12 BODY=8BITMIME')
    assert sink.commands[-1] == b'MAIL FROM:<"a SIZE=1 "@example.org> BODY=8BITMIME'


@pytest.mark.parametrize("onward", ["smtp"])
@pytest.mark.parametrize(
    ("before_queue", "verb", "ident", "actions", "rejected"),
    [
        (True, b"EHLO", b"[UNAVAILABLE]", Actions(reject=7), True),
        (True, b"EHLO", b"[UNAVAILABLE]", Actions(reject=8), False),
        (True, b"EHLO", b"[UNAVAILABLE]", Actions(reject=7, shadow=True), False),
        (False, b"EHLO", b"[UNAVAILABLE]", Actions(reject=7), False),
        (True, b"EHLO", b"4F2A1C", Actions(reject=7), False),
        (True, b"LHLO", b"[UNAVAILABLE]", Actions(reject=7), False),
    ],
    ids=["before the queue", "under it", "shadow", "after the queue", "queue id", "lmtp"],
)
def test_spam_is_rejected_only_while_its_sender_waits(
    proxy, sink, before_queue, verb, ident, actions, rejected
):
    proxy.configure(proxy=Proxy(relay=sink.address, before_queue=before_queue), actions=actions)
    client = greet(proxy, verb)
    client.say(b"XFORWARD IDENT=" + ident)
    submit(client, "a", SPAM)
    assert [code // 100 for code in outcome(client)] == [5 if rejected else 2]
    assert (b"DATA" in sink.commands) != rejected
    submit(client, "a")
    assert outcome(client) == [250]
    assert len(sink.messages) == 2 - rejected


def test_the_subject_tag_reaches_the_next_hop(proxy, sink):
    proxy.configure(actions=Actions(subject_tag="[SPAM]"))
    assert proxy.connect().send(SPAM).startswith(b"250")
    assert b"Subject: [SPAM] offer\r\n" in sink.messages[0]
