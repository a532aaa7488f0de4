"""Mail near message_size_limit grows by our headers. On no route may that bounce it."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.dovecot import SNIPPETS
from tests.support.postfix import setup_commands

LMTP = f"""
cat '{SNIPPETS}/postfix-lmtp.cf' >>"$MAIL_CONFIG/master.cf"
postconf virtual_transport=mailsift-lmtp:inet:127.0.0.1:"""
OUTGOING = (SNIPPETS.parent / "postfix/outgoing.sh").read_text().replace("postfix reload", "")
SUBMISSION = f"\npostconf -M 'submission/inet=submission inet n - n - - smtpd'\n{OUTGOING}"
# Postfix's set-up, mailsift's settings, and the port to send to.
ROUTES = {
    "milter": (setup_commands("milter"), "[milter]", 25),
    "delivery": (
        f"{setup_commands('milter')}{LMTP}10028",
        '[milter]\n[delivery]\nrelay = "127.0.0.1:24"',
        25,
    ),
    "lmtp-proxy": (f"{LMTP}10025", (SNIPPETS / "mailsift.toml").read_text(), 2525),
    "after-queue": (setup_commands("after-queue"), "[proxy]", 25),
    "before-queue": (setup_commands("before-queue"), "[proxy]\nbefore_queue = true", 25),
    "outgoing": (setup_commands("after-queue") + SUBMISSION, "[proxy]\n[outgoing]", 587),
}


@pytest.mark.parametrize("route", ROUTES)
def test_what_postfix_accepts_arrives_and_its_limit_still_holds(route):
    needs.root()
    for name in ("postfix", "dovecot", "sievec", "unshare", "ip"):
        needs.program(name)
    setup, settings, port = ROUTES[route]
    with tempfile.TemporaryDirectory(prefix="postfix-") as name:
        Path(name).chmod(0o755)
        driver = [*needs.module("tests.support.drivers.size_limit"), settings, str(port)]
        output = subprocess.check_output(
            ["sh", needs.PRIVATE_POSTFIX, Path(name, "postfix"), *driver],
            env=os.environ | {"POSTFIX_SETUP": f"postconf message_size_limit=20000\n{setup}"},
        )
    seen = json.loads(output)
    accepted = [size for size, code in seen["replies"] if code == 250]
    assert not re.findall(r".*status=(?:bounced|deferred).*", seen["log"])
    assert seen["arrived"] == accepted
    assert seen["tagged"] == (0 if route == "outgoing" else len(accepted))
    assert {code for _, code in seen["replies"]} == {250, 552}
    # Postfix counts its envelope too, and what a milter adds, while the sender still waits.
    assert {"milter": 18_000, "delivery": 17_000}.get(route, 19_000) <= max(accepted) <= 20_000
