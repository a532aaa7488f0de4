"""The spamd entrance: its parser, its server, and the stock spamc as its client."""

import itertools
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from mailsift.config.settings import Actions, Limits
from mailsift.mail.tagging import tag
from mailsift.mail.values import Envelope, Reason, Verdict
from mailsift.milter.spamd import server as spamd_module
from mailsift.milter.spamd.protocol import RequestError, RequestParser, inflate, open_envelope
from tests.support.smtp import HAM
from tests.support.spamd import MESSAGE, OFFLINE, Spamd, request, spamc

SPAM = Verdict(True, 7.31, 0.98, 5.0, (Reason("BODY_WORDS", 7, "é"), Reason("LINKS", 0.31, "")))
REPORT = b"Yes, score=7.3 required=5.0\nBODY_WORDS=7.0, LINKS=0.3\n"
FROM_EXIM = b"From a@b.example Mon\nX-Envelope-From: <a@b.example>\nX-Envelope-To: c@d, e@f\n"


def parse(data, cuts=(), limit=1024):
    """The request, or the reply that refuses it."""
    parser = RequestParser(limit)
    edges = sorted({0, len(data), *(cut % (len(data) + 1) for cut in cuts)})
    try:
        for piece in [*(data[a:b] for a, b in itertools.pairwise(edges)), b""]:
            if found := parser.feed(piece):
                if "compress" in found.headers:
                    return found._replace(message=b"".join(inflate(found, limit)))
                return found
    except RequestError as error:
        return error.reply
    raise AssertionError("the parser waits for more after the end of input")


CUTS = st.lists(st.integers(0, 20_000))
SCRAPS = st.sampled_from(
    [
        *(b"CHECK SPAMC/1.5\r\n", b"PING SPAMC/1.5\n", b"\r\n", b"\n", b"\r", b"x" * 4090),
        *(b"Content-length: 3\r\n", b"Content-length: -1\r\n", b"Compress: zlib\r\n"),
        zlib.compress(b"abc"),
    ]
)


@given(st.binary(max_size=300), st.booleans(), CUTS)
def test_a_request_may_be_split_anywhere(message, compress, cuts):
    body, headers = (zlib.compress(message), ["Compress: zlib"]) if compress else (message, [])
    data = request("PROCESS", body, "User: me", *headers)
    for found in (parse(data, cuts), parse(data, range(len(data)))):
        assert (found.verb, found.headers["user"], found.message) == ("PROCESS", "me", message)


@given(st.booleans(), st.lists(SCRAPS | st.binary(max_size=8)), CUTS)
def test_any_input_has_one_outcome_however_it_is_split(begins_well, scraps, cuts):
    data = b"CHECK SPAMC/1.5\r\n" * begins_well + b"".join(scraps)
    assert parse(data, cuts) == parse(data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"EHLO me\r\n", b"76 expected a request"),
        (b"CHECK SPAMC/1.5\r\n" + b"A: b\r\n" * 2000 + b"\r\n", b"76 the request's header"),
        (b"CHECK SPAMC/1.5\r\nContent-length: x\r\n\r\n", b"76 Content-length"),
        (request("CHECK", b"abc")[:-1], b"76 the message is shorter"),
        (request("CHECK", b"abc", "Compress: lz4"), b"76 the only compression"),
        (request("CHECK", b"abc", "Compress: zlib"), b"damaged"),
        (request("CHECK", zlib.compress(b"abc")[:-2], "Compress: zlib"), b"cut short"),
        (request("CHECK", b"x" * 1025), b"limits.message_size"),
        (b"CHECK SPAMC/1.5\r\n\r\n" + b"x" * 1025, b"limits.message_size"),
        (request("CHECK", zlib.compress(b"x" * 1025), "Compress: zlib"), b"limits.message_size"),
    ],
    ids=itertools.count(),
)
def test_a_bad_request_is_refused_with_its_cause(data, cause):
    assert cause in parse(data)


RECEIVED = b"Received: from a.example (a.example [203.0.113.9]) by mx.example.org\n"


@pytest.mark.parametrize(
    ("top", "recipients"),
    [
        (b"From a@b Mon\nDelivered-To: Sam+x@example.org\n" + RECEIVED, ("Sam+x@example.org",)),
        (b"Envelope-to: sam@example.org\r\n" + RECEIVED, ("sam@example.org",)),
        (b"Delivered-To: ann@example.org\n" + RECEIVED, ()),  # the account serves others
        (RECEIVED + b"Delivered-To: sam@unfiltered.example\n", ()),  # the sender wrote it
        (b"Delivered-To: sam@unfiltered.example\n", ()),
        (b"\nDelivered-To: sam@unfiltered.example\n" + RECEIVED, ()),
    ],
)
def test_a_plain_user_name_counts_if_the_mail_was_delivered_to_it(top, recipients):
    _, envelope = open_envelope(parse(request("PROCESS", top + MESSAGE, "User: sam")))
    assert envelope.recipients == recipients


def test_the_envelope_is_believed_only_where_exim_puts_it():
    def opened(message, *headers, version="1.2"):
        return open_envelope(parse(request("REPORT", message, *headers, version=version)))

    forged = b"X-Envelope-From: <boss@b.example>\nX-Envelope-To: x@y\n" + MESSAGE
    envelope = Envelope("a@b.example", ("c@d", "e@f"))
    assert opened(FROM_EXIM + forged, "User: nobody") == (forged, envelope)
    assert opened(FROM_EXIM, "User: g@h")[1].recipients == ("g@h",)
    bounce = b"From MAILER-DAEMON Mon\nX-Envelope-To: c@d\n"
    assert opened(bounce + forged) == (forged, Envelope("", ("c@d",)))
    assert opened(forged) == (forged, Envelope())
    assert opened(FROM_EXIM, version="1.5") == (FROM_EXIM, Envelope())


