"""A real Haraka, with our plugin and with its own."""

import email
import json
import subprocess

import dkim
import pytest

from mailsift.config.settings import Authentication, Config
from mailsift.mail.reading import read
from mailsift.mail.values import Envelope
from tests.support import needs


def drive(folder, plugin):
    needs.root()
    needs.program("ip")
    if not (needs.ROOT / "build/haraka").exists():
        needs.missing("build/haraka, from .ci/install-haraka")
    driver = [*needs.module("tests.support.drivers.haraka"), folder, plugin]
    return json.loads(subprocess.check_output([needs.program("unshare"), "--net", *driver]))


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return drive(tmp_path_factory.mktemp("haraka"), "mailsift")


@pytest.fixture(scope="module", params=["mailsift", "rspamd"])
def seen(request, ours, tmp_path_factory):
    if request.param == "mailsift":
        return ours
    return drive(tmp_path_factory.mktemp("haraka"), request.param)


def stored(text):
    return read(text.encode(), Envelope(), Config(authentication=Authentication(id="us.test")))


def test_mail_gets_our_verdict_and_no_other(seen):
    ham, spam = map(email.message_from_string, (seen["ham"][0], seen["spam"]))
    assert (ham["X-Spam-Flag"], ham["X-Spam-Status"]) == (None, "No, score=-2.0 required=5.0")
    assert (spam.get_all("X-Spam-Flag"), spam.get_all("Subject")) == (["YES"], ["[SPAM] Lunch"])


def test_spam_is_refused_and_mail_waits_while_we_are_down(seen):
    assert (seen["refused"], seen["down"] // 100) == (550, 4)


def test_a_failed_lookup_is_no_host_name(seen):
    assert seen["names"] == ["out.example.org", None, None]
    assert [stored(text).route.relay.name for text in seen["ham"]] == ["out.example.org", "", ""]


@pytest.mark.parametrize(("case", "count"), [("one key", 1), ("two keys", 2), ("local", 2)])
def test_our_own_mail_is_signed_by_every_key(seen, case, count):
    raw = seen[case].encode()
    assert raw.count(b"DKIM-Signature:") == count
    assert b"X-Spam" not in raw
    assert b"\n" not in raw.replace(b"\r\n", b"")

    def record(name, timeout):
        return seen["records"][name.decode().partition(".")[0]]

    assert all(dkim.DKIM(raw).verify(n, record) for n in range(count))


@pytest.mark.parametrize("client", [0, 1], ids=["beside Haraka's results", "alone"])
def test_our_fields_are_read_back_from_stored_mail(ours, client):
    reading = stored(ours["ham"][client])
    assert (reading.evidence.spf, reading.evidence.helo) == ("pass", True)
    assert "x-spam-status" in dict(reading.message.fields[: reading.route.own_fields])
    assert ours["ham"][client].count("Authentication-Results: us.test") == 1


def test_the_subject_tag_is_read_past_in_stored_mail(ours):
    assert stored(ours["spam"]).subject == "Lunch"
