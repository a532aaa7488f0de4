"""The guide's recipes on mailboxes and accounts, as written, through real Postfix and Dovecot."""

import email
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from mailsift.mail.values import GTUBE
from tests.support import needs
from tests.support.cli import letter, mailsift
from tests.support.recipes import recipe

SETUP = r"""
cat >"$MAIL_CONFIG/aliases" <<END
/^team@/ alice@example.test, sales@example.test
/^(info|old)@/ alice@example.test
END
cat >>"$MAIL_CONFIG/master.cf" <<END
127.0.0.1:2529 inet n - n - - smtpd -o smtpd_milters=inet:127.0.0.1:11332
  -o content_filter=stage:inet:127.0.0.1:10028
127.0.0.1:2530 inet n - n - - smtpd -o content_filter=scan:[127.0.0.1]:10027
stage unix - - n - - lmtp -o lmtp_send_xforward_command=yes
END
postconf "virtual_alias_maps=regexp:$MAIL_CONFIG/aliases" smtpd_authorized_xclient_hosts=127.0.0.1
"""


@pytest.fixture(scope="module")
def seen():
    needs.root()
    for name in ("postfix", "dovecot", "sievec", "unshare", "ip"):
        needs.program(name)
    with tempfile.TemporaryDirectory(prefix="postfix-") as name:
        Path(name).chmod(0o755)
        driver = needs.module("tests.support.drivers.mailboxes")
        output = subprocess.check_output(
            ["sh", needs.PRIVATE_POSTFIX, Path(name, "postfix"), *driver],
            env=os.environ | {"POSTFIX_SETUP": SETUP},
        )
    return json.loads(output)


def field(seen, case, name):
    """Its values in each copy."""
    return [email.message_from_string(copy).get_all(name, []) for copy in seen["copies"][case]]


@pytest.mark.parametrize("route", ["milter", "proxy"])
def test_the_domain_is_stricter_and_the_mailbox_is_left_alone(seen, route):
    assert "required=3.0" in field(seen, f"{route} good", "X-Spam-Status")[0][0]
    assert seen["replies"][f"{route} alice"] == 550
    assert field(seen, f"{route} sales", "X-Spam-Flag") == [[]]
    assert "NOT_FILTERED" in field(seen, f"{route} sales", "X-Spam-Reasons")[0][0]


@pytest.mark.parametrize("route", ["milter", "proxy"])
def test_what_one_recipient_would_not_refuse_is_delivered_as_spam(seen, route):
    assert field(seen, f"{route} postmaster", "X-Spam-Flag") == [["YES"]]
    assert field(seen, f"{route} alice sales", "X-Spam-Flag") == [["YES"], ["YES"]]


def test_a_rule_refuses_before_the_queue_and_junks_after_it(seen):
    assert [seen["replies"][port] for port in ("2528", "2527", "2526")] == [550, 550, 250]
    assert field(seen, "banned", "X-Spam-Flag") == [["YES"]]


def test_behind_an_alias_each_mailbox_gets_what_it_asked_for(seen):
    assert seen["replies"]["delivery alice"] == 550
    assert seen["filed"] == [
        "banned: alice/Junk",
        "banned: sales/INBOX",
        "delivery alice sales: alice/Junk",
        "delivery alice sales: sales/INBOX",
        "delivery info: alice/INBOX",
        "delivery team: alice/Junk",
        "delivery team: sales/INBOX",
        "retired: alice/Junk",
    ]


def test_a_login_is_deferred_past_the_limit_whatever_sender_it_gives(seen):
    assert seen["by milter"] == [250] * 3 + [451]
    assert seen["afterwards"] == [451, 250]
    assert seen["after a restart"] == 451


def test_past_the_limit_the_listener_leaves_mail_in_the_queue(seen):
    assert len(seen["copies"]["listener"]) == 3
    assert seen["queue"] == ["deferred"]


@pytest.mark.parametrize("case", ["own", "stolen", "listener"])
def test_good_mail_and_mail_for_outsiders_pass_untouched(seen, case):
    for copy in seen["copies"][case]:
        assert re.findall(r"(?m)^X-Spam.*", copy) == ["X-Spam-Flag: forged"]
        assert letter(False).decode().partition("\n\n")[2] in copy


def test_outgoing_mail_is_shown_by_user(seen):
    assert "eve: 3 sent in 24 hours, 3 spam (3 in the last hour), 2 deferred" in seen["shown"]
    assert seen["status"]["outgoing"] == {"ham": 2, "spam": 3, "unscanned": 0, "deferred": 2}
    assert 'mailsift_outgoing_total{verdict="spam"} 3.0' in seen["metrics"]
    assert "eve" not in re.findall(r"\w+", seen["metrics"])
    assert seen["log"].count("warning: outgoing=spam user=eve ") == 3
    assert seen["log"].count("warning: outgoing=deferred user=eve ") == 2


def test_a_limit_alone_starts_no_listener(seen):
    assert [name for name, _ in seen["status"]["listeners"]] == ["milter", "metrics"]


def test_outgoing_mail_is_no_part_of_the_incoming_figures_and_its_spam_teaches_nothing(seen):
    assert sum(seen["status"]["counts"].values()) == 0
    assert seen["kept"] == {"journal": 0, "traffic": 0}
    assert sorted(seen["writers"]) == [["ann@example.org"], ["bob@example.test"]]


def test_a_pipe_leaves_the_mailbox_alone_too(tmp_path):
    heading = "Be stricter for this domain, and leave that mailbox alone"
    (config := tmp_path / "mailsift.toml").write_text(
        "dns.enabled = false\n" + recipe("tickets.md", heading)
    )
    raw = b"X-Spam-Flag: forged\n" + letter(True) + GTUBE.encode()
    for name, flags in (("sales", []), ("alice", [b"YES"])):
        result = mailsift("filter", "--config", config, "--user", f"{name}@example.test", stdin=raw)
        assert re.findall(rb"X-Spam-Flag: (\w+)", result.stdout) == flags
