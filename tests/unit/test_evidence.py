"""Evidence, lists and rules in the pipeline. A stand-in gives the results of the lookups."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from mailsift.config.file import parse_config
from mailsift.config.settings import Config
from mailsift.errors import MailsiftError
from mailsift.features.signals import SIGNAL_SLOTS
from mailsift.learning.training import train
from mailsift.mail.evidence import Evidence, Signature
from mailsift.mail.sender import vouches_for
from mailsift.mail.tagging import tag
from mailsift.mail.values import GTUBE, Envelope
from mailsift.model.points import STARTING_POINTS
from mailsift.pipeline import Pipeline
from tests.support.evidence_cases import DNS_CASES, SIGNED
from tests.support.made_mail import examples, message

OWN = "Received: from out.example.org (out.example.org [192.0.2.1]) by mx.test with ESMTP\n"
HAM, SPAM = (OWN.encode() + example.raw for example in examples(2, seed=5, clear=0.6))
ID = 'authentication.id = "filter.test"\n'
MODEL = train(examples(60), Config(), from_scratch=True)


def settings(text):
    return parse_config((ID + text).encode(), Path("mailsift.toml"))


async def scan(raw, evidence=Evidence(), text="", model=MODEL, **envelope):  # noqa: B008
    class Found:
        async def check(self, reading, links):
            return reading.evidence or evidence

    pipeline = Pipeline(settings(text), model)
    pipeline._checker = Found()
    return await pipeline.scan(raw, Envelope(**envelope))


def names(verdict):
    return {reason.name for reason in verdict.reasons}


@pytest.mark.parametrize("name", DNS_CASES)
async def test_a_result_has_its_starting_points_and_survives_delivery(name):
    verdict = await scan(HAM, DNS_CASES[name])
    points = {reason.name: reason.points for reason in verdict.reasons}
    assert points.get(name, 0) == pytest.approx(STARTING_POINTS.get(name, 0), abs=0.01)
    delivered = b"Received: from localhost ([127.0.0.1]) by mx.test\n" + tag(HAM, verdict)
    assert Pipeline(settings(""), MODEL).judge(delivered).score == verdict.score


async def test_a_failed_lookup_is_no_evidence_and_the_header_says_so():
    verdict = await scan(SPAM, Evidence(spf="temperror", dmarc="temperror", unavailable=True))
    assert verdict.spam
    assert verdict.score == (await scan(SPAM)).score
    assert b"X-Spam-DNS: unavailable\n" in tag(SPAM, verdict)


async def test_local_mail_moves_a_weight_and_gives_a_vouching_domain_a_record():
    mail = []
    for example in examples(300, clear=0.05):
        raw = OWN.encode() + example.raw
        evidence = Evidence() if example.spam else replace(SIGNED, helo=False)
        mail.append(example._replace(raw=tag(raw, await scan(raw, evidence))))
    model = train(mail, settings(""), from_scratch=True)
    assert model.weights[SIGNAL_SLOTS["HELO_UNKNOWN"]] < STARTING_POINTS["HELO_UNKNOWN"] - 0.1
    verdict = await scan(HAM, SIGNED, model=model)
    assert next(reason.points for reason in verdict.reasons if reason.name == "VOUCHED") < -0.5


async def test_results_are_believed_only_from_named_ids_above_the_first_stranger():
    field = b"Authentication-Results: front.test; dkim=pass header.d=example.org\n"
    below = HAM.replace(b"From:", field + b"From:")
    trust = 'authentication.trusted_ids = ["Front.test"]'
    assert "FROM_AUTHENTICATED" in names(await scan(field + HAM, text=trust))
    assert "FROM_AUTHENTICATED" not in names(await scan(field + HAM))
    assert "FROM_AUTHENTICATED" not in names(await scan(below, text=trust))
    # A milter sees no Received of ours, so the sender may have written the top one.
    milter = {"client_address": "192.0.2.1", "recorded": False}
    assert "FROM_AUTHENTICATED" not in names(await scan(field + HAM, text=trust, **milter))


async def test_forged_results_with_our_id_count_for_nothing_and_are_removed():
    forged = b"authentication-results : (x)\n FILTER.test.; dkim=pass header.d=example.org\n"
    other = b"Authentication-Results: other.test; spf=pass\n"
    raw = HAM.replace(b"From:", forged + other + b"From:")
    assert "FROM_AUTHENTICATED" not in names(Pipeline(settings(""), MODEL).judge(raw))
    for verdict in (await scan(raw), Pipeline(settings(""), MODEL).failed("error")):
        assert b"dkim=pass" not in tag(raw, verdict)
        assert other in tag(raw, verdict)


async def test_forwarded_mail_is_not_treated_as_forged():
    verdict = await scan(HAM.replace(b"To: me", b"To: alias"), replace(SIGNED, spf="fail"))
    assert not verdict.spam
    assert "SPF_FAIL" not in names(verdict)


async def test_a_declared_forwarder_takes_no_blame():
    hop = b"Received: from alias.test (unknown [198.51.100.9]) by mx.test with ESMTP\n"
    failing = replace(DNS_CASES["DMARC_ENFORCED_FAIL"], spf="fail")
    verdict = await scan(hop + SPAM, failing, 'forwarders = ["198.51.100.0/24"]')
    assert verdict.score == (await scan(SPAM)).score


async def test_authenticated_submission_is_not_judged_as_a_strangers_mail():
    submitted = HAM.replace(b"with ESMTP", b"with ESMTPSA")
    assert "SPF_FAIL" not in names(await scan(submitted, DNS_CASES["SPF_FAIL"]))


@pytest.mark.parametrize("entry", ["Ann@Example.org", "example.org", "*@example.org"])
async def test_a_forged_from_cannot_use_the_allow_list(entry):
    text = f'senders.allow = ["{entry}"]'
    assert not (await scan(SPAM, SIGNED, text)).spam
    for forged in (DNS_CASES["SPF_FAIL"], DNS_CASES["SPF_PASS"], Evidence()):
        assert (await scan(SPAM.replace(b"me@example.test", b"ann@example.org"), forged, text)).spam
    assert (await scan(SPAM + GTUBE.encode(), SIGNED, text)).spam


async def test_networks_envelopes_and_the_narrowest_entry():
    assert not (await scan(SPAM, text='senders.allow = ["192.0.2.0/24"]')).spam
    both = 'senders = { allow = ["192.0.2.0/24"], block = ["192.0.2.1"] }'
    assert (await scan(HAM, text=both)).spam
    assert (await scan(HAM, text='senders.block = ["b.example"]', sender="x@a.b.example")).spam
    assert not (await scan(HAM, text='senders.block = ["ample.org"]')).spam


async def test_a_recipients_list_holds_for_that_recipient_alone():
    text = '[recipients."Sam@x.test"]\nblock = ["example.org"]'
    assert (await scan(HAM, text=text, recipients=("sam+a@x.test",))).spam
    assert not (await scan(HAM, text=text, recipients=("kim@x.test",))).spam
    assert not (await scan(HAM, text=text, recipients=("sam@x.test", "kim@x.test"))).spam
    for domain, blocked in (("x.test", True), ("other.test", False)):
        raw = f"Delivered-To: sam@{domain}\n".encode() + HAM
        assert (await scan(raw, text=text, recipients=("sam",))).spam == blocked


def rule(where, pattern):
    return f"[[rules]]\nname = 'wave'\nwhere = '{where}'\npattern = '{pattern}'\npoints = 40"


@pytest.mark.parametrize(
    ("where", "pattern", "raw"),
    [
        ("header:Subject", "ÜBER", message("x", "=?utf-8?q?=C3=BCber?=")),
        ("text", "act now", message(f"<p>{'a b ' * 3000}A<b>ct</b>\nnow", kind="text/html")),
        ("link", r"evil\.test/", message('<a href="http://evil.test/">x</a>', kind="text/html")),
        ("attachment", r"\.iso$", message("x", kind="application/x; name=a.ISO")),
    ],
)
async def test_a_rule_adds_its_points(where, pattern, raw):
    verdict = await scan(raw, text=rule(where, pattern))
    assert verdict.score == pytest.approx((await scan(raw)).score + 40)
    assert verdict.reasons[0].name == "RULE_WAVE"
    assert "RULE_WAVE" not in names(await scan(HAM, text=rule(where, pattern)))


async def test_a_pattern_that_would_backtrack_for_ever_finishes():
    verdict = await scan(message("a" * 50_000 + "!"), text=rule("text", "(a+)+$"))
    assert verdict.unscanned is None
    assert "RULE_WAVE" not in names(verdict)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (rule("text", r"(a)\1"), "rules: wave: .* is no RE2 pattern"),
        (rule("body", "a"), "`where` is"),
        (rule("text", "a") + "\npionts = 1", "did you mean 'rules.points'"),
        ('senders.allow = ["two words"]', "not an address, a domain or a network"),
        ('dns.resolver = "ns.example"', "not an IP address"),
        ('dns.blocklists = ["http://secret.example"]', r"dns.blocklists: a DNS list must[^/]*$"),
    ],
)
def test_bad_settings_are_named(text, cause):
    with pytest.raises(MailsiftError, match=cause):
        settings(text)


def test_one_customer_of_a_subdomain_provider_does_not_vouch_for_another():
    signed = (Signature("pass", "eve.github.io"),)
    evidence = Evidence(dkim=signed, dmarc="pass", from_domain="ann.github.io")
    assert not vouches_for(evidence, "ann.github.io")
    assert vouches_for(evidence, "eve.github.io")
