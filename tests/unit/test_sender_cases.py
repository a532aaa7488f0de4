"""Who sent a message, on the reported kinds of mail in tests/data/cases and their neighbours."""

import re

import pytest

from mailsift.config.settings import Config, Features
from mailsift.features.extract import sample_from
from mailsift.mail.evidence import Evidence, Signature
from mailsift.mail.reading import read
from mailsift.mail.values import Envelope
from tests.support.made_mail import message
from tests.support.reading import case

OURS = "tarnwickhall.org"
SPOOF = "spam/ownlink-spoof"
RELAY = "mail.billing-desk-zq.com"
STORED = Envelope()


def sample(raw, envelope=STORED, evidence=None):
    return sample_from(read(raw, envelope, Config(), evidence), Features())


def forgery(raw, **known):
    return {name for name in sample(raw, **known).signals if name.startswith(("OWN_", "BOUNCE_"))}


def with_field(field):
    return "Subject:", f"{field}\nSubject:"


@pytest.mark.parametrize("name", [SPOOF, "spam/sextortion-relay"])
def test_mail_forged_from_the_recipients_own_domain(name):
    assert forgery(case(name)) == {"OWN_DOMAIN_FORGED"}
    theirs = Evidence(spf="pass", spf_domain="shop-zq.com", dkim=(Signature("pass", "a.test"),))
    assert forgery(case(name), evidence=theirs) == {"OWN_DOMAIN_FORGED"}


def test_the_recipient_is_the_same_from_every_entrance():
    stored = case(SPOOF, (f"To: sam@{OURS}", "To: sam@alias.test"))
    proxied = stored[stored.index(b"Received:") :]
    miltered = stored[stored.index(b"From:") :]
    several = re.sub(rb"\n\tfor <.*>", b"", case(SPOOF))
    session = Envelope("x@billing-desk-zq.com", (f"Sam@{OURS.upper()}",), "203.0.113.90", RELAY)
    for raw, envelope in (
        (stored, STORED),
        (several, STORED),
        (proxied, session),
        (proxied, session._replace(recipients=("sam@alias.test",))),
        (miltered, session._replace(recorded=False)),
    ):
        assert read(raw, envelope, Config()).route.recipient_domains == (OURS,)
        assert forgery(raw, envelope=envelope) == {"OWN_DOMAIN_FORGED"}


def test_a_sender_cannot_choose_the_recipient():
    to_itself = (f"admin@{OURS}>\nTo: sam@{OURS}", "a@club.test>\nTo: a@club.test")
    raw = case(SPOOF, to_itself, with_field("X-Original-To: a@club.test"))
    assert not forgery(raw)
    assert not forgery(re.sub(rb"\n\tfor <.*>|Delivered-To: .*\n", b"", raw))


@pytest.mark.parametrize(
    ("changes", "evidence"),
    [
        ([], Evidence(spf="pass", spf_domain=f"bounces.{OURS}")),
        ([], Evidence(dkim=(Signature("pass", OURS),))),
        ([(OURS, "gmail.com")], None),
        ([(RELAY, f"web.{OURS}")], None),
        ([("with ESMTPS ", "with ESMTPSA ")], None),
    ],
)
def test_the_domains_own_mail_is_not_blamed(changes, evidence):
    assert not forgery(case(SPOOF, *changes), evidence=evidence)


@pytest.mark.parametrize(
    "change",
    [
        with_field("List-Post: <mailto:talk@billing-desk-zq.com>"),
        with_field(f"DKIM-Signature: v=1; d={OURS}; s=a"),
        (RELAY, "a8-1.smtp-out.amazonses.com"),
        ("<x@billing-desk-zq.com>", f"<shop@{OURS}>"),
    ],
)
def test_a_likely_excuse_leaves_little_blame(change):
    assert forgery(case(SPOOF, change)) == {"OWN_DOMAIN_UNVOUCHED"}


@pytest.mark.parametrize(
    "change",
    [
        with_field("List-Id: <talk.lists.test>"),
        with_field("List-Post: <mailto:talk@lists.test>"),
        ("<p>Your", f"<a href=https://{OURS}/>Help</a><p>Your"),
    ],
)
def test_what_anyone_can_write_is_no_excuse(change):
    assert forgery(case(SPOOF, change)) == {"OWN_DOMAIN_FORGED"}


@pytest.mark.parametrize("name", ["ham/contact-form", "ham/forwarded-colleague"])
def test_our_own_mail_from_a_web_host_or_through_a_forwarder(name):
    assert "OWN_DOMAIN_FORGED" not in forgery(case(name))


def test_dns_overrules_an_excuse():
    signed = case(SPOOF, with_field(f"DKIM-Signature: v=1; d={OURS}; s=a"))
    failed = Evidence(dkim=(Signature("fail", OURS),))
    assert forgery(signed, evidence=failed) == {"OWN_DOMAIN_FORGED"}
    enveloped = case(SPOOF, ("<x@billing-desk-zq.com>", f"<shop@{OURS}>"))
    assert forgery(enveloped, evidence=Evidence(spf="fail")) == {"OWN_DOMAIN_FORGED"}


def test_monitoring_mail():
    assert forgery(case("ham/monitor-vps")) == {"OWN_DOMAIN_UNVOUCHED"}
    signals = sample(case("ham/nas-alert")).signals
    assert not [name for name in signals if name.startswith(("LINK_", "OWN_"))]


