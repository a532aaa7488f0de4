"""Waves and recall, with real Postfix, Dovecot and a browser. The daemon is not root."""

import pytest

from tests.support import needs
from tests.support.dovecot import VERSIONS
from tests.support.firm import drive

LEFT = {"reader": "INBOX", "filer": None, "answerer": "INBOX", "open": "INBOX"}
MOVED, UNMOVED = ["Junk", "INBOX", "Junk", "INBOX"], ["INBOX"] * 4


@pytest.fixture(scope="module", params=VERSIONS)
def seen(request):
    needs.program("chromium")
    return drive("tests.support.drivers.recall", request.param)


def test_three_reports_take_the_unread_copies_out_of_the_inboxes(seen):
    assert set(seen["delivered"].values()) == {"INBOX"}
    assert seen["recalled"] == LEFT | {"dave": "Junk"}
    assert seen["good"] == {"dave": "INBOX"}
    assert seen["next"] == {"admin": "Junk"}


def test_our_moves_are_neither_lessons_nor_labels(seen):
    assert seen["lessons"] == [f"{name}@example.test" for name in ("alice", "bob", "carol")]
    assert seen["spam samples"] == ["alice", "bob", "carol"]


def test_a_missing_agent_is_named_with_its_cure(seen):
    assert "systemctl enable --now mailsift-recall" in seen["status"]


def test_only_the_daemon_may_ask_the_agent_and_not_about_bodies(seen):
    assert seen["socket"] == ["daemon", "0o600"]
    assert seen["body search"] == {
        "copies": [],
        "places": [],
        "error": "only root may search the text of mail",
    }


def test_the_admin_is_told_once_and_by_the_metrics(seen):
    ((subject, reasons),) = seen["alerts"]
    assert subject.startswith("mailsift: A wave of spam: Дежурства")
    assert reasons.startswith("OWN_NOTICE")
    assert 'mailsift_incidents{kind="wave"} 1.0' in seen["metrics"]


def test_the_page_names_reporters_and_readers_and_its_button_undoes_it(seen):
    assert "Read already, so warn them: 1. reader@example.test" in seen["page"]
    assert "Moved to Junk: 1. dave@example.test" in seen["page"]
    assert "by carol@example.test" in seen["page"]
    assert seen["undone"] == LEFT | {"dave": "INBOX"}


def test_a_dry_run_lists_the_copies_and_their_readers(seen):
    text, places = seen["dry"]
    assert text.split() == [
        "Unread",
        "in",
        "an",
        "inbox,",
        "to",
        "be",
        "moved",
        "to",
        "Junk:",
        "2",
        "alice@example.test",
        "INBOX",
        "dave@example.test",
        "INBOX",
        "Read",
        "already,",
        "so",
        "warn",
        "these",
        "people:",
        "1",
        "bob@example.test",
        "INBOX",
    ]
    assert places == UNMOVED


@pytest.mark.parametrize("way", ["message", "from", "link"])
def test_a_colleagues_mail_is_recalled_once_and_put_back(seen, way):
    first, again, undone = seen[way]
    assert ("Moved 2 to Junk" in first[0], first[1]) == (True, MOVED), first[0]
    assert ("Moved" in again[0], again[1]) == (False, MOVED)
    assert ("Put 2 back" in undone[0], undone[1]) == (True, UNMOVED)


def test_a_recall_that_was_cut_short_can_be_finished_and_undone(seen):
    assert [places for _, places in seen["resumed"]] == [MOVED, UNMOVED]


def test_a_bomb_through_an_alias_goes_to_junk_and_a_known_sender_does_not(seen):
    junked, known = seen["bomb"]
    assert junked in (9, 10)  # the 21st may arrive before the workers know
    assert known == {"dave": "INBOX"}
