"""The verdict headers, and what tagging may and may not change."""

import email

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailsift.config.settings import Actions, Config
from mailsift.features.extract import sample_of
from mailsift.features.groups import vectorise
from mailsift.mail.evidence import Evidence
from mailsift.mail.mime import Message
from mailsift.mail.reading import read
from mailsift.mail.tagging import tag, verdict_fields
from mailsift.mail.values import Envelope, Reason, Verdict
from mailsift.mail.verdict_headers import is_filter_header, is_verdict_header
from mailsift.milter.rspamd.replies import delivery
from mailsift.policy.refusal import Refusal

HAM = Verdict(False, -1.26, 0.1, 5.0)
SPAM = Verdict(True, 7.31, 0.98, 5.0, (Reason("BODY_WORDS", 8.0, "x"), Reason("HOPS", -0.69, "y")))
OURS = b"X-Spam-Status: No, score=-1.3 required=5.0\nX-Spam-Score: -1.3\nX-Spam-Level: \n"


def test_fields_on_spam():
    assert verdict_fields(SPAM) == [
        ("X-Spam-Flag", "YES"),
        ("X-Spam", "Yes"),
        ("X-Spam-Status", "Yes, score=7.3 required=5.0"),
        ("X-Spam-Score", "7.3"),
        ("X-Spam-Level", "*******"),
        ("X-Spam-Reasons", "BODY_WORDS=8.0, HOPS=-0.7"),
    ]


def test_unscanned_mail_has_a_status_only():
    marked = tag(b"X-Spam-Flag: YES\n\nx", Verdict.failed("timeout"))
    assert marked == b"X-Spam-Status: No, unscanned=timeout\n\nx"


@pytest.mark.parametrize(
    ("score", "threshold", "shown", "stars"),
    [
        (4.96, 5.0, "No, score=4.9 required=5.0", 4),
        (5.01, 5.04, "No, score=4.9 required=5.0", 4),
        (5.0, 5.0, "Yes, score=5.0 required=5.0", 5),
        (-0.04, 5.0, "No, score=0.0 required=5.0", 0),
        (1000.0, 5.0, "Yes, score=1000.0 required=5.0", 50),
    ],
)
def test_printed_numbers_agree_with_the_verdict(score, threshold, shown, stars):
    fields = dict(verdict_fields(Verdict(score >= threshold, score, 0.5, threshold)))
    assert (fields["X-Spam-Status"], fields["X-Spam-Level"]) == (shown, "*" * stars)


def test_reasons_are_few_and_cannot_start_a_field():
    reasons = (Reason("A\r\nBcc: é", 1.0, "text\n"),) * 9
    fields = dict(verdict_fields(HAM._replace(reasons=reasons)))
    assert fields["X-Spam-Reasons"] == ", ".join(["A__Bcc___=1.0"] * 5)


def test_foreign_spam_headers_do_not_junk_good_mail():
    kept = b"X-Spam-Prev-Subject: hi\nX-Spammer: no\nSubject: a\n X-Spam: Yes\n"
    body = b"\nX-Spam-Flag: YES\n"
    raw = b"x-spam-flag: YES\nX-Spam-Flag:\n\tYES\n" + kept + b"X-Spam : Yes\nX-Bogosity: Spam\n"
    assert tag(raw + body, HAM) == OURS + kept + body


@pytest.mark.parametrize("gap", [b"\0", b" \0", b"\0 \xff", b"\r"])
def test_a_name_counts_as_far_as_a_reader_takes_it(gap):
    raw = b"To: a\nX-Spam-Flag%s: YES\n\nx" % gap
    assert tag(raw, HAM) == OURS + b"To: a\n\nx"
    assert "X-Spam-Flag" in delivery(raw, HAM, Actions())["milter"]["remove_headers"]


@pytest.mark.parametrize(
    ("value", "stays"),
    [
        (b"()" * 100_000 + b"us; spf=pass", False),
        (b"\n " * 100_000 + b"us; spf=pass", False),
        (b"US. " + b"()" * 100_000, False),
        (b'(a) "us"; spf=pass', False),
        (b"u=?utf-8?q?s?=; spf=pass", False),
        (b"them " + b"()" * 100_000, True),
        (b"spf=pass " + b"(a) " * 1000, True),
        (b"(a) them; spf=pass", True),
    ],
    ids=range(8),
)
def test_padding_does_not_hide_results_in_our_name(value, stays):
    raw = b"Authentication-Results: %s\nTo: a\n\n" % value
    assert tag(raw, HAM._replace(own_id="us")) == OURS + (raw if stays else b"To: a\n\n")


