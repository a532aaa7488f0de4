"""The Checker against unbound, and against a stub that fails in the ways DNS does."""

import asyncio
import logging
import os

import pytest
import uvloop

from mailsift.config.settings import Config, Dns, parse_resolver, parse_zone
from mailsift.errors import MailsiftError
from mailsift.lookups import checker as checker_module
from mailsift.lookups import listed, resolver
from mailsift.lookups.checker import Checker
from mailsift.lookups.errors import LookupFailed
from mailsift.lookups.lists import describe, reversed_address
from mailsift.lookups.resolver import Lookups, Resolver
from mailsift.mail.evidence import Evidence, Listing
from mailsift.mail.reading import read
from mailsift.mail.values import Envelope
from tests.support.dns import Stub, txt, unbound

KEY = "abcdefghij0123456789klmnop"
DQS = f"{KEY}.zen.dq.spamhaus.net"
RECORDS = [
    "1.2.0.192.in-addr.arpa PTR mx.good.test.",
    "2.2.0.192.in-addr.arpa PTR mx.good.test.",
    f"{reversed_address('2001:db8::1')}.ip6.arpa PTR mx.good.test.",
    "mx.good.test A 192.0.2.1",
    "mx.good.test AAAA 2001:db8::1",
    "good.test MX 10 mx.good.test.",
    "null.test MX 0 .",
    txt("good.test", "v=spf1 mx -all"),
    txt("mx.good.test", "v=spf1 a -all"),
    txt("_dmarc.good.test", "v=DMARC1; p=reject"),
    f"2.0.0.127.{DQS} A 127.0.0.2",
    f"2.2.0.192.{DQS} A 127.0.0.4",
    f"2.2.0.192.{DQS} A 127.0.0.11",
    f"1.2.0.192.{DQS} A 127.0.0.77",
    "2.0.0.127.list.dnswl.org A 127.0.10.0",
    "1.2.0.192.list.dnswl.org A 127.0.5.2",
    "dbltest.com.dbl.spamhaus.org A 127.0.1.2",
    "bad.test.dbl.spamhaus.org A 127.0.1.4",
    "abused.test.dbl.spamhaus.org A 127.0.1.102",
]
GOOD = Evidence(
    client="192.0.2.1",
    reverse=True,
    helo=True,
    sender_domain="ok",
    spf="pass",
    spf_domain="good.test",
    dkim=(),
    dmarc="pass",
    dmarc_policy="reject",
    from_domain="good.test",
)


@pytest.fixture(scope="module")
def real():
    with unbound(RECORDS) as address:
        yield address


def check(checker, client="192.0.2.1", sender="a@good.test", helo="mx.good.test", **more):
    envelope = Envelope(sender, (), client, "", helo, recorded=False)
    reading = read(
        b"From: a@good.test\r\n\r\nHello\r\n", envelope, Config(), more.pop("known", None)
    )
    return checker.check(reading, **more)


def warnings(caplog):
    return [r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING]


async def until(condition):
    for _ in range(1000):
        if condition():
            return
        await asyncio.sleep(0.01)
    pytest.fail("it never happened")


async def test_a_well_run_sender_passes_everything(real):
    assert await check(Checker(Dns(resolver=real))) == GOOD


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"client": "2001:db8::1"}, {"reverse": True, "spf": "pass"}),
        ({"client": "192.0.2.2"}, {"reverse": False, "spf": "fail", "dmarc": "fail"}),
        ({"client": "192.0.2.3"}, {"reverse": False}),
        ({"helo": "nowhere.test"}, {"helo": False}),
        ({"helo": "[192.0.2.1]"}, {"helo": False}),
        ({"helo": "a..\\9\udcff.test"}, {"helo": False}),
        ({"sender": "a@null.test"}, {"sender_domain": "null", "spf": "none"}),
        ({"sender": "a@mx.good.test"}, {"sender_domain": "ok"}),
        ({"sender": "a@nowhere.test"}, {"sender_domain": "missing"}),
        ({"sender": "a@bücher.test"}, {"sender_domain": "missing", "spf": "none"}),
        ({"sender": ""}, {"sender_domain": None, "spf": "pass", "spf_domain": "mx.good.test"}),
        ({"sender": None}, {"spf": None, "dmarc": None}),
    ],
)
async def test_each_finding(real, given, expected, caplog):
    evidence = await check(Checker(Dns(resolver=real)), **given)
    assert {field: getattr(evidence, field) for field in expected} == expected
    assert not evidence.unavailable
    assert warnings(caplog) == []


async def test_lists_give_documented_codes_under_their_public_names(real):
    lists = {"blocklists": (DQS, "DBL.spamhaus.org."), "allowlists": ("list.dnswl.org",)}
    checker = Checker(Dns(resolver=real, **lists))
    assert (await check(checker)).listings == (Listing("allowed", "list.dnswl.org", "192.0.2.1"),)
    evidence = await check(checker, "192.0.2.2", link_domains=["bad.test", "abused.test"])
    assert evidence.listings == (
        Listing("client", "zen.dq.spamhaus.net", "192.0.2.2"),
        Listing("domain", "dbl.spamhaus.org", "bad.test"),
        Listing("policy", "zen.dq.spamhaus.net", "192.0.2.2"),
    )
    assert all(checker.health().values())