@pytest.mark.parametrize("kind", ["message/rfc822", "text/rfc822-headers", "text/plain"])
def test_bounces_of_mail_that_we_never_sent(kind):
    enclosed = ("message/rfc822", kind)
    assert forgery(case("spam/backscatter", enclosed)) == {"BOUNCE_NEVER_SENT"}
    assert not forgery(case("ham/own-bounce", enclosed))


@pytest.mark.parametrize(
    "change",
    [
        ("[203.0.113.201] (unknown", f"mx.{OURS} (unknown"),
        ("by mail.brelmont.net (Postfix) with ESMTP ", f"by mx.{OURS} (Postfix) with ESMTP "),
        ("with ESMTP id", "with ESMTPSA id"),
        ("<1@bot-zq.com>", "<1@mail.brelmont.net>"),
        ("Return-Path: <>", "Return-Path: <jo@brelmont.net>"),
    ],
)
def test_mail_that_we_may_have_sent_is_no_backscatter(change):
    assert not forgery(case("spam/backscatter", change))


def test_links_rewritten_by_a_gateway():
    wrapped, plain = sample(case("spam/safelinks")), sample(case("spam/link-not-rewritten"))
    assert wrapped.signals == plain.signals
    assert wrapped.texts["LINKS"] == plain.texts["LINKS"]
    assert wrapped.signals["LINK_LOOKALIKE"] == "www.paypa1.com"
    good = sample(case("ham/safelinks")).signals
    assert "LINK_HOME" in good
    assert "LINK_TEXT_MISMATCH" not in good


@pytest.mark.parametrize(
    ("raw", "brand"),
    [
        (case("spam/ggroups-via"), "costco"),
        (case("spam/name-brand-via"), "paypal"),
        (case("spam/name-brand-via", ("PayPal via Billing", "Service PayPal")), "paypal"),
        (case("spam/name-brand-via", ("billing-desk-zq.com", "paypal.top")), "paypal"),
    ],
    ids=["group", "via", "second word", "abused suffix"],
)
def test_a_borrowed_name(raw, brand):
    assert sample(raw).signals["NAME_POSES_AS_BRAND"] == brand


@pytest.mark.parametrize("login", ["with ESMTPSA", "(authenticated bits=0) with ESMTP", "via HTTP"])
def test_a_photo_from_a_phone_earns_neither_blame_nor_credit_for_its_hop(login):
    def sent_from(client):
        phone = "[192.168.1.20] (unknown [203.0.113.77])"
        return sample(case("ham/iphone-photo-html", (phone, client), ("with ESMTPSA", login)))

    phone = sent_from("[192.168.1.20] (dsl-7.isp.test [203.0.113.77])")
    posing = sent_from("mail.google.com (mail.google.com [209.85.221.47])")
    assert (phone.signals, phone.tokens, phone.texts) == (
        posing.signals,
        posing.tokens,
        posing.texts,
    )
    assert not [name for name in phone.signals if name.startswith("EARLIER_")]
    assert phone.texts["RECEIVED"] == b"mail.brelmont.net (mail.brelmont.net)"


def test_good_mail_with_an_international_link():
    signals = sample(case("ham/idn-link")).signals
    assert "LINK_HOME" in signals
    assert not {"LINK_TEXT_MISMATCH", "LINK_ELSEWHERE"} & set(signals)


def test_via_in_a_name_switches_no_check_off():
    raw = message("Hello", sender='"boss@firm.test via Mail" <x@outside.test>')
    assert "NAME_POSES_AS_ADDRESS" in sample(raw).signals


def test_a_service_earns_no_credit_for_mail_that_a_third_party_brought():
    signed = Evidence(dkim=(Signature("pass", "paypal.com"),))
    relayed, direct = (
        sample(case(name), evidence=signed).signals
        for name in ("spam/service-callback", "ham/service-receipt")
    )
    assert "KNOWN_SENDER_VERIFIED" in direct and "KNOWN_SENDER_VERIFIED" not in relayed
    assert "SERVICE_MAIL_RELAYED" in relayed and "SERVICE_MAIL_RELAYED" not in direct


@pytest.mark.parametrize(
    ("name", "dynamic"),
    [
        ("mail-westeuropeazon11020127.outbound.protection.outlook.com", False),
        ("mail-db8eur05on2098.outbound.protection.outlook.com", False),
        ("mail-bn8nam12on20700.outbound.protection.outlook.com", False),
        ("dsl-203-0-113-9.isp.test", True),
        ("203-0-113-9.hotmail.test", True),
    ],
)
def test_a_numbered_server_is_no_home_line(name, dynamic):
    hop = f"Received: from {name} ({name} [203.0.113.9]) by mx.test\n"
    assert ("DYNAMIC_NAME" in sample(message("Hello", headers=hop)).signals) == dynamic


@pytest.mark.parametrize("provider", ["gmail.com", "seznam.cz", "naver.com", "libero.it"])
def test_an_answer_that_goes_to_any_free_mail_provider(provider):
    raw = message("Hello", headers=f"Reply-To: desk@{provider}\n")
    assert sample(raw).signals["REPLY_TO_FREEMAIL"] == f"desk@{provider}"


def test_a_link_to_an_address_is_named_whole():
    assert b"link:93.184.163.34" in sample(message("http://93.184.163.34/a")).tokens["IDENTITY"]
