import random
from ipaddress import ip_network

import pytest
from msgspec.structs import astuple

from mailsift.mail.mime import MAX_FIELDS, MAX_HEADER_BYTES, Message
from mailsift.mail.received import parse_received
from mailsift.mail.route import MAX_HOPS, trace
from mailsift.mail.values import Envelope

V4, V6 = "192.0.2.1", "2001:db8::1"


@pytest.mark.parametrize(
    ("clause", "address", "name", "helo"),
    [
        # Postfix, Sendmail, OpenSMTPD and Gmail
        (f"h.test (r.test [{V4}]) (using TLSv1.3 (256/256 bits))", V4, "r.test", "h.test"),
        ("h.test (unknown [IPv6:2001:DB8:0::1])", V6, "", "h.test"),
        (f"h.test (r.test [IPv6:::ffff:{V4}])", V4, "r.test", "h.test"),
        (f"h.test (ann@r.test [{V4}] (may be forged))", V4, "r.test", "h.test"),
        (f"h.test (r.test [{V6}])", V6, "r.test", "h.test"),
        (f"h.test (r.test. [{V4}])", V4, "r.test", "h.test"),
        ("h.test ([fe80::1%9])", "fe80::1", "", "h.test"),
        # Exim
        (f"r.test ([{V4}] helo=x)", V4, "r.test", "x"),
        (f"r.test ([{V6}]:4321 helo=x)", V6, "r.test", "x"),
        (f"[{V4}] (port=4321 helo=x)", V4, "", "x"),
        # qmail
        (f"r.test (HELO x) ({V4})", V4, "r.test", "x"),
        (f"unknown (HELO x) (ann@{V4})", V4, "", "x"),
    ],
)
def test_forms_of_the_common_mtas(clause, address, name, helo):
    hop = parse_received(f"from {clause} by mx.test with ESMTPS id 1; 1 Jan 2027 10:00 +0000")
    assert astuple(hop)[:5] == (address, name, helo, "mx.test", "esmtps")


def test_exchange_records_no_reverse_name():
    hop = parse_received(f"from h.test ({V6}) by mx.test (2001:db8::2) with Microsoft SMTP Server")
    assert astuple(hop)[:3] == (V6, "", "h.test")


@pytest.mark.parametrize(
    "clause",
    [
        f"[10.0.0.1] (unknown [{V4}])",
        f"10.0.0.1 (r.test [{V4}])",
        f"by (r.test [{V4}])",
        f"[{V4}] (helo=[10.0.0.1])",
        f"[{V4}] (helo=x [10.0.0.1])",
        f"[{V4}] (ident=x 10.0.0.1)",
        f"unknown (HELO 10.0.0.1) ({V4})",
        f"unknown (HELO x 10.0.0.1) ({V4})",
        f"unknown (HELO x) (10.0.0.1@{V4})",
        f"x ([10.0.0.1]@r.test [{V4}])",
        f"x (IDENT:a 10.0.0.1 b@r.test [{V4}])",
        f'x (r.test [{V4}]) (Client CN "a [10.0.0.1]", Issuer "d" (not verified))',
        f"[{V4}] (helo=x) (r.test [10.0.0.1])",
        f"x (10.0.0.1.25 [{V4}] (may be forged))",
        f"[10.0.0.1] (helo [{V4}] (may be forged))",
        pytest.param(f"[10.0.0.1]{'a' * 2000} (r.test [{V4}])", id="long"),
    ],
)
def test_what_the_client_says_never_passes_for_its_address(clause):
    hop = parse_received(f"from {clause} by mx.test with ESMTP id 1")
    assert (hop.address, hop.protocol) == (V4, "esmtp")


@pytest.mark.parametrize(
    ("networks", "relay"),
    [
        ([], "198.51.100.7"),
        (["198.51.100.0/24"], V6),
        (["198.51.100.0/24", "2001:db8::/32"], V4),
        (["2001:db8::/32"], "198.51.100.7"),  # trust does not reach past a stranger
        (["0.0.0.0/0", "::/0"], None),
    ],
)
def test_the_relay_is_the_first_client_outside_the_trusted_networks(networks, relay):
    path = ["127.0.0.1", "10.1.1.1", "198.51.100.7", V6, V4]
    raw = "".join(f"Received: from h (h.test [{ip}]) by mx.test\n" for ip in path).encode()
    for envelope in (Envelope(), Envelope(client_address="198.51.100.7")):
        route = trace(Message(raw), envelope, [ip_network(n) for n in networks])
        assert (route.relay and route.relay.address) == relay


WORDS = [
    *("[127.0.0.1]", "10.0.0.1", "[IPv6:::1]", "(good.test [10.0.0.1])", "good.test", "by"),
    *(" by z with ESMTPSA id 1", ") BY z with POP3", " with LMTP", " id ", " for <a@good.test>"),
    *("helo=", "ident=", "(HELO ", "(Exim 4)", '(Client CN "', '" (verified OK))', "@localhost)"),
    *("; 1 Jan 2027 10:00 +0000", "[...]", "\u2003", *' \t()[]"@;<>='),
]
DATE = "Fri, 1 Jan 2027 10:00:00 +0000"
FORGED = "Received: from a (a [198.51.100.7]) by z with ESMTPSA id 1\n"


def said(rng, longest, banned=""):
    words = rng.choices(WORDS, k=rng.randint(1, 6))
    if rng.random() < 0.4:
        near = rng.choice([983, 1000, 1980, 4096]) - rng.randrange(70)
        words.insert(rng.randint(0, len(words)), "a" * near)
    return "".join("?" if c in banned else c for c in "".join(words))[:longest]


