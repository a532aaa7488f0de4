"""Honeypots: at the proxy and the milter, in the store, and in `mailsift caught`."""

import asyncio
import json
import random
import socket
import sys
import time

import pytest

from mailsift.config.settings import Actions, Config, Learning
from mailsift.learning import honeypots
from mailsift.learning.teacher import Teacher
from mailsift.mail.values import Envelope
from mailsift.milter.actions import NOT_KEPT_REPLY
from mailsift.milter.protocol.packets import Decoder
from mailsift.milter.protocol.server import MilterServer
from mailsift.pipeline import Pipeline, open_model
from mailsift.store.caught import list_caught, recover
from mailsift.store.journal import prune
from tests.support.cli import mailsift, refusal
from tests.support.entrance import Recorder
from tests.support.lmtp import FULL, SAVED, greet, outcome, submit
from tests.support.milter import OPEN, wire
from tests.support.smtp import HANG_UP, SPAM, RunningProxy

LEARNING = Learning(honeypots=("H@Example.test", "i@example.test"))
RAW = b"Subject: offer \x1b[2J\r\nMessage-ID: <1@x.test>\r\n\r\ncheap pills caf\xe9\r\n"
TRAPPED = Envelope("s@example.org", ("h@example.test",))


def addresses(names):
    return tuple(f"{name}@example.test" for name in names)


@pytest.fixture
def onward():
    return "smtp"


@pytest.fixture
def proxy(sink, onward):
    with RunningProxy(sink.address, relay_protocol=onward) as proxy:
        proxy.configure(learning=LEARNING)
        proxy.server.feedback = Recorder()
        yield proxy


def relayed(sink):
    return [line[9:10] for line in sink.commands if line.startswith(b"RCPT")]


@pytest.mark.parametrize("onward", ["smtp", "lmtp"])
@pytest.mark.parametrize(("verb", "replies"), [(b"EHLO", 1), (b"LHLO", 3)])
def test_a_real_recipient_gets_the_message_as_if_alone(proxy, sink, verb, replies):
    client = greet(proxy, verb)
    assert submit(client, "haI", RAW) == [250] * 3
    assert outcome(client) == [250] * replies
    assert (relayed(sink), len(sink.messages)) == ([b"a"], 1)
    assert proxy.scanned[0][1].recipients == addresses("a")
    assert proxy.server.feedback.trapped == [(RAW, addresses("hI"))]


@pytest.mark.parametrize("verb", [b"EHLO", b"LHLO"])
def test_mail_for_a_honeypot_alone_is_accepted_and_goes_nowhere(proxy, sink, verb):
    client = greet(proxy, verb)
    for name in "ha":
        submit(client, name, RAW)
        assert outcome(client) == [250]
    assert (relayed(sink), len(sink.messages)) == ([b"a"], 1)
    assert proxy.server.feedback.trapped == [(RAW, addresses("h"))]


@pytest.mark.parametrize(
    ("onward", "script", "codes"),
    [
        ("lmtp", [FULL, SAVED], [250, 452, 250, 250, 250]),
        ("lmtp", [SAVED, HANG_UP], [250, 250, 250, 451, 250]),
        ("smtp", [FULL], [250, 452, 250, 452, 250]),
    ],
)
def test_lmtp_replies_stay_in_order(proxy, sink, script, codes):
    sink.script = {b".": script}
    client = greet(proxy)
    submit(client, "haibH", RAW)
    assert outcome(client) == codes


@pytest.mark.parametrize("onward", ["smtp", "lmtp"])
@pytest.mark.parametrize(
    ("verb", "names", "codes"),
    [
        (b"EHLO", "h", [451]),
        (b"EHLO", "ha", [250]),
        (b"LHLO", "hi", [451, 451]),
        (b"LHLO", "haibH", [451, 250, 451, 250, 451]),
    ],
)
def test_mail_that_cannot_be_kept_is_deferred_for_honeypots_only(proxy, sink, verb, names, codes):
    proxy.server.feedback.stores = False
    client = greet(proxy, verb)
    submit(client, names, RAW)
    assert outcome(client) == codes
    assert len(sink.messages) == ("a" in names)


def test_a_deferred_message_is_caught_once(proxy, sink):
    sink.script = {b".": [FULL]}
    client = greet(proxy, b"EHLO")
    for code in (452, 250):
        submit(client, "ah", RAW)
        assert outcome(client) == [code]
    assert len(proxy.server.feedback.trapped) == 1


def test_the_proxy_drops_nothing_in_shadow_mode(proxy, sink):
    proxy.configure(actions=Actions(shadow=True))
    client = greet(proxy)
    submit(client, "ha", RAW)
    assert outcome(client) == [250, 250]
    assert relayed(sink) == [b"h", b"a"]
    assert proxy.server.feedback.trapped == [(RAW, addresses("h"))]


