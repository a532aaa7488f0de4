"""The recipes for forwarding and a backup MX, with real Postfix, the milter and delivery stage."""

import re

import pytest

from tests.support.firm import drive

SETUP = r"""
echo '/^outside@/ ann@[127.0.0.2]' >"$MAIL_CONFIG/aliases"
postconf -M 'smtp/unix=smtp unix - - n - - smtp'
postconf smtp_tcp_port=2600 smtp_host_lookup=native
"""


@pytest.fixture(scope="module")
def seen():
    return drive("tests.support.drivers.forwarding", "2.3", setup=SETUP)


def by_subject(copies):
    return {re.search(r"(?m)^Subject: (\S+)", text)[1]: (to, text) for to, text in copies}


def test_only_good_mail_is_sent_on(seen):
    assert len(seen["far"]) == 5
    assert {subject: to for subject, (to, _) in by_subject(seen["far"]).items()} == {
        "ham": "ann@[127.0.0.2]",
        "report": "ann@[127.0.0.2]",
        "Undelivered": "news@[127.0.0.2]",
        "backup-ham": "ann@example.net",
        "redirected-ham": "bob@example.net",
    }
    assert by_subject(seen["far"])["ham"][1].endswith("\r\n\r\nGr\xfc\xdfe \r\n.\r\n")


def test_spam_is_held_and_can_be_released(seen):
    assert seen["held"] == ["ann@[127.0.0.2]", "ann@example.net", "bob@example.net"]
    assert list(by_subject(seen["released"])) == ["backup-spam"]


def test_no_seal_leaves_even_in_a_bounce(seen):
    assert "X-Spam-Status" in by_subject(seen["far"])["Undelivered"][1]
    assert [to for to, text in seen["far"] + seen["released"] if "-Seal" in text] == []


def test_a_mailbox_here_still_gets_its_copy_with_its_own_verdict(seen):
    assert [seen["alice"][name]["alice"][0] for name in ("ham", "spam")] == ["INBOX", "INBOX"]
    assert "SENDER_ALLOWED" in seen["alice"]["spam"]["alice"][1]


def test_the_backup_refuses_an_unknown_recipient(seen):
    assert seen["refused"] == {"nobody@example.net": 550}
