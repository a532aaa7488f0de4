"""Debian's Exim, unpacked by .ci/unpack-exim, with the snippets that we ship."""

import email
import json
import os
import socket
from pathlib import Path

import pytest

from mailsift.config.file import parse_config
from mailsift.mail.tagging import verdict_fields
from mailsift.mail.values import Envelope, Reason, Verdict
from mailsift.model.file import STARTER_PATH, load_model
from mailsift.pipeline import Pipeline
from tests.support import exim as support
from tests.support.cli import letter, mailsift
from tests.support.exim import DEFERRED, REFUSED
from tests.support.spamd import OFFLINE, Spamd

SPAM = Verdict(True, 7.31, 0.98, 5.0, (Reason("BODY_WORDS", 7, ""), Reason("LINKS", 0.31, "")))
FORGED = b"X-Spam-Flag: YES\nx-spam: yes\nX-Spam-Flag: YES\nX-Spam-Status: Yes,\n\tforged\n"


def verdicts(raw):
    fields = email.message_from_bytes(raw).items()
    return sorted((name, value) for name, value in fields if name.lower().startswith("x-spam"))


@pytest.mark.parametrize(
    "verdict",
    [
        SPAM,
        SPAM._replace(score=1000.0),
        SPAM._replace(spam=False, score=4.99),
        SPAM._replace(spam=False, score=-3.0),
        SPAM._replace(reasons=tuple(Reason(f"LONG_NAME_OF_REASON_{n}", 1, "") for n in range(9))),
        Verdict.failed("error"),
    ],
)
def test_exim_writes_our_verdict_and_no_other(exim, verdict):
    with Spamd(verdict) as spamd:
        queued = exim.receive(spamd.address, FORGED + letter(True))
    assert verdicts(queued) == sorted(verdict_fields(verdict))
    assert queued.endswith(letter(True).partition(b"\n\n")[2])
    assert len(spamd.seen) == 1


@pytest.mark.parametrize("sender", ["ann@deals.example", ""])
def test_the_envelope_arrives_by_unix_socket(exim, sender):
    forged = b"X-Envelope-From: <boss@example.org>\n"
    with Spamd(SPAM, exim.folder / "spamd") as spamd:
        os.chmod(spamd.address, 0o666)
        exim.receive(spamd.address, forged + letter(True), sender=sender)
    ((raw, envelope),) = spamd.seen
    assert envelope == Envelope(sender, ("me@example.org", "you@example.org"))
    assert raw.startswith(b"Received: from out.deals.example ([203.0.113.9]")


def test_authenticated_mail_is_left_alone(exim):
    with Spamd(SPAM) as spamd:
        queued = exim.receive(spamd.address, FORGED + letter(True), "-oMaa", "plain")
    assert spamd.seen == []
    assert verdicts(queued) == verdicts(FORGED)


def test_only_users_own_mail_is_taken_while_mailsift_is_down(exim):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert exim.receive(deaf.getsockname(), letter(True)) == DEFERRED
        assert b"Subject:" in exim.receive(deaf.getsockname(), letter(True), "-oMaa", "plain")


def test_in_a_trial_mail_goes_on_as_it_came_while_mailsift_is_down(exim, monkeypatch):
    for name in ("main.conf", "acl.conf"):
        text = (support.SNIPPETS / name).read_text()
        (exim.folder / name).write_text(text.replace("mailsift = defer", "mailsift = shadow"))
    monkeypatch.setattr(support, "SNIPPETS", exim.folder)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert verdicts(exim.receive(deaf.getsockname(), FORGED + letter(True))) == verdicts(FORGED)


def test_mail_that_load_kept_from_a_scan_is_deferred(exim):
    with Spamd(Verdict.failed("load")) as spamd:
        assert exim.receive(spamd.address, letter(True)) == DEFERRED


def test_a_verdict_of_any_name_is_removed(exim):
    fields = b"x-SPAM-Verdict : good\n\tmail\nX-Spam_Other: 1\nX-Spam-Prev-Subject: kept\n"
    with Spamd(Verdict.failed("error")) as spamd:
        copy = exim.receive(spamd.address, fields + letter(True))
    assert [name for name, _ in verdicts(copy)] == ["X-Spam-Prev-Subject", "X-Spam-Status"]


@pytest.mark.parametrize("spam", [False, True])
def test_check_gives_the_delivered_copy_the_same_score(exim, spam):
    pipeline, scores = Pipeline(OFFLINE, load_model(STARTER_PATH)), []

    async def scan(raw, envelope):
        verdict = await pipeline.scan(raw, envelope)
        scores.append(verdict.score)
        return verdict

    with Spamd(scan) as spamd:
        queued = exim.receive(spamd.address, FORGED + letter(spam))
    delivered = b"Return-path: <ann@deals.example>\nEnvelope-to: me@example.org\n" + queued
    checked = mailsift("check", "--json", "--model", STARTER_PATH, "-", stdin=delivered)
    assert scores == [json.loads(checked.stdout)["score"]]


def under(exim, settings, verdict, message):
    with Spamd(verdict) as spamd:
        spamd.config = parse_config(settings.encode(), Path("mailsift.toml"))
        return exim.receive(spamd.address, message)


@pytest.mark.parametrize(
    ("settings", "action", "refused"),
    [
        ("actions.reject = 7", None, True),
        ("actions.reject = 8", None, False),
        ("", "reject", True),
        ("actions.reject = 7", "junk", False),
        ('recipients."example.org".reject = 7', None, True),
        ('recipients."me@example.org".reject = 7', None, False),
        ('recipients."you@example.org".filter = false', "reject", False),
    ],
)
def test_exim_refuses_what_every_recipient_would_and_junks_the_rest(
    exim, settings, action, refused
):
    queued = under(exim, settings, SPAM._replace(action=action), letter(True))
    assert queued == REFUSED if refused else b"X-Spam-Flag: YES\n" in queued


@pytest.mark.parametrize(
    ("field", "subject"),
    [
        (
            b"Subject: =?utf-8?q?caf=C3=A9?=\n\t${lc:A}\n",
            "[$SPAM:] =?utf-8?q?caf=C3=A9?=\n\t${lc:A}",
        ),
        (b"Subject: [$SPAM:] again\n", "[$SPAM:] again"),
        (b"Subject: one\nSubject: X-Spam: no\n", "[$SPAM:] one\n X-Spam: no"),
        (b"", "[$SPAM:]"),
    ],
)
def test_exim_tags_the_subject_once_and_keeps_it_text(exim, field, subject):
    raw = b"From: ann@deals.example\nX-Spam-Tag: forged\n" + field + b"\nHi\n"
    queued = email.message_from_bytes(under(exim, 'actions.subject_tag = "[$SPAM:]"', SPAM, raw))
    assert [value.strip() for value in queued.get_all("Subject")] == [subject]
    assert queued.get_all("X-Spam-Tag") == ["[$SPAM:]"]


def test_in_shadow_mode_exim_changes_only_our_own_fields(exim):
    settings = 'actions = { shadow = true, reject = 5, subject_tag = "[SPAM]" }'
    raw = b"X-Mailsift-Flag: forged\n" + FORGED + letter(True)
    queued = under(exim, settings, SPAM._replace(action="reject"), raw)
    assert verdicts(queued) == verdicts(FORGED)
    assert email.message_from_bytes(queued).get_all("X-Mailsift-Flag") == ["YES"]
    assert b"[SPAM]" not in queued
