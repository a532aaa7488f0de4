"""From the digest to the inbox, with real Postfix, Dovecot and a browser the size of a phone."""

import pytest

from tests.support import needs
from tests.support.dovecot import VERSIONS
from tests.support.firm import drive


@pytest.fixture(scope="module", params=VERSIONS)
def seen(request):
    needs.program("chromium")
    return drive("tests.support.drivers.portal", request.param)


def test_each_user_gets_one_digest_and_opening_its_link_changes_nothing(seen):
    assert seen["first"] == {"alice": "Junk", "bob": "Junk"}
    assert seen["runs"][0] == "Digests sent: 2\n" and seen["runs"][1].startswith("Nothing new")
    assert seen["opened"] == [seen["first"], 0]


def test_not_spam_moves_the_message_and_lets_the_next_one_through(seen):
    assert seen["said"].startswith("The message is in your inbox")
    assert seen["rescued"] == seen["next"] == {"alice": "INBOX", "bob": "Junk"}


def test_a_block_on_the_page_holds(seen):
    assert seen["blocked"] == {"alice": "Junk"}


@pytest.mark.parametrize("name", ["digest", "page", "german"])
def test_it_fits_a_phone_and_the_subject_stays_text(seen, name):
    for look in seen[name].values():
        assert (look["sideways"], look["images"]) == (False, 0)
        assert "Счёт 請求書 <img src=x onerror=alert(1)> مرحبا" in look["text"]
        assert "remittance" not in look["text"] and "bob@" not in look["text"]


def test_the_page_has_a_dark_mode_and_speaks_german(seen):
    assert seen["page"]["light"]["ground"] != seen["page"]["dark"]["ground"]
    assert "Ihre Auswahl ist gespeichert." in seen["german"]["light"]["text"]


def test_an_altered_link_only_offers_a_new_one(seen):
    assert "This link has expired" in seen["altered"] and "Счёт" not in seen["altered"]


def test_a_users_own_rule_wins_unless_the_admin_has_banned_the_sender(seen):
    assert (seen["own rule"], seen["banned"]) == ({"carol": "INBOX"}, {"carol": "Junk"})
    assert "discarding vacation response" in seen["dovecot"]
