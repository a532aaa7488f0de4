"""The milter: its framing, its conversation, and its server, also under the real miltertest."""

import asyncio
import socket
import struct
from contextlib import asynccontextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailsift.config.settings import Actions, Config, Limits
from mailsift.mail.values import Envelope, Verdict
from mailsift.milter.protocol import server as milter
from mailsift.milter.protocol.dialogue import Dialogue
from mailsift.milter.protocol.packets import Decoder, ProtocolError, encode
from tests.support import needs
from tests.support.milter import OPEN, wire

SPAM = Verdict(True, 7.0, 0.97, 5.0, own_id="us.test")
SEEDED = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def message(*fields, body=b"Hi\r\n", macros=b"i\0Q1\0"):
    return [
        (b"D", b"M" + macros),
        (b"M", b"<a@example.org>\0SIZE=9\0"),
        (b"R", b"<b@example.test>\0"),
        *((b"L", field.replace(b":", b"\0", 1) + b"\0") for field in fields),
        (b"N", b""),
        (b"B", body),
        (b"E", b""),
    ]


@asynccontextmanager
async def serving(config, sock=None, verdict=SPAM):
    async def scan(raw, envelope):
        server.scanned.append((raw, envelope))
        return verdict or 1 / 0

    sock = sock or socket.create_server(("127.0.0.1", 0))
    server = milter.MilterServer(scan, lambda: config)
    server.scanned, server.address = [], sock.getsockname()
    await server.start(sock)
    yield server
    await server.stop()


def talk(packets, verdict=SPAM, **config):
    """The replies after the negotiation, and what was scanned."""

    async def run():
        async with serving(Config(**config), verdict=verdict) as server:
            reader, writer = await asyncio.open_connection(*server.address)
            writer.write(wire([*packets, (b"Q", b"")]))
            replies = Decoder().feed(await reader.read())
            writer.close()
        return replies[1:], server.scanned

    return asyncio.run(run())


