"""The daemon behind a real Postfix, set up by the shipped snippets, delivering into a Maildir.

Every message also takes a port without a filter, which shows what Postfix alone makes of it.
A sample of the `classic` track is sent; MAILSIFT_ALL_MAIL=1 sends all of its test messages.
"""

import email
import json
import os
import re
import subprocess
import sys
from itertools import cycle
from pathlib import Path

import dkim
import pytest

from tests.support import needs
from tests.support.postfix import EIGHT_BIT, GTUBE, HEAD, deliver, setup_commands

WRITTEN = {
    "gtube": b"X-Spam-Status: No\r\n" + HEAD + b"\r\n" + GTUBE + b"\r\n",
    "forged": b"x-spam-flag: YES\r\nX-Spam-Flag:\r\n YES\r\nX-Spam: Yes\r\n" + HEAD + b"\r\nHi\r\n",
    "ordinary": HEAD + b"\r\nHi\r\n",
    "utf8": "From: zoë@example.org\r\nSubject: ça va\r\n\r\nOui\r\n".encode(),
    "empty": b"",
    "mime": b"Content-Type: multipart/mixed; boundary=\r\n\r\n--\r\n\xff=\r\n",
    "large": HEAD + b"\r\n" + b"x" * 2_000_000 + b"\r\n",
}
AWKWARD = {
    "bounce": HEAD + b"\r\nUndeliverable\r\n",
    "outgoing": HEAD + b"\r\nHi\r\n",
    "dropped": b"Return-Path: <x@other.example>\r\nBcc: c@example.test\r\n" + HEAD + b"\r\nHi\r\n",
    "claimed": b"Received: from a (a [203.0.113.9]) by b; 1 Jan 2020 00:00\r\n"
    + HEAD
    + b"\r\nHi\r\n",
    "headless": b"Just text, no header\r\n\r\nand more\r\n",
    "broken": b"From: a@example.org\r\nnot a field\r\nSubject: cheap pills\r\n\r\nHi\r\n",
    "separator": b"From a@example.org Sat Jan  2 00:00:00 2021\r\n" + HEAD + b"\r\nHi\r\n",
}
CLIENTS = [
    "ADDR=203.0.113.9 NAME=mail.example.org",
    "ADDR=198.51.100.7 NAME=[UNAVAILABLE] REVERSE_NAME=unverified.example.org",
    "ADDR=IPV6:2001:db8::25 NAME=six.example.net",
    "ADDR=192.0.2.4 NAME=[TEMPUNAVAIL]",
]
ACTIONS = (
    'actions = { reject = 900, subject_tag = "Unwanted:" }\nproxy.before_queue = true\n[milter]'
)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Public mail by name. Without it, the written messages are still sent."""
    if not needs.SHARED.exists():
        return {}
    out = tmp_path_factory.mktemp("corpus")
    tool = needs.module("bench.corpora")
    subprocess.run([*tool, "--out", out, "classic-test"], check=True)
    files = sorted(out.glob("classic-test/*/*.eml"))
    return {
        f"{file.parent.name}{file.stem}": re.sub(rb"\r?\n", b"\r\n", file.read_bytes())
        for file in files[:: 1 if os.environ.get("MAILSIFT_ALL_MAIL") else 20]
    }


@pytest.fixture(scope="module", params=["after-queue", "before-queue", "milter"])
def run(request, key, corpus):
    signature = dkim.sign(
        EIGHT_BIT, b"s", b"example.org", key[0], canonicalize=(b"simple", b"simple")
    )
    sent = WRITTEN | corpus | {"signed": signature + EIGHT_BIT}
    config = "[milter]" if request.param == "milter" else ""
    ports = {"filtered": 25, "plain": 2525}
    result = deliver(sent, setup_commands(request.param), config=config, ports=ports)
    result.route = request.param
    return result


@pytest.fixture(scope="module")
def every_route(corpus):
    """The same mail from public clients by all three routes, with a subject tag and a limit."""
    sent = WRITTEN | corpus | AWKWARD
    clients = cycle(CLIENTS)
    xclient = {name: next(clients) for name in sent} | {"outgoing": f"{CLIENTS[0]} LOGIN=ann"}
    # Even after XCLIENT, Postfix takes a client on loopback for its own, and adds missing fields.
    setup = (
        "postconf -e smtpd_authorized_xclient_hosts=127.0.0.1 inet_protocols=all"
        " local_header_rewrite_clients="
    )
    ports = {"after": 2526, "before": 2527, "milter": 2528}
    return deliver(sent, setup, config=ACTIONS, ports=ports, xclient=xclient)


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
    """Postfix doubts the clock if a second turns just as it makes its first queue file."""
    return re.sub(r".*(message-id=|file system clock is|resetting file time stamps).*", "", maillog)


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
    assert run.maillog.count("orig_client=") == (0 if run.route == "milter" else len(run.sent))


def test_every_route_and_the_delivered_copy_score_the_same(every_route, tmp_path):
    run, scores = every_route, {}
    for route in ("after", "before", "milter"):
        for name, raw in getattr(run, route).items():
            if name != "outgoing":
                (tmp_path / f"{route}-{name}.eml").write_bytes(raw)
                scores.setdefault(name, {})[route] = float(
                    re.search(r"=(\S+)", statuses(raw)[0])[1]
                )
    files = sorted(tmp_path.iterdir())
    config = tmp_path / "mailsift.toml"
    config.write_text("dns.enabled = false\n")  # the tag is no longer set, and still no feature
    command = [Path(sys.executable).with_name("mailsift"), "check", "--json", "--config", config]
    lines = subprocess.run([*command, *files], capture_output=True, check=False).stdout.splitlines()
    assert len(lines) == len(files) > 30
    stored = {}
    for result in map(json.loads, lines):
        route, name = Path(result["source"]).stem.split("-")
        stored.setdefault(name, set()).add(result["score"])
        shown = round(result["score"], 1)
        if not result["spam"]:
            shown = min(shown, round(round(result["threshold"], 1) - 0.1, 1))
        scores[name][f"check {route}"] = shown
    assert {name: each for name, each in scores.items() if len(set(each.values())) > 1} == {}
    assert {name: each for name, each in stored.items() if len(each) > 1} == {}


def test_mail_is_refused_only_before_the_queue(every_route):
    assert every_route.refused.keys() == {"before+gtube", "milter+gtube"}
    assert all(reply.startswith("550 5.7.1 ") for reply in every_route.refused.values())
    assert b"\nSubject: Unwanted: hello\n" in every_route.after["gtube"]


def test_the_milter_tags_the_subject_of_spam_only(every_route):
    for name, raw in every_route.milter.items():
        assert (b": Unwanted:" in raw.partition(b"\nX-Spam-Tag: Unwanted:")[2]) == (
            b"\nX-Spam-Flag: YES" in raw.partition(b"\n\n")[0]
        ), name


def test_the_milter_leaves_authenticated_mail_alone(every_route):
    assert b"X-Spam" not in every_route.milter["outgoing"]
