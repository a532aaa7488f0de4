"""Each user's own verdict, with real Postfix and Dovecot. Alice has rescued a newsletter."""

import re

import pytest

from tests.support.dovecot import VERSIONS
from tests.support.firm import drive

SETUP = r"""
cat >"$MAIL_CONFIG/aliases" <<END
/^(alice|bob|carol|full)@/ \${1}@example.test
/^team@/ alice@example.test, bob@example.test, carol@example.test
/^sales@/ alice@example.test
/^outside@/ outside@far.test
/@example.test/ alice@example.test
END
"""


@pytest.fixture(scope="module", params=VERSIONS)
def seen(request):
    return drive("tests.support.drivers.delivery", request.param, setup=SETUP)


def places(copies):
    return [place for place, _ in copies]


def test_a_rescue_made_while_mailsift_is_down_is_the_only_lesson_taken_from_the_spool(seen):
    assert places(seen["first"]) == ["alice/Junk", "bob/Junk"]
    assert seen["waiting"] == 5  # of which four are Bob's moves to a bin
    assert seen["lessons"] == [["alice@example.test", 0]]


@pytest.mark.parametrize("way", ["alias", "catch-all"])
def test_a_rescue_holds_under_another_address(seen, way):
    assert places(seen[way]) == ["alice/INBOX"]


def test_a_second_recipient_keeps_their_verdict_and_a_full_mailbox_fails_alone(seen):
    assert places(seen["second"]) == ["alice/INBOX", "bob/Junk"]
    assert re.findall(r"to=<(\w+)@.*status=(?:bounced|deferred)", seen["maillog"]) == ["full"]


def test_a_shared_address_follows_each_users_lessons_and_lists(seen):
    assert places(seen["shared"]) == ["alice/INBOX", "bob/Junk", "carol/INBOX"]
    assert "SENDER_ALLOWED" in dict(seen["shared"])["carol/INBOX"]  # which needs the milter's SPF


def test_each_copy_has_one_verdict_with_the_milters_evidence_and_no_other_change(seen):
    alice, bob = dict(seen["second"]).values()
    assert alice.endswith(seen["sent"])
    assert bob.endswith(seen["sent"].replace("Subject: ", "Subject: [SPAM] "))
    assert "X-Spam-Flag" not in alice
    for copy in (alice, bob):
        names = re.findall(r"(?m)^(X-Spam[\w-]*|Authentication-Results):", copy)
        assert len(names) == len(set(names))
        assert "X-Spam-Seal" not in names
        assert "spf=pass" in copy


def test_mail_that_bypassed_the_milter_is_left_alone_even_with_anothers_seal(seen):
    ((place, copy),) = seen["unfiltered"]
    assert place == "bob/INBOX"
    assert seen["seal"] in copy
    assert "X-Spam-Status" not in copy


def test_a_senders_seal_and_verdict_count_for_nothing(seen):
    ((place, copy),) = seen["forged"]
    assert place == "bob/Junk"
    assert re.findall(r"X-Spam-(?:Seal|Status): (\w+)", copy) == ["Yes"]


def test_the_milter_still_rejects_before_the_queue(seen):
    assert seen["refused"] == 550


def test_a_message_is_journalled_and_counted_once(seen):
    # Seven newsletters came by port 25, and two test messages, one of them the doctor's.
    assert seen["journal"] == [["milter", 9]]
    assert sum(seen["status"]["counts"].values()) == 7  # since the restart


def test_doctor_knows_the_route(seen):
    for check in ("milter", "delivery", "next hop", "spool"):
        assert re.search(rf"ok +{check}", seen["doctor"]), seen["doctor"]


def test_a_start_on_a_full_disk_keeps_the_lessons_and_a_new_one_waits_for_room(seen):
    assert seen["room"] == 0
    assert places(seen["full disk"]) == ["alice/INBOX", "bob/Junk"], seen["log"]
    assert seen["with room"] == [[f"{name}@example.test"] for name in ("alice", "carol", "bob")]