def quoted(rng, longest):
    return '"' + said(rng, longest).replace('"', '\\"') + '"'


def postfix(rng):
    helo = said(rng, 2040, ' \t<>()\\";@')
    names = f'Client CN "{said(rng, 255)}", Issuer "{said(rng, 255)}"'
    lines = [
        f"Received: from {helo} (r.test [{V4}])",
        *[f"\t({names} (not verified))"] * rng.randrange(2),
        "\tby mx.test (Postfix) with ESMTP id 1A",
        rng.choice([f"\tfor <{quoted(rng, 1900)}@example.test>; {DATE}", f"\t; {DATE}"]),
    ]
    if rng.randrange(2):  # as its SMTP client passes a long line on
        lines = ["\n ".join(s[at : at + 998] for at in range(0, len(s), 998)) for s in lines]
    return "\n".join(lines)


def exim(rng):
    helo, ident = f"helo={said(rng, 9000)}", f"ident={said(rng, 127)}"
    words = rng.choice([helo, ident, f"{helo} {ident}"])
    client = rng.choice([f"r.test ([{V4}] {words})", f"[{V4}] ({words})"])
    return (
        f"Received: from {client}\n\tby mx.test with esmtp (Exim 4.96)\n"
        f"\t(envelope-from <{quoted(rng, 900)}@b.test>)\n\tid 1A; {DATE}"
    )


def sendmail(rng):
    helo, ident = (said(rng, 255, ' \t<>()";@=\u2003') for _ in range(2))
    return (
        f"Received: from {helo} ({rng.choice(['', f'{ident}@'])}{rng.choice(['', 'r.test '])}"
        f"[{V4}])\n\tby mx.test (8.18.1/8.18.1) with ESMTP id 1A\n"
        f"\tfor <{quoted(rng, 200)}@example.test>; {DATE}"
    )


@pytest.mark.parametrize("mta", [postfix, exim, sendmail])
def test_no_words_of_a_stranger_become_a_fact(mta):
    rng = random.Random(1)
    for _ in range(3000):
        field = mta(rng)
        message = Message(f"{field}\n{FORGED}\n".encode())
        hop, route = parse_received(message.first["received"]), trace(message, Envelope())
        assert route.relay and route.relay.address == V4, field
        assert hop.name in ("r.test", "") and hop.by in ("mx.test", ""), field
        assert hop.protocol in ("esmtp", ""), field
        assert route.recipient_domains in ((), ("example.test",)), field


INSIDE = "Received: from a (a [10.0.0.1]) by mx.test with ESMTP id 1\n"
STRANGER = f"Received: from a (a [{V4}]) by mx.test with ESMTP id 1\n"
PADDING = f"X-Pad: {'x' * 990}\n" * (MAX_HEADER_BYTES // 1500)


@pytest.mark.parametrize("below", ["", FORGED], ids=["alone", "above a login"])
@pytest.mark.parametrize(
    "header",
    [
        "Received: from [127.0.0.1] (unknown [unknown]) by mx.test with ESMTP\n",
        "Received: from somewhere by mx.test\n",
        "Received: from [127.0.0.1]\n",
        f"Received: from [127.0.0.1]{'a' * 5000} (a [{V4}]) by mx.test\n",
        f"Received: from a (a [10.0.0.1]) by z with ESMTP id 1{' ' * 5000}(a [{V4}]) by mx.test\n",
        INSIDE * MAX_HOPS + STRANGER,
        INSIDE + PADDING + STRANGER + PADDING,
        INSIDE + "X: x\n" * MAX_FIELDS + STRANGER + "X: x\n" * MAX_FIELDS,
    ],
    ids=["unknown", "no address", "no by", "long", "cut", "hops", "header bytes", "fields"],
)
def test_a_path_that_is_in_doubt_is_not_from_inside(header, below):
    relay = trace(Message(f"{header}{below}\n".encode()), Envelope()).relay
    assert relay is not None and relay.address == ""


@pytest.mark.parametrize(
    "field",
    [
        "by mx.test (Postfix, from userid 0) id 1",
        "from mx.test by store.test with LMTP id 1",
        "from root by mx.test with local (Exim 4.96) id 1",
        "(from root@localhost) by mx.test (8.18.1/8.18.1/Submit) id 1",
        "from localhost (localhost) by mx.test (8.18.1/8.18.1) id 1",
        "from localhost (mx.test [local]) by mx.test (OpenSMTPD) with ESMTPA id 1",
    ],
)
def test_a_hop_within_one_host_needs_no_address(field):
    for below in ("", FORGED):
        assert trace(Message(f"Received: {field}\n{below}\n".encode()), Envelope()).relay is None


@pytest.mark.parametrize("count", [MAX_HOPS, MAX_HOPS + 1])
def test_a_route_says_whether_all_hops_were_read(count):
    message = Message(STRANGER.encode() * count)
    assert trace(message, Envelope()).complete == (count == MAX_HOPS)
    assert not message.exceeded


def test_a_piece_of_a_path_is_not_the_sender():
    def sender(path):
        return trace(Message(f"Return-Path: {path}\n".encode()), Envelope()).sender

    assert sender('<"a@good.test>"@b.test>') == '"a@good.test>"@b.test'
    assert sender(f"<a@good.test{' ' * 5000}.b.test>") is None
    for cut in ("a" * 1013 + "@good.test", '<"a@good.test'):
        route = trace(Message(STRANGER.encode()), Envelope(cut, (cut,)))
        assert (route.sender, route.recipient_domains) == (None, ())
