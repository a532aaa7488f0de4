"""Aliases and their members, with real Postfix and Dovecot. See `tests.support.firm` for them."""

import pytest

from tests.support import needs
from tests.support.firm import drive
from tests.support.rspamd import unpacked

WAYS = pytest.mark.parametrize("way", ["move", "learn", "dashboard", "spamc", "rspamc"])


@pytest.fixture(scope="module")
def seen():
    needs.program("spamc")
    unpacked("usr/bin/rspamc")
    return drive("tests.support.drivers.people", "2.3")


def folders(seen, step):
    return {name: copy["folder"] for name, copy in seen["mail"][step].items()}


@WAYS
def test_a_rescue_for_an_alias_holds_for_its_members_alone(seen, way):
    assert folders(seen, f"{way}: untaught") == {"alice": "Junk", "bob": "Junk"}
    after = folders(seen, f"{way}: rescued, with another recipient")
    assert after == {"alice": "INBOX", "bob": "INBOX", "carol": "Junk"}


@WAYS
def test_a_members_own_lesson_wins(seen, way):
    assert folders(seen, f"{way}: reported by a member") == {"alice": "INBOX", "bob": "Junk"}


def test_a_lesson_for_an_alias_of_aliases_reaches_all_behind_it(seen):
    assert folders(seen, "nested")["carol"] == "Junk"
    assert folders(seen, "nested, rescued") == {"alice": "INBOX", "bob": "Junk", "carol": "INBOX"}


def test_an_aliass_allow_list_holds_beside_another_alias(seen):
    assert folders(seen, "listed") == {"alice": "INBOX", "bob": "INBOX", "dave": "Junk"}


def test_the_journal_check_the_dashboard_and_the_folder_always_agree(seen):
    for step, copies in seen["mail"].items():
        for name, copy in copies.items():
            spam = copy["folder"] == "Junk"
            verdict, outcome = ("spam", "tagged") if spam else ("ham", "passed")
            score = pytest.approx(copy["header"], abs=0.06)
            assert copy["check"] == [spam, score], (step, name)
            assert copy["export"] == [verdict, outcome, score], (step, name)
            assert copy["entry"] == copy["search"] == verdict, (step, name)


def test_a_message_counts_once_by_what_its_people_got(seen):
    expected = {"Messages": "18", "Tagged as spam": "6", "Tagged for some of its people": "12"}
    assert seen["figures"] == expected
