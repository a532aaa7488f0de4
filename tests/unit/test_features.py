import re

import pytest

from mailsift.config.settings import Config, Features
from mailsift.features.extract import sample_of
from mailsift.features.signals import SIGNAL_SLOTS, SIGNALS
from mailsift.mail.values import Envelope
from mailsift.model.points import STARTING_POINTS
from tests.support import needs
from tests.support.evidence_cases import DNS_CASES
from tests.support.made_files import carrying, zipped
from tests.support.made_mail import message

TEXT = "Shall we go over the agenda on Monday, and then have some lunch together in town? " * 2
OWN = "Received: from out.example.org (out.example.org [192.0.2.1]) by mx.test\n"
CLAIM = "Received: from pc ([198.51.100.7]) by out.example.org; 1 Jan 2027 10:00:05 +0000\n"
BOUNCED = "Received: from pc ([198.51.100.7]) by mx.b.test with SMTP\nFrom: me@example.test\n"
FOR_US = "Delivered-To: me@example.test\n"


def mail(text=TEXT, headers=OWN + CLAIM, **options):
    return message(text, headers=headers, **options)


def page(markup):
    return mail(markup, kind="text/html")


def parts(kind, *bodies):
    text = "".join(f"--b\n{body}\n" for body in bodies) + "--b--"
    return mail(text, kind=f"multipart/{kind}; boundary=b")


def attached(name, text=TEXT):
    return parts("mixed", f"\n{text}", f'Content-Type: application/x; name="{name}"\n\ndata')


def changed(old, new):
    return mail().replace(old.encode(), new.encode(), 1)


def with_field(field):
    return mail(headers=f"{OWN}{CLAIM}{field}\n")


def sample(raw, **settings):
    return sample_of(raw, Envelope(), Features(**settings), Config())


