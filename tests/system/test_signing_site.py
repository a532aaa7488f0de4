"""Signing on a server for two domains, with real Postfix and Dovecot. dkimpy is the receiver."""

import re

import dkim
import pytest

from tests.support.firm import drive

ROUTES = ["milter", "listener"]


@pytest.fixture(scope="module")
def seen():
    return drive("tests.support.drivers.signing", "2.3")


def signers(seen, name):
    """The domains that have signed this message, as the far server got it. Each must verify."""
    raw = seen["far"][name].encode()
    domains = re.findall(r"\td=(.*?);", seen["far"][name])
    for number, domain in enumerate(domains):
        record = seen["records"][domain].encode()
        assert dkim.DKIM(raw).verify(number, lambda name, timeout, record=record: record)
    return domains


@pytest.mark.parametrize("route", ROUTES)
def test_a_redirect_gives_webmails_user_no_other_domains_signature(seen, route):
    assert signers(seen, f"redirected-{route}") == []
    assert signers(seen, f"honest-{route}") == ["example.test"]
    assert "X-Spam" not in seen["far"][f"honest-{route}"]


def test_nor_does_an_absence_notice_in_anothers_name(seen):
    assert re.search("From: <?boss@example.org", seen["far"]["absent"])
    assert signers(seen, "absent") == []
    assert "does not let a Sieve script use example.org" in seen["log"]


@pytest.mark.parametrize("route", ["helo", "helo-listener"])
@pytest.mark.parametrize("number", range(3))
def test_no_helo_passes_for_the_clients_address(seen, route, number):
    assert signers(seen, f"{route}-{number}") == []


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", ["references", "unbroken", "recipients", "body"])
def test_a_long_line_leaves_the_signature_valid(seen, route, name):
    assert signers(seen, f"{name}-{route}") == ["example.test"]
    text = seen["far"][f"{name}-{route}"]
    if name == "body":
        assert (text.count("é"), text.count("word")) == (40_000, 20_000)
    elif name == "references":
        assert " <0123456789@example.org>" * 200 in text.replace("\r\n", "")


def test_recipients_do_not_learn_the_login(seen):
    assert [name for name, raw in seen["far"].items() if "Authenticated sender" in raw] == []


@pytest.mark.parametrize("when", ["running", "started"])
def test_a_missing_key_holds_up_only_its_domains_outgoing_mail(seen, when):
    assert [seen[when][name] for name in ("held", "other", "incoming")] == [451, 250, 250]
    assert "X-Spam-Status" in seen["far"][f"in-{when}"]
    assert signers(seen, f"other-{when}") == ["example.test"]
    assert signers(seen, f"queued-{when}") == signers(seen, "restored") == ["example.org"]
    assert "Threshold  6.00" in seen[when]["status"]
    for text in (seen[when]["status"], seen["doctor"]):
        assert "the outgoing mail of example.org is deferred" in " ".join(text.split())


def test_no_mail_leaves_while_mailsift_is_down(seen):
    assert seen["down"] == 451
    assert "down" not in seen["far"]
