"""Lessons by TELL, from the stock spamc."""

import pytest
from msgspec.structs import replace

from mailsift.config.settings import Learning
from tests.support.entrance import Recorder
from tests.support.postfix import GTUBE
from tests.support.smtp import HAM
from tests.support.spamd import MESSAGE, OFFLINE, Spamd, request, spamc


@pytest.fixture
def spamd():
    with Spamd(HAM) as spamd:
        spamd.config = replace(OFFLINE, learning=Learning(tell=True))
        spamd.server.feedback = Recorder()
        yield spamd


@pytest.mark.parametrize(("word", "spam"), [("spam", True), ("ham", False), ("forget", None)])
def test_spamc_gives_a_users_lesson(spamd, word, spam):
    status, output = spamc(spamd, "-x", "-u", "ann@example.org", "-L", word)
    assert (status, output.strip()) == (0, b"Message successfully un/learned")
    assert spamd.server.feedback.told == [(MESSAGE, spam, "ann@example.org")]


def test_tell_is_refused_until_it_is_allowed(spamd):
    spamd.config = OFFLINE
    assert spamc(spamd, "-x", "-L", "spam")[0] != 0
    assert spamd.server.feedback.told == []


def test_a_lesson_that_was_not_stored_is_an_error(spamd):
    spamd.server.feedback.stores = False
    assert spamc(spamd, "-x", "-L", "spam")[0] != 0


def test_a_lesson_that_can_never_be_taken_is_no_temporary_failure(spamd):
    headers = "Message-class: spam", "Set: local", "User: ann"
    assert spamd.ask(request("TELL", MESSAGE + GTUBE, *headers)).split()[1] == b"65"


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        (["Message-class: spam", "Set: local"], b"77"),
        (["Message-class: spam", "Set: local", "User: \u00a0"], b"77"),
        (["Message-class: eggs", "Set: local", "User: ann"], b"76"),
        (["Message-class: spam", "Set: remote", "User: ann"], b"76"),
        (["Message-class: spam", "Set: local", "Remove: local", "User: ann"], b"76"),
    ],
)
def test_an_unclear_lesson_or_one_without_a_user_is_refused(spamd, headers, code):
    assert spamd.ask(request("TELL", MESSAGE, *headers)).split()[1] == code
    assert spamd.server.feedback.told == []
