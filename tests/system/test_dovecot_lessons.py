"""Users teach by moving and sending mail, with real Postfix and Dovecot and the snippets."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.dovecot import VERSIONS

ALICE, BOB = "alice@example.test", "bob@example.test"
SUBMISSION = """
postconf -MX 127.0.0.1:10026/inet
cat dovecot/postfix-lmtp.cf postfix/after-queue.cf >>"$MAIL_CONFIG/master.cf"
login='-o smtpd_sasl_auth_enable=yes -o smtpd_relay_restrictions=permit_sasl_authenticated,reject'
postconf -M "submission/inet=submission inet n - n - - smtpd $login"
postconf -M "submissions/inet=submissions inet n - n - - smtpd $login"
postconf -M 'discard/unix=discard unix - - n - - discard'
postconf smtpd_sasl_type=dovecot smtpd_sasl_path=inet:127.0.0.1:12345 default_transport=discard
"""


@pytest.fixture(scope="module", params=VERSIONS)
def seen(request):
    needs.postfix_and_dovecot(request.param)
    shipped = needs.ROOT / "integrations"
    manual = (needs.ROOT / "docs/guide/postfix.md").read_text()
    setup = [
        f"cd '{shipped}'",
        SUBMISSION,
        *re.findall(r"(?m)^#   (postconf .*)", (shipped / "dovecot/postfix-lmtp.cf").read_text()),
        *re.findall(r"(?m)^postconf mailsift_.*", manual),
        (shipped / "postfix/outgoing.sh").read_text(),
        (shipped / "postfix/outgoing-milter.sh").read_text().replace("sion/", "sions/"),
    ]
    with tempfile.TemporaryDirectory(prefix="postfix-") as name:
        Path(name).chmod(0o755)
        driver = ["unshare", "--mount", *needs.module("tests.support.drivers.dovecot_lessons")]
        output = subprocess.check_output(
            ["sh", needs.PRIVATE_POSTFIX, Path(name, "postfix"), *driver, request.param],
            env=os.environ | {"POSTFIX_SETUP": "\n".join(setup).replace("postfix reload", "")},
        )
    return json.loads(output)


def test_a_move_to_junk_tags_the_next_of_its_campaign_for_that_user_alone(seen):
    assert seen["missed"] == ["INBOX", "INBOX"]
    assert seen["taught"] == ["Junk", "INBOX"], seen["log"]
    assert "Error" not in seen["log while up"]


def test_moving_it_back_undoes_the_lesson(seen):
    assert seen["rescued"] == [[ALICE, 0]]
    assert seen["undone"] == ["INBOX", "INBOX"]


def test_emptying_junk_teaches_nothing(seen):
    assert seen["binned"] == {folder: [[ALICE, 1]] for folder in seen["binned"]}
    assert seen["emptied"] == [[ALICE, 0]]


def test_a_move_from_junk_to_a_users_own_folder_teaches_ham(seen):
    assert seen["archived"] == [[ALICE, 0], [ALICE, 0]]


def test_an_append_teaches_spam_and_the_user_name_stays_text(seen):
    assert seen["appended"] == [["--ham $(id);x", 1]]


def test_the_group_of_the_socket_cannot_see_the_store(seen):
    assert "StateDirectoryMode=0700" in (needs.ROOT / "systemd/mailsift.service").read_text()
    assert seen["store"] != 0


def test_a_move_succeeds_while_the_daemon_is_down(seen):
    assert seen["down"] == ["OK", 1]
    assert "the lesson was not taken" in seen["log"]
    assert "failed to pipe" not in seen["log"]


def test_submission_teaches_correspondents_by_listener_and_by_milter(seen):
    assert seen["correspondents"] == [[ALICE], [BOB]]


def test_the_content_filter_gets_one_delivery_for_each_recipient(seen):
    assert len(set(re.findall(r":10027, .* queued as (\w+)", seen["maillog"]))) == 2
