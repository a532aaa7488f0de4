"""The limit on outgoing spam and the tag for colleagues, behind a real Postfix.

Our users are at example.test, and strangers at far.test. Each account is new, and sends in order.
"""

import json
import os
import re
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest

from mailsift.store.database import Store
from tests.support import needs
from tests.support.own_mail import LUNCH, PHISH, WARY, attached, inline, newsletter

PORTS = {"milter": 2528, "listener": 2529}
SETUP = """
postconf -e smtpd_authorized_xclient_hosts=127.0.0.1 smtpd_sasl_authenticated_header=yes
postconf -e 'virtual_mailbox_domains=example.test far.test' scan_destination_recipient_limit=2
postconf -M '127.0.0.1:2529/inet=127.0.0.1:2529 inet n - n - - smtpd'
postconf -P '127.0.0.1:2529/inet/content_filter=scan:[127.0.0.1]:10027'
"""
SETTINGS = f"""workers = 2
{WARY}
[milter]
[outgoing]
relay = "127.0.0.1:2525"
spam_limit = 3
"""


def far(name, count):
    return [f"{name}{number}@far.test" for number in range(count)]


def story():
    """Each message's login, envelope sender, recipients and text."""
    for forward in (attached, inline) * 3:
        yield "reporter", "reporter@example.test", ["help@example.test"], forward(PHISH)
    yield "reporter", "reporter@example.test", far("friend", 1), LUNCH
    yield "editor", "editor@example.test", far("reader", 8), PHISH
    yield "editor", "editor@example.test", far("friend", 1), LUNCH
    for address in far("framed", 4):
        yield "framer", "victim@example.test", [address], PHISH
    yield "victim", "victim@example.test", far("friend", 1), LUNCH
    for address in far("varied", 8):
        yield "varier", f"from-{address}", [address], PHISH
    for number in range(7):
        yield (
            "club",
            "club@example.test",
            [*far("member", 2), "cy@example.test"],
            newsletter(number),
        )
    for address in far("customer", 10):
        yield "shop", "shop@example.test", [address], newsletter(0, reader=address)
    yield "thief", "it@elsewhere.test", ["bob@example.test"], PHISH
    yield "thief", "it@elsewhere.test", far("outsider", 1), PHISH


@pytest.fixture(scope="module", params=PORTS)
def run(request):
    needs.root()
    for name in ("postfix", "unshare", "ip"):
        needs.program(name)
    steps = [
        {"port": PORTS[request.param], "login": f"{user}@example.test"}
        | {"sender": sender, "recipients": recipients, "text": raw.decode()}
        for user, sender, recipients, raw in story()
    ]
    seen = SimpleNamespace(route=request.param, fates=defaultdict(list), mail=defaultdict(list))
    # Not under pytest's own folder, which the postfix user may not enter.
    with tempfile.TemporaryDirectory(prefix="postfix-") as name:
        (folder := Path(name)).chmod(0o755)
        (folder / "plan.json").write_text(json.dumps({"config": SETTINGS, "steps": steps}))
        postfix, driver = folder / "postfix", needs.module("tests.support.drivers.outgoing")
        command = ["sh", needs.PRIVATE_POSTFIX, postfix, *driver, folder]
        subprocess.run(command, env=os.environ | {"POSTFIX_SETUP": SETUP}, check=True)
        fates = json.loads((folder / "fates.json").read_text())
        for (user, *_), fate in zip(story(), fates, strict=True):
            seen.fates[user].append(fate)
        for file in (postfix / "mail" / "new").iterdir():
            raw = file.read_bytes()
            seen.mail[re.search(rb"Delivered-To: (\w+)@", raw)[1].decode()].append(raw)
        seen.log = (postfix / "mailsift.log").read_text()
        with Store(str(postfix / "state")) as store:
            counts = store.rows("SELECT user, sum(messages) FROM outgoing GROUP BY user")
            seen.counts = dict(map(tuple, counts))
    return seen


def spam_lines(run, user):
    return run.log.count(f"outgoing=spam user={user}@example.test ")


def tags(run, mailbox):
    return [b"\nX-Spam-Flag: YES\n" in raw for raw in run.mail[mailbox]]


def test_six_phishing_mails_reach_the_help_desk_and_lock_nobody_out(run):
    assert spam_lines(run, "reporter") >= 6
    assert run.fates["reporter"] == ["sent"] * 7
    assert tags(run, "help") == [False] * 6


def test_a_message_to_eight_people_counts_once(run):
    assert spam_lines(run, "editor") == {"milter": 2, "listener": 5}[run.route]
    assert run.fates["editor"] == ["sent"] * 2
    assert run.counts["editor@example.test"] == 2


def test_one_user_cannot_lock_another_out(run):
    assert run.fates["framer"] == ["sent"] * 3 + ["deferred"]
    assert run.fates["victim"] == ["sent"]


def test_a_login_that_varies_its_sender_is_deferred(run):
    assert run.fates["varier"] == ["sent"] * 3 + ["deferred"] * 5


def test_newsletters_that_score_as_spam_lock_nobody_out(run):
    assert spam_lines(run, "club") >= 7 and spam_lines(run, "shop") == 10
    assert run.fates["club"] + run.fates["shop"] == ["sent"] * 17
    assert tags(run, "cy") == [False] * 7


def test_phishing_reaches_a_colleague_tagged_and_leaves_the_site_unchanged(run):
    assert tags(run, "bob") == [True]
    assert [b"X-Spam" in raw for raw in run.mail["outsider0"]] == [False]
