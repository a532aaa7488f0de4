"""Outgoing mail, and the credit that it earns for answers."""

import socket
import time

import pytest

from mailsift.config.settings import Config, Features, Learning, Outgoing
from mailsift.learning.correspondents import note_sent
from mailsift.mail.evidence import Evidence
from mailsift.mail.values import Envelope
from mailsift.milter.smtp.outgoing import OutgoingServer
from mailsift.model.scorer import blank_model
from mailsift.pipeline import Pipeline
from mailsift.policy.correspondents import Correspondents
from mailsift.policy.decision import Learned
from mailsift.store.correspondents import ADDRESS, entries, revision
from mailsift.store.journal import prune
from tests.support.entrance import Recorder
from tests.support.smtp import Client, RunningProxy, Sink

SENT = b"X-Spam-Flag: YES\r\nMessage-ID: <One@x.test>\r\n\r\n.pills caf\xe9\r\n"
ANSWER = b"References: <zero@x.test>\r\n <One@x.test>\r\n\r\nYes.\r\n"
TO_BOB = Envelope("Ann@x.test", ("Bob@y.test",))


def credit(store, author, *recipients):
    """For an answer that SPF vouches for, or, without an `author`, for one in Bob's name."""
    raw = f"From: {author or 'bob@y.test'}\r\n".encode() + ANSWER
    evidence = Evidence(spf="pass" if author else "none", spf_domain="y.test")
    pipeline = Pipeline(Config(), blank_model(Features()))
    pipeline.learned = Learned(correspondents=Correspondents(entries(store)))
    reasons = pipeline.judge(raw, Envelope(recipients=recipients), evidence=evidence).reasons
    return [each.name for each in reasons if each.name in ("CORRESPONDENT", "REPLY_TO_OWN")]


def test_credit_is_for_one_user_and_an_authenticated_author(store):
    before = revision(store)
    note_sent(store, SENT, TO_BOB)
    assert revision(store) != before
    assert credit(store, "BOB@y.test", "ann+shop@X.test") == ["CORRESPONDENT", "REPLY_TO_OWN"]
    assert credit(store, "eve@y.test", "ann@x.test") == ["REPLY_TO_OWN"]
    assert credit(store, "", "ann@x.test") == []
    assert credit(store, "bob@y.test", "kim@x.test") == []
    assert credit(store, "bob@y.test", "ann@x.test", "kim@x.test") == []
    assert credit(store, "bob@y.test") == []


@pytest.mark.parametrize(
    ("field", "envelope"),
    [
        (b"Auto-Submitted: Auto-Replied\r\n", TO_BOB),
        (b"Precedence: bulk\r\n", TO_BOB),
        (b"Content-Type: multipart/report; report-type=disposition-notification\r\n", TO_BOB),
        (b"", TO_BOB._replace(sender="")),
        (b"", TO_BOB._replace(recipients=("ANN+notes@x.test",))),
    ],
)
def test_automatic_mail_bounces_and_notes_to_oneself_leave_no_trace(store, field, envelope):
    note_sent(store, field + SENT, envelope)
    assert store.rows("SELECT * FROM correspondents") == []


def test_entries_are_bounded_in_number_and_age(store):
    note_sent(store, SENT, TO_BOB)
    crowd = tuple(f"{n}@y.test" for n in range(ADDRESS.most))
    note_sent(store, b"\r\n", TO_BOB._replace(recipients=crowd))
    assert credit(store, "bob@y.test", "ann@x.test") == ["REPLY_TO_OWN"]
    with store.writing() as db:
        db.execute("UPDATE correspondents SET time = ?", [time.time() - 366 * 86400])
    assert credit(store, "1@y.test", "ann@x.test") == []
    note_sent(store, SENT, TO_BOB._replace(sender="kim@x.test"))
    prune(store, 30)
    assert {row["user"] for row in store.rows("SELECT user FROM correspondents")} == {"kim@x.test"}


@pytest.mark.parametrize("own_relay", [False, True])
def test_outgoing_mail_passes_untouched_and_is_noted_once_taken(own_relay):
    with Sink() as usual, Sink() as own, RunningProxy(usual.address) as proxy:
        proxy.configure(
            outgoing=Outgoing(relay=own.address if own_relay else None),
            learning=Learning(honeypots=("b@example.test",)),
        )
        sink, feedback = own if own_relay else usual, Recorder()
        sink.script = {b".": [b"451 later"]}
        server = OutgoingServer(proxy.scan, lambda: proxy.config, feedback)
        proxy.call(server.start(sock := socket.create_server(("127.0.0.1", 0)))).result()
        client = Client(sock.getsockname())
        codes = [client.send(SENT)[:3] for _ in range(2)]
        client.close()
        proxy.call(server.stop()).result(20)
    assert (codes, sink.messages) == ([b"451", b"250"], [SENT, SENT])
    assert feedback.outgoing == [(SENT, "a@example.org", ("b@example.test",))]
    assert proxy.scanned == feedback.trapped == []