@pytest.mark.parametrize(
    ("lists", "answer"),
    [
        pytest.param({"blocklists": (DQS,)}, "127.255.255.254", id="an error for a listing"),
        pytest.param({"allowlists": ("list.dnswl.org",)}, "127.0.10.3", id="vouches for all"),
        pytest.param({"blocklists": (f"{KEY}.bl.test",)}, "127.0.0.2", id="lists all"),
        pytest.param({"blocklists": ("bl.test",)}, None, id="lists nothing"),
        pytest.param({"blocklists": ("bl.test",)}, "servfail", id="is broken"),
    ],
)
async def test_a_sick_list_is_switched_off_with_one_warning(lists, answer, caplog):
    zone = next(iter(lists.values()))[0]
    with Stub(fault=lambda name, _: answer if name.endswith(zone) else None) as stub:
        checker = Checker(Dns(resolver=stub.address, **lists))
        results = await asyncio.gather(*(check(checker, f"192.0.2.{n}") for n in range(3)))
        results.append(await check(checker))
    assert [evidence.listings for evidence in results] == [()] * 4
    assert list(checker.health().values()) == [True, False]
    assert len(warnings(caplog)) == 1
    assert KEY not in caplog.text + str(checker.health())


async def test_an_allowlist_that_goes_over_quota_between_tests_gives_no_credit(caplog):
    with Stub([*RECORDS, "2.2.0.192.list.dnswl.org A 127.0.10.3"]) as stub:
        checker = Checker(Dns(resolver=stub.address, allowlists=("list.dnswl.org",)))
        assert (await check(checker)).listings
        assert (await check(checker, "192.0.2.2")).listings == ()
    assert not checker.health()["list.dnswl.org"]
    assert "127.0.10.3" in warnings(caplog)[0]


@pytest.mark.parametrize(
    ("author", "policy"), [("absent", "reject"), ("text", "none"), ("alias", "none")]
)
async def test_dmarc_tells_a_missing_name_from_one_without_an_address(author, policy):
    records = [txt("_dmarc.x.test", "v=DMARC1; p=none; np=reject"), txt("text.x.test", "hello")]
    with Stub([*records, "alias.x.test CNAME gone.test."]) as stub:
        envelope = Envelope("a@y.test", (), "192.0.2.1", "", "mx.y.test", recorded=False)
        reading = read(f"From: a@{author}.x.test\r\n\r\n".encode(), envelope, Config())
        evidence = await Checker(Dns(resolver=stub.address)).check(reading)
    assert (evidence.dmarc, evidence.dmarc_policy) == ("fail", policy)


async def test_a_list_that_starts_refusing_goes_off_and_comes_back(monkeypatch, caplog):
    monkeypatch.setattr(listed, "PROBE_SICK", 0)
    monkeypatch.setattr(checker_module, "TICK", 0.01)
    with Stub(RECORDS) as stub:
        checker = Checker(Dns(resolver=stub.address, blocklists=(DQS,)))
        assert (await check(checker, "192.0.2.2")).listings
        timer = asyncio.create_task(checker.maintain())
        stub.fault = lambda name, _: "127.255.255.255" if name.endswith(DQS) else None
        assert not (await check(checker, "192.0.2.9")).listings
        assert not all(checker.health().values())
        stub.fault = lambda *_: None
        await until(lambda: all(checker.health().values()))
        timer.cancel()
    assert len(warnings(caplog)) == 1


async def test_a_dead_resolver_is_not_waited_for_again_and_recovers(monkeypatch, caplog):
    with Stub(RECORDS, fault=lambda *_: "silent") as stub:
        checker = Checker(Dns(resolver=stub.address, timeout=0.5))
        evidence = await check(checker)
        assert (evidence.unavailable, evidence.reverse, evidence.spf) == (True, None, "temperror")
        await until(lambda: not checker.health()["resolver"])
        stub.asked.clear()
        assert (await check(checker, "192.0.2.7")).unavailable
        assert ("7.2.0.192.in-addr.arpa", "PTR") not in stub.asked
        stub.fault = lambda *_: None
        monkeypatch.setattr(resolver, "RETRY_DEAD", 0)
        await check(checker, "192.0.2.8")
        await until(lambda: checker.health()["resolver"])
        assert (await check(checker, "2001:db8::1")).reverse
    assert len(warnings(caplog)) == 1


@pytest.mark.parametrize("fault", ["silent", "servfail"])
async def test_one_bad_domain_costs_only_its_own_checks(fault):
    with Stub(RECORDS, fault=lambda name, _: fault if "slow" in name else None) as stub:
        checker = Checker(Dns(resolver=stub.address, timeout=0.5))
        for n in range(2):  # the second time, no other query shows that the resolver lives
            evidence = await check(checker, sender=f"a@slow{n}.test")
            assert evidence.unavailable and evidence.reverse and evidence.helo
            assert (evidence.sender_domain, evidence.spf) == (None, "temperror")
            assert checker.health() == {"resolver": True}
        assert await check(checker) == GOOD