CASES = {
    "routing": {
        "EARLIER_NO_REVERSE_NAME": mail(),
        "EARLIER_HELO_NOT_A_HOST": mail(),
        "EARLIER_DYNAMIC_NAME": changed("pc ([", "pc (dsl-7.isp.test ["),
        "FREEMAIL_FROM_ELSEWHERE": mail(sender="ann@gmail.com"),
        "URGENT": with_field("X-Priority: 1"),
        "SENT_FROM_HOME": mail(),
        "SENT_BY_ENVELOPE_DOMAIN": with_field("Return-Path: <bounces@example.org>"),
        "IS_REPLY": with_field("In-Reply-To: <1@example.test>"),
        "NO_REVERSE_NAME": changed("(out.example.org", "(unknown"),
        "DYNAMIC_NAME": changed("(out.", "(dsl-192-0-2-1."),
        "HELO_MISMATCH": changed("from out.example.org", "from bank.test"),
        "HELO_NOT_A_HOST": changed("from out.example.org", "from pc"),
        "DIRECT_DELIVERY": mail(headers=OWN),
        "BROKEN_CHAIN": changed("by out.example.org", "by bank.test"),
        "FORGED_HOP": changed("198.51", "298.51"),
        "CLOCK_JUMP": changed("10:00:05", "02:00:05"),
        "LONG_DELAY": changed("10:00:05", "20:00:05"),
        "BAD_DATE": changed("Fri, 1 Jan 2027", "soon"),
        "REPLY_TO_ELSEWHERE": with_field("Reply-To: a@other.test"),
        "REPLY_TO_FREEMAIL": with_field("Reply-To: a@gmail.com"),
        "RETURN_PATH_ELSEWHERE": with_field("Return-Path: <a@other.test>"),
        "MESSAGE_ID_ELSEWHERE": with_field("Message-ID: <1@other.test>"),
        "NAME_POSES_AS_ADDRESS": mail(sender='"boss@bank.test" <a@example.org>'),
        "NAME_POSES_AS_BRAND": mail(sender="PayPal Service <a@example.org>"),
        "LOOKALIKE_SENDER": mail(sender="a@paypa1.com"),
        "NO_SENDER": mail(sender="Ann"),
        "FALSE_ADDRESS": mail(sender="ann*example.org"),
        "FROM_IS_TO": mail(sender="me@example.test"),
        "NO_VISIBLE_RECIPIENT": changed("me@example.test", "undisclosed-recipients:;"),
        "MANY_RECIPIENTS": with_field("Cc: " + "a@example.org, " * 9),
        "NAME_FITS_DOMAIN": mail(sender="Fernhill Books <news@mail.fernhill.test>"),
        "NAME_UNLIKE_ADDRESS": mail(sender="Fernhill Books <news@quorvale.test>"),
        "NAME_BORROWED": mail(sender="Your Verizon bill <news@quorvale.test>"),
        "KNOWN_SENDER_UNVERIFIED": mail(
            headers=f"{OWN}DKIM-Signature: v=1; d=github.com; s=a\n", sender="a@github.com"
        ),
        "SENDER_ABUSED_SUFFIX": mail(sender="a@fernhill.top"),
        "SENDER_FREE_HOSTING": mail(sender="a@fernhill.firebaseapp.com"),
        "NAME_UNLIKE_DOMAIN": mail(sender="Fernhill Books <fernhill@quorvale.test>"),
        "NAME_DECORATED": mail(sender="➲➲ Best_Deals <a@quorvale.test>"),
        "MAILBOX_RUN_ON": mail(sender="browserplantbatteryantenna@quorvale.test"),
        "SENDER_UNMENTIONED": mail(sender="a@quorvale.test"),
        "OWN_DOMAIN_FORGED": mail(headers=FOR_US + OWN, sender="admin@example.test"),
        "OWN_DOMAIN_UNVOUCHED": mail(headers=FOR_US + OWN, sender="root@vps.example.test"),
        "BOUNCE_NEVER_SENT": mail(BOUNCED, headers=f"Return-Path: <>\n{FOR_US}{OWN}"),
        "FALSE_REPLY": mail(subject="Re: hello"),
    },
    "misspelling": {
        "DISGUISED_WORD": mail(subject="m0rtgage"),
        "DISGUISED_TEXT": mail("m0rtgage med1cine w4tches"),
    },
    "punctuation": {
        "QUOTES_MAIL": mail("You wrote:\n> one\n> two\nYes."),
        "SUBJECT_CAPITALS": mail(subject="READ THIS TODAY"),
        "SUBJECT_EXCLAIMS": mail(subject="Hello!"),
        "SUBJECT_CURRENCY": mail(subject="Only 5 €"),
        "SUBJECT_EMOJI": mail(subject="Hot 🔥"),
        "SUBJECT_GAP": mail(subject="Hello          x7"),
        "TEXT_CAPITALS": mail(TEXT.upper()),
        "TEXT_EXCLAIMS": mail("Go! " * 9),
        "TEXT_CURRENCY": mail("£5 " * 9),
        "TEXT_EMOJI": mail("🔥" * 9),
        "PUNCTUATION_RUN": mail("What???"),
    },
    "html": {
        "HIDDEN_TEXT": page(f"<p hidden>{TEXT * 9}</p>buy"),
        "IMAGE_ONLY": page("<img src=cid:1>"),
        "PARTS_DIFFER": parts("alternative", f"\n{TEXT}", "Content-Type: text/html\n\nbuy pills"),
        "HTML_ONLY": page(TEXT),
        "HTML_FORM": page("<form><input name=password></form>"),
    },
    "links": {
        "LINK_HOME": mail(f"{TEXT} https://www.example.org/agenda"),
        "LINK_TEXT_MISMATCH": page("<a href=http://a.test>www.bank.test</a>"),
        "LINK_LOOKALIKE": mail("http://paypal.com.a.test/"),
        "LINK_SHORTENED": mail("https://bit.ly/a"),
        "LINK_TO_ADDRESS": mail("http://192.0.2.1/"),
        "LINK_WITH_USER": mail("http://bank.test@a.test/"),
        "LINK_ELSEWHERE": mail("http://a.test/"),
        "LINK_ABUSED_SUFFIX": mail("http://fernhill.top/"),
        "LINK_FREE_HOSTING": mail("https://storage.googleapis.com/a/b.html"),
        "LINK_NO_KNOWN_SITE": mail("https://fernhill.test/"),
        "LINK_ONLY": mail("http://example.org/"),
    },
    "attachments": {
        "ATTACHED_PROGRAM": attached("a.EXE"),
        "ATTACHED_SCRIPT_PAGE": attached("a.svg").replace(b"data", b"<svg onload=go()>"),
        "ATTACHED_PAGE": attached("a.html"),
        "ATTACHED_ARCHIVE": attached("a.zip"),
        "ATTACHMENT_DISGUISED": attached("a.pdf.exe"),
        "PROGRAM_POSES_AS_DOCUMENT": attached("a.pdf.js"),
        "PAGE_POSES_AS_DOCUMENT": attached("a.pdf.html"),
        "ARCHIVE_ENCRYPTED": carrying("a.zip", zipped("a.txt", encrypted=True)),
        "ATTACHMENT_ONLY": attached("a.pdf", "see"),
    },
}