@pytest.fixture
def spamd():
    with Spamd(SPAM) as server:
        yield server


@pytest.mark.parametrize(
    ("option", "verdict", "expected"),
    [
        ("-c", SPAM, (1, b"7.3/5.0\n")),
        ("-c", HAM, (0, b"-2.0/5.0\n")),
        ("-c", HAM._replace(score=4.99), (0, b"4.9/5.0\n")),
        ("-y", SPAM, (0, b"BODY_WORDS,LINKS")),
        ("-R", SPAM, (0, b"7.3/5.0\n" + REPORT)),
        ("-r", SPAM, (0, b"7.3/5.0\n" + REPORT)),
        ("-r", HAM, (0, b"")),
        ("-E", SPAM, (1, tag(MESSAGE, SPAM))),
        ("-E", HAM, (0, tag(MESSAGE, HAM))),
        ("--headers", SPAM, (0, tag(MESSAGE, SPAM))),
    ],
    ids=itertools.count(),
)
def test_spamc_understands_every_answer(spamd, option, verdict, expected):
    spamd.judge = verdict
    assert spamc(spamd, "-x", option) == expected
    assert spamd.seen == [(MESSAGE, Envelope())]


def test_a_compressed_message_gets_the_same_answer(spamd):
    # By hand, because Debian builds spamc without -z.
    compressed = request("PROCESS", zlib.compress(MESSAGE), "Compress: zlib")
    answer = spamd.ask(compressed, half_close=False)
    assert answer == spamd.ask(request("PROCESS", MESSAGE))
    assert answer.endswith(b"\r\n\r\n" + tag(MESSAGE, SPAM))


def test_spamc_by_unix_socket_with_a_large_crlf_message(tmp_path_factory):
    message = b"Subject: big\r\n\r\n" + b"a line of text\r\n" * 300_000
    with Spamd(HAM, tmp_path_factory.mktemp("s") / "s") as server:
        for extra in ([], ["--headers"]):
            answer = spamc(server, "-s", "9000000", "-u", "me@a.example", *extra, message=message)
            assert answer == (0, tag(message, HAM))
        assert server.seen[0][1].recipients == ("me@a.example",)


def test_ping_skip_and_tell_scan_nothing(spamd):
    assert spamc(spamd, "-K")[0] == 0
    assert spamd.ask(b"SKIP SPAMC/1.5\r\n\r\n", half_close=False) == b""
    assert spamd.ask(b"") == b""
    assert spamc(spamd, "-x", "-L", "spam")[0] != 0
    assert (
        spamd.ask(request("TELL", MESSAGE))
        == b"SPAMD/1.0 69 TELL is not enabled: set learning.tell\r\n"
    )
    assert spamd.seen == []


@pytest.mark.parametrize("actions", [Actions(shadow=True), Actions(subject_tag="[SPAM]")])
def test_actions_shape_the_returned_message(spamd, actions):
    spamd.config = replace(OFFLINE, actions=actions)
    assert spamc(spamd)[1] == tag(MESSAGE, SPAM, actions=actions) != tag(MESSAGE, SPAM)


def test_load_is_a_temporary_failure(spamd):
    spamd.judge = Verdict.failed("load")
    assert spamd.ask(request("CHECK", MESSAGE)).startswith(b"SPAMD/1.0 75 ")
    assert spamc(spamd, "-x", "-E") == (74, b"")  # spamc has one status for every refusal


def test_a_failed_scan_is_ham(spamd):
    spamd.judge = RuntimeError("broken")
    status, output = spamc(spamd, "-x", "-E")
    assert (status, output.split(b"\n")[0]) == (0, b"X-Spam-Status: No, unscanned=error")


def test_a_message_over_the_limit_comes_back_as_it_was(spamd):
    spamd.config = replace(OFFLINE, limits=Limits(message_size=1024))
    message = MESSAGE * 9000
    assert spamc(spamd, message=message) == (0, message)
    assert b" 65 " in spamd.ask(request("CHECK", message * 20))


def test_strangers_are_refused(spamd):
    spamd.config = replace(OFFLINE, allow=("192.0.2.0/24",))
    assert b"77 127.0.0.1 is not in" in spamd.ask(request("CHECK", MESSAGE))
    assert spamd.seen == []


def test_a_silent_client_is_dropped(spamd, monkeypatch):
    monkeypatch.setattr(spamd_module, "IDLE_SECONDS", 0.05)
    assert b"75 timed out" in spamd.ask(b"CHECK SPAMC/1.5\r\n", half_close=False)


def test_stopping_answers_a_request_in_flight(spamd):
    data = request("CHECK", MESSAGE)
    with spamd.connect() as client, client.makefile("rb") as replies:
        client.sendall(data[:-5])
        assert b"PONG" in spamd.ask(b"PING SPAMC/1.5\r\n\r\n")  # so the first was accepted too
        stopped = spamd.submit(spamd.server.stop())
        client.sendall(data[-5:])
        assert replies.read() == b"SPAMD/1.1 0 EX_OK\r\nSpam: True ; 7.3 / 5.0\r\n\r\n"
    stopped.result(20)