async def test_each_question_is_asked_once_and_a_warm_check_takes_one_turn_of_the_loop():
    with Stub(RECORDS) as stub:
        checker = Checker(Dns(resolver=stub.address, timeout=20, blocklists=(DQS,)))
        await asyncio.gather(*(check(checker, helo="nowhere.test") for _ in range(20)))
        assert len(stub.asked) == len(set(stub.asked))
        warm = check(checker, sender="other@good.test", helo="nowhere.test")
        assert warm.send(None) is None  # it gives way, and waits for nothing
        await asyncio.sleep(0)
        with pytest.raises(StopIteration) as stop:
            warm.send(None)
        assert (stop.value.value.helo, stop.value.value.spf) == (False, "pass")


async def test_private_clients_and_known_results_are_not_looked_up():
    with Stub(RECORDS) as stub:
        checker = Checker(Dns(resolver=stub.address, blocklists=(DQS, "dbl.spamhaus.org")))
        known = Evidence(dmarc="pass")
        evidence = await check(checker, "10.0.0.1", link_domains=["10.0.0.2"], known=known)
        assert evidence == Evidence(dkim=(), dmarc="pass", from_domain="good.test")
        assert stub.asked == []
        evidence = await check(checker, known=Evidence(spf="fail", spf_domain="good.test"))
        assert (evidence.spf, evidence.dmarc) == ("fail", "fail")
        assert ("good.test", "TXT") not in stub.asked


async def test_a_truncated_answer_is_fetched_over_tcp():
    with unbound([txt("big.test", "x" * 1500)]) as address:
        assert await Lookups(Resolver(address, 5)).txt("big.test") == (b"x" * 1500,)
    with Stub(RECORDS, fault=lambda *_: "truncate") as stub:
        assert await check(Checker(Dns(resolver=stub.address))) == GOOD


async def test_aliases_are_followed_but_not_round_a_loop():
    records = ["a.test CNAME b.test.", "b.test CNAME a.test.", "c.test CNAME mx.good.test."]
    with Stub(RECORDS + records) as stub:
        lookups = Lookups(Resolver(stub.address, 5))
        assert await lookups.get("C.test.", "A") == ("192.0.2.1",)
        with pytest.raises(LookupFailed):
            await lookups.get("a.test", "A")


@pytest.mark.parametrize(
    ("limit", "value", "asked"), [("CACHE_BYTES", 1100, "abcb"), ("MAX_NEGATIVE_TTL", 0, "abacab")]
)
async def test_the_cache_drops_the_least_recently_used_and_the_expired(
    monkeypatch, limit, value, asked
):
    monkeypatch.setattr(resolver, limit, value)
    monkeypatch.setattr(resolver, "BARE_NEGATIVE_TTL", resolver.MAX_NEGATIVE_TTL)
    with Stub(RECORDS) as stub:
        lookups = Lookups(Resolver(stub.address, 20))
        for name in "abacab":
            assert await lookups.get(f"{name}.test", "A") == ()
        assert stub.asked == [(f"{name}.test", "A") for name in asked]


def test_resolver_addresses():
    forms = ["127.0.0.1", "127.0.0.1:5353", "[::1]:54", "::1"]
    expected = [("127.0.0.1", 53), ("127.0.0.1", 5353), ("::1", 54), ("::1", 53)]
    assert [parse_resolver(form) for form in forms] == expected
    for form in ("localhost", "127.0.0.1:x", ""):
        with pytest.raises(MailsiftError, match="not an IP address"):
            parse_resolver(form)


@pytest.mark.parametrize("zone", ["", "zen", "a..b", "https://a.org", f"{DQS}=127.0.0.2"])
def test_a_malformed_zone_is_refused_without_showing_its_key(zone):
    with pytest.raises(MailsiftError) as refusal:
        parse_zone(zone)
    assert KEY not in str(refusal.value)


def test_even_a_short_key_is_hidden_before_a_known_zone():
    assert describe("k.zrd.dq.spamhaus.net", "domain").name == "zrd.dq.spamhaus.net"


def test_a_query_that_is_given_up_at_any_step_leaves_no_socket(real):
    async def give_up():
        asking = Resolver(real, 2.0)
        await asking.ask("good.test", "A")
        await asyncio.sleep(0.05)
        before = len(os.listdir("/proc/self/fd"))
        for steps in range(8):
            flight = asking.ask(f"n{steps}.good.test", "A")
            for _ in range(steps):
                await asyncio.sleep(0)
            flight.cancel()
        await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()})
        await asyncio.sleep(0.05)
        return len(os.listdir("/proc/self/fd")) - before

    assert uvloop.run(give_up()) <= 0