def test_spam_cannot_vouch_for_itself():
    tagged = email.message_from_bytes(tag(b"X-Spam-Status: No\nTo: a\n\n", SPAM))
    assert tagged.get_all("X-Spam-Status") == ["Yes, score=7.3 required=5.0"]


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (b"", OURS),
        (b"To: a", OURS + b"To: a"),
        (b"\nbody", OURS + b"\nbody"),
        (b"To: a\r\n\r\nb\n", OURS.replace(b"\n", b"\r\n") + b"To: a\r\n\r\nb\n"),
        (b"From a Mon\nTo: a\n\n", b"From a Mon\n" + OURS + b"To: a\n\n"),
        (b"From : a\n\n", OURS + b"From : a\n\n"),
        (b"\xef\xbb\xbfX-Spam: Yes\nTo: a\n", b"\xef\xbb\xbf" + OURS + b"To: a\n"),
        (b"just text\n", OURS + b"\njust text\n"),
        (b"  indented text\n", OURS + b"\n  indented text\n"),
        (b" stray\nTo: a\n\n", b" stray\n" + OURS + b"To: a\n\n"),
        (b"To: a\nbroken\nX-Spam: Yes\n\n", OURS + b"To: a\nbroken\n\n"),
    ],
)
def test_odd_shapes(raw, expected):
    assert tag(raw, HAM) == expected


LINES = [b"X-Spam: Yes", b"x-spam-status:", b"To: a", b" more", b"text", b"", b"From a", b"\r"]


@settings(derandomize=True, database=None, deadline=None, max_examples=1000)
@given(st.lists(st.sampled_from(LINES)), st.sampled_from([b"\n", b"\r\n"]))
def test_the_last_tagging_is_all_that_shows(lines, newline):
    raw = newline.join(lines)
    once = tag(raw, HAM)
    assert tag(once, HAM) == once == tag(tag(raw, SPAM), HAM)
    assert once.endswith(raw.partition(newline * 2)[2])
    assert all(once.count(text) == raw.count(text) for text in (b"To: a", b"text", b"From a"))


def test_saved_fields_of_other_filters_stay_but_are_no_features():
    for name in (b"X-Spam-Prev-Subject", b"X-Rspamd-Queue-Id", b"X-Virus-Scanned"):
        assert is_filter_header(name) and not is_verdict_header(name)
    assert is_filter_header(b"X-Bogosity") and not is_filter_header(b"X-Mailer")


TAGGING = Config(actions=Actions(subject_tag="Bulk (1)"))


@pytest.mark.parametrize(
    ("field", "shown"),
    [
        (b"Subject: Re: hello\n", "Bulk (1) Re: hello"),
        (b"SUBJECT:=?utf-8?q?h=C3=A9?=\r\n", "Bulk (1) hé"),
        (b"Subject:\n folded\n", "Bulk (1) folded"),
        (b"Subject: \n", "Bulk (1)"),
        (b"", "Bulk (1)"),
    ],
)
def test_the_subject_tag_goes_on_spam_once_and_is_no_feature(field, shown):
    raw = b"Received: from a (a [192.0.2.1]) by b\nFrom: a@example.org\n" + field + b"\nHi\n"
    marked = tag(raw, SPAM, actions=TAGGING.actions)
    assert Message(marked).header("subject") == shown
    assert tag(marked, SPAM, actions=TAGGING.actions) == marked
    assert tag(raw, HAM, actions=TAGGING.actions) == tag(raw, HAM)
    for config in (TAGGING, Config()):
        assert features(marked, config) == features(raw, config)


def features(raw, config):
    return vectorise(sample_of(raw, Envelope(), config.features, config)).tolist()


def test_a_stranger_cannot_hide_a_subject_by_calling_it_a_tag():
    raw = b"Received: from a (a [192.0.2.1]) by b\nX-Spam-Tag: pills\nSubject: pills\n\nHi\n"
    assert read(raw, Envelope(), Config()).subject == "pills"


def rejects(verdict, actions):
    return Refusal(Config(actions=actions)).by_all(verdict, ["ann@example.org"])


def test_shadow_mode_touches_nothing_but_its_own_fields():
    actions = Actions(reject=5, subject_tag="[SPAM]", shadow=True)
    raw = b"X-Spam-Flag: YES\nAuthentication-Results: us; none\nSubject: a\n\nHi\n"
    verdict = SPAM._replace(own_id="us", evidence=Evidence())
    marked = tag(b"x-mailsift-flag: NO\n" + raw, verdict, actions=actions)
    assert marked.endswith(raw) and marked.lower().count(b"x-mailsift-flag") == 1
    assert all(line.startswith(b"X-Mailsift-") for line in marked[: -len(raw)].splitlines())
    assert features(marked, Config()) == features(raw, Config())
    assert not rejects(SPAM, actions)


def test_only_spam_that_reaches_the_limit_is_refused():
    assert rejects(SPAM, Actions(reject=SPAM.score))
    assert not rejects(SPAM, Actions(reject=8)) and not rejects(SPAM, Actions())
    assert not rejects(HAM, Actions(reject=-5))