def by_milter(names, login=b"", stores=True, **actions):
    """The replies but for header edits, the recipients that were scored, and the feedback."""
    packets = [
        (b"D", b"M{auth_authen}\0%s\0" % login),
        (b"M", b"<s@example.org>\0"),
        *((b"R", f"<{each}>\0NOTIFY=NEVER\0".encode()) for each in addresses(names)),
        *((b"L", b"Subject\0 x\0"), (b"E", b"Hi\r\n"), (b"Q", b"")),
    ]
    config, scored, feedback = Config(learning=LEARNING, actions=Actions(**actions)), [], Recorder()
    feedback.stores = stores

    async def scan(raw, envelope):
        scored.extend(envelope.recipients)
        return SPAM

    async def run():
        server = MilterServer(scan, lambda: config, feedback)
        await server.start(sock := socket.create_server(("127.0.0.1", 0)))
        reader, writer = await asyncio.open_connection(*sock.getsockname())
        writer.write(wire(OPEN + packets))
        replies = Decoder().feed(await reader.read())
        writer.close()
        await server.stop()
        return [reply for reply in replies[1:] if reply[0] != b"i"]

    return asyncio.run(run()), tuple(scored), feedback


@pytest.mark.parametrize(
    ("names", "actions", "expected"),
    [
        ("Ha", {}, [(b"-", b"<H@example.test>\0"), (b"c", b"")]),
        ("H", {}, [(b"d", b"")]),
        ("H", {"shadow": True}, [(b"c", b"")]),
        ("H", {"stores": False}, [(b"y", NOT_KEPT_REPLY + b"\0")]),
        ("Ha", {"stores": False}, [(b"-", b"<H@example.test>\0"), (b"c", b"")]),
        ("Ha", {"reject": 5}, [(b"y", b"550 5.7.1 This message was refused as spam\0")]),
    ],
)
def test_the_milter_takes_honeypots_off_the_envelope(names, actions, expected):
    replies, scored, feedback = by_milter(names, **actions)
    assert (replies, scored) == (expected, addresses(names[-1]))
    assert feedback.trapped == [(b"Subject: x\r\n\r\nHi\r\n", addresses("H"))]


def test_authenticated_mail_is_noted_and_not_trapped():
    replies, _, feedback = by_milter("h", login=b"sam")
    assert (replies, feedback.trapped) == ([(b"c", b"")], [])
    assert feedback.outgoing == [(b"Subject: x\r\n\r\nHi\r\n", *TRAPPED[:2])]


@pytest.fixture
def catch(store, tmp_path):
    config = Config(state_dir=str(tmp_path))
    teacher = Teacher(store, Pipeline(config, open_model(config)))

    def catch(raw, envelope=TRAPPED):
        honeypots.catch(store, teacher, raw, envelope, SPAM)

    return catch


def test_honeypots_teach_as_one_user_and_bounces_teach_nothing(store, catch):
    catch(RAW)
    catch(RAW)
    catch(RAW + b"more", TRAPPED._replace(recipients=addresses("i")))
    catch(RAW + b"undeliverable", TRAPPED._replace(sender=""))
    assert len(list_caught(store)) == 3
    lessons = store.rows("SELECT user, spam FROM lessons")
    assert list(map(tuple, lessons)) == [("(honeypot)", 1)] * 2


def test_messages_that_differ_anywhere_are_all_kept_and_another_try_is_not(store, catch):
    long = b"Subject: offer\r\n\r\n" + b"cheap pills\r\n" * 30_000
    mail = [long + b"one", long + b"two", b"Date: today\r\n" + long + b"two"]
    for queue_id in (b"A1", b"B2"):
        for raw in mail:
            catch(b"Received: from x\r\n\tby mx id %s\r\n%s" % (queue_id, raw))
    kept = [recover(store, each.id) for each in list_caught(store)]
    assert [raw.partition(b"A1\r\n")[2] for raw in kept] == mail


@pytest.mark.parametrize("step", ["store.lessons.save_lesson", "store.caught.keep"])
def test_a_death_at_any_step_loses_neither_the_message_nor_its_lesson(
    store, catch, monkeypatch, step
):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(f"mailsift.{step}", lambda *_: sys.exit())
        catch(RAW)
    assert list_caught(store) == []  # so the sender has no answer, and tries again
    catch(RAW)
    assert len(list_caught(store)) == len(store.rows("SELECT id FROM lessons")) == 1


def test_a_message_that_cannot_be_learned_is_still_kept(store, catch, monkeypatch):
    monkeypatch.setattr(Teacher, "teach", lambda *_: 1 / 0)
    catch(RAW)
    assert len(list_caught(store)) == 1


def test_the_oldest_mail_goes_by_size_and_by_age(store, catch, monkeypatch):
    monkeypatch.setattr("mailsift.store.caught.MOST_BYTES", 2500)
    for seed in range(4):
        catch(RAW + random.Random(seed).randbytes(1000))
    assert [each.id for each in list_caught(store)] == [3, 4]
    with store.writing() as db:
        db.execute("UPDATE caught SET time = ? WHERE id = 3", [time.time() - 31 * 86400])
    assert recover(store, 3) is None
    catch(RAW)
    prune(store, 30)
    assert [row["id"] for row in store.rows("SELECT id FROM caught ORDER BY id")] == [4, 5]


def test_caught_lists_and_recovers_the_whole_message(catch, store, place, tmp_path):
    config = tmp_path / "mailsift.toml"
    config.write_text(f'{"store" if store.shared else "state_dir"} = "{place}"\n')
    catch(big := RAW + b"pills\r\n" * 60_000)
    listing = mailsift("caught", "--config", config).stdout
    assert listing.endswith(b"<s@example.org> to h@example.test  offer \\x1b[2J\n")
    entry = json.loads(mailsift("caught", "--config", config, "--json").stdout)
    assert mailsift("caught", "--config", config, entry["id"]).stdout == big
    assert "no caught message has ID 9" in refusal(mailsift("caught", "--config", config, 9))