@SEEDED
@given(
    st.lists(st.tuples(st.binary(min_size=1, max_size=1), st.binary(max_size=30))),
    st.sets(st.integers(0, 200)),
)
def test_packets_survive_any_split(packets, cuts):
    data, decoder, cuts = wire(packets), Decoder(), sorted(cuts)
    pieces = [data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    assert [packet for piece in pieces for packet in decoder.feed(piece)] == packets
    assert [packet for byte in data for packet in decoder.feed(bytes([byte]))] == packets


@SEEDED
@given(st.lists(st.tuples(st.sampled_from(b"DCHMRTLNBAKU"), st.binary(max_size=30))))
def test_no_earlier_packets_leak_into_the_next_client(noise):
    dialogue = Dialogue(lambda: 1024)
    earlier = [(bytes([command]), data) for command, data in noise]
    packets = [OPEN[0], *earlier, (b"K", b""), *OPEN[1:], *message(b"A:  b\n\tc")]
    _, mail = dialogue.advance(iter(packets))
    assert mail.raw() == b"A:  b\r\n\tc\r\n\r\nHi\r\n"
    assert dialogue.envelope(mail) == Envelope(
        "a@example.org", ("b@example.test",), "2001:db8::1", None, "client.example", "Q1", False
    )


def test_another_protocol_is_refused_at_once():
    with pytest.raises(ProtocolError):
        Decoder().feed(b"EHLO")


def test_forgeries_go_from_the_last_up_and_ours_go_on_top():
    fields = b"X-Spam-Flag: NO", b"Authentication-Results: other; none", b"x-spam-flag: NO"
    replies, _ = talk(OPEN + message(*fields, b"Authentication-Results:\n US.test; none"))
    assert [data for command, data in replies if command == b"m"] == [
        b"\0\0\0\2Authentication-Results\0\0",
        b"\0\0\0\2x-spam-flag\0\0",
        b"\0\0\0\1X-Spam-Flag\0\0",
    ]
    assert replies[-2:] == [(b"i", b"\0\0\0\0X-Spam-Flag\0 YES\0"), (b"c", b"")]


def test_thousands_of_packets_in_one_read_are_handled_in_turns_and_in_order():
    fields = [b"N: %d" % number for number in range(3 * milter._MANY_PACKETS)]
    mail = message(*fields, b"X-Spam: No")
    replies, scanned = talk([*OPEN, *mail, *mail])
    assert [raw.split(b"\r\n")[: len(fields)] for raw, _ in scanned] == [fields] * 2
    assert [command for command, _ in replies if command != b"i"] == [b"m", b"c"] * 2


def test_an_old_mta_gets_every_reply_and_no_leading_space():
    old = (b"O", struct.pack("!III", 2, 0x3F, 0x7F))
    replies, scanned = talk([old, *message(b"Subject:x")], actions=Actions(subject_tag="[S]"))
    assert replies[:6] == [(b"c", b"")] * 5 + [(b"m", b"\0\0\0\1Subject\0[S] x\0")]
    assert scanned[0][0] == b"Subject: x\r\n\r\nHi\r\n"


def test_authenticated_mail_is_left_alone_but_not_the_next():
    ours = message(b"A: 1", macros=b"{auth_authen}\0ann\0")
    replies, scanned = talk(OPEN + ours + message(b"A: 2", macros=b"{auth_authen}\0\0"))
    assert replies[0] == (b"c", b"")
    assert [raw[:4] for raw, _ in scanned] == [b"A: 2"]


def test_mail_that_load_kept_from_a_scan_is_deferred_but_not_in_shadow_mode():
    busy = Verdict.failed("load")
    ((command, text),), _ = talk(OPEN + message(b"A: 1"), busy)
    assert (command, text[:9]) == (b"y", b"451 4.3.2")
    assert talk(OPEN + message(b"A: 1"), busy, actions=Actions(shadow=True))[0][-1] == (b"c", b"")


@pytest.mark.parametrize(("body", "why"), [(b"x" * 2000, b"size"), (b"x", b"error")])
def test_unscanned_mail_goes_on_without_forgeries(body, why):
    config = {"limits": Limits(message_size=1024), "actions": Actions(reject=-9)}
    replies, _ = talk(OPEN + message(b"X-Spam: Yes", body=body), None, **config)
    assert [command for command, _ in replies] == [b"m", b"i", b"c"]
    assert b"No, unscanned=" + why in replies[1][1]


def test_shadow_mode_only_adds_its_own_fields():
    actions = Actions(reject=5, subject_tag="[S]", shadow=True)
    replies, _ = talk(OPEN + message(b"X-Spam: Yes", b"Subject: x"), actions=actions)
    assert {(command, data[4:15]) for command, data in replies[:-1]} == {(b"i", b"X-Mailsift-")}


@pytest.mark.parametrize(("allow", "idle"), [(("192.0.2.1",), 60), (("127.0.0.1",), 0.01)])
def test_strangers_and_idle_clients_are_disconnected(monkeypatch, allow, idle):
    monkeypatch.setattr(milter, "IDLE_SECONDS", idle)

    async def run():
        async with serving(Config(allow=allow)) as server:
            reader, writer = await asyncio.open_connection(*server.address)
            assert await asyncio.wait_for(reader.read(), 20) == b""
            writer.close()

    asyncio.run(run())


def test_stopping_finishes_the_message_in_flight(monkeypatch):
    monkeypatch.setattr(milter, "STOP_IDLE_SECONDS", 0)

    async def run():
        async with serving(Config()) as server:
            reader, writer = await asyncio.open_connection(*server.address)
            writer.write(wire(OPEN + message(b"A: 1")[:-1]))
            await reader.readexactly(17)
            stopping = asyncio.create_task(server.stop())
            await asyncio.sleep(0.05)
            writer.write(encode(b"E"))
            assert b"X-Spam-Flag" in await reader.read()
            writer.close()
            await stopping

    asyncio.run(run())


SCRIPT = """
conn = mt.connect(address)
assert(mt.conninfo(conn, "client.example", "192.0.2.7") == nil)
for round = 1, 3 do
  assert(mt.mailfrom(conn, "<a@example.org>") == nil)
  assert(mt.rcptto(conn, "<b@example.test>") == nil)
  assert(mt.header(conn, "X-Spam-Flag", "NO" .. round) == nil)
  if round == 2 then mt.abort(conn) else
    assert(mt.eoh(conn) == nil)
    assert(mt.bodystring(conn, "Hi") == nil)
    assert(mt.eom(conn) == nil)
    assert(mt.getreply(conn) == SMFIR_CONTINUE)
    assert(mt.eom_check(conn, MT_HDRINSERT, "X-Spam-Status"))
    assert(mt.eom_check(conn, MT_HDRDELETE, "X-Spam-Flag"))
  end
end
mt.disconnect(conn)
"""


@pytest.mark.parametrize("unix", [False, True])
def test_miltertest_sends_several_messages_and_aborts_one(tmp_path, unix):
    program, script, path = needs.program("miltertest"), tmp_path / "t.lua", str(tmp_path / "s")
    script.write_text(SCRIPT)

    async def run():
        sock = socket.create_server(path, family=socket.AF_UNIX) if unix else None
        async with serving(Config(), sock) as server:
            address = f"unix:{path}" if unix else f"inet:{server.address[1]}@127.0.0.1"
            arguments = "-D", f"address={address}", "-s", script
            assert await (await asyncio.create_subprocess_exec(program, *arguments)).wait() == 0
        return server.scanned

    (first, envelope), (last, _) = asyncio.run(run())
    assert (first.split()[1:], last.split()[1:]) == ([b"NO1", b"Hi"], [b"NO3", b"Hi"])
    assert (envelope.client_address, envelope.client_name) == ("192.0.2.7", "client.example")