def test_plain_mail_has_no_other_sign():
    assert sample(mail(headers=OWN + CLAIM.replace("198.51.100.7", "10.0.0.7"))).signals == {
        "SENT_FROM_HOME": "example.org",
        "SENDER_UNMENTIONED": "example.org",
    }


@pytest.mark.parametrize(("family", "name"), [(f, name) for f in CASES for name in CASES[f]])
def test_each_signal_fires_unless_its_family_is_off(family, name):
    raw = CASES[family][name]
    assert name in sample(raw).signals
    assert name not in sample(raw, **{family: False}).signals


def test_no_two_signals_share_a_slot():
    assert len(set(SIGNAL_SLOTS.values())) == len(SIGNAL_SLOTS)


def test_every_signal_has_a_case():
    assert "PAST_SCAN_LIMIT" in sample(parts("mixed", *["\na"] * 300)).signals
    named = {name for cases in CASES.values() for name in cases}
    elsewhere = {"PAST_SCAN_LIMIT", "KNOWN_SENDER_VERIFIED", "SERVICE_MAIL_RELAYED"}
    assert named | elsewhere | set(DNS_CASES) == set(SIGNALS)


def test_the_manual_lists_every_signal():
    manual = (needs.ROOT / "docs/reference/features.md").read_text()
    rows = re.findall(r"^\| `([A-Z_]+)` \| (.*) \| (\S+) \|$", manual, re.M)
    assert {name: (meaning, float(start)) for name, meaning, start in rows} == {
        name: (meaning, STARTING_POINTS.get(name, 0)) for name, meaning in SIGNALS.items()
    }


@pytest.mark.parametrize(
    "sender",
    [
        "PayPal <service@mail.paypal.co.uk>",
        "Amazon Web Services <no-reply@amazonaws.com>",
        "Facebook <a@facebookmail.com>",
        "Ann Lee via Devel <devel@lists.example.org>",
        "Ann Lee via Google Drive <drive-shares@google.com>",
        "Ana Santander <ana@example.org>",
        '"ann@example.org" <ann@mail.example.org>',
    ],
)
def test_honest_senders_pose_as_nobody(sender):
    signals = sample(mail(sender=sender)).signals
    assert not [name for name in signals if "POSES" in name or "LOOKALIKE" in name]


@pytest.mark.parametrize(
    ("setting", "gone"),
    [
        ("body", {"WORDS", "PHRASES", "SUBJECT", "TEXT"}),
        ("word_pairs", {"PHRASES"}),
        ("char_ngrams", {"SUBJECT", "TEXT"}),
        ("punctuation", {"PUNCTUATION"}),
        ("html", {"HTML"}),
        ("links", {"LINKS"}),
        ("routing", {"SENDER", "HEADERS", "RECEIVED", "ROUTE", "HEADER_ORDER", "IDENTITY"}),
    ],
)
def test_a_switch_removes_its_groups_alone(setting, gone):
    on, off = (sample(page(TEXT), **{setting: value}) for value in (True, False))
    assert {*on.texts, *on.tokens} - {*off.texts, *off.tokens} == gone


@pytest.mark.parametrize(
    ("text", "settings", "words"),
    [
        ("Discounts, Dealer", {}, "discounts dealer"),
        ("Discounts, discount", {"stemming": True}, "discount discount"),
        ("deal Dealer", {"case": True}, "deal Dealer"),
        ("m0rtgage", {"misspelling": False}, "m0rtgage"),
        ("Привет, МИР", {}, "привет мир"),
        ("नमस्ते दुनिया", {}, "नमस्ते दुनिया"),
        ("مرحبا بكم", {}, "مرحبا بكم"),
        ("免费PDF下载", {}, "免 费 pdf 下 载"),
        ("ไทย", {}, "ไ ท ย"),
    ],
)
def test_words_in_any_script(text, settings, words):
    assert b" ".join(sample(mail(text, subject=""), **settings).tokens["WORDS"]).decode() == words
