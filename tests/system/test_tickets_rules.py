"""The guide's recipes for rules and lists, as they are printed, behind a real Postfix."""

import json
import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

from tests.support import needs
from tests.support.dns import txt
from tests.support.made_files import carrying, zipped
from tests.support.made_mail import message
from tests.support.recipes import recipe

PAGE = "guide/tickets.md"
STRANGER, FRIEND = "203.0.113.9", "192.0.2.7"
DNS = [
    txt("bank.example", f"v=spf1 ip4:{FRIEND} -all"),
    txt("_dmarc.bank.example", "v=DMARC1; p=none"),
    txt("partner.example", f"v=spf1 ip4:{FRIEND} -all"),
]


def follow(heading, files, steps, before=""):
    needs.root()
    for name in ("postfix", "unshare", "ip"):
        needs.program(name)
    files["mailsift.toml"] = (before + recipe(PAGE, heading)).encode()
    files["plan.json"] = json.dumps({"dns": DNS, "steps": steps}).encode()
    # Not under pytest's own folder, which the postfix user may not enter.
    with tempfile.TemporaryDirectory(prefix="postfix-") as name:
        Path(name).chmod(0o755)
        for file, content in files.items():
            Path(name, file).write_bytes(content)
        driver = [*needs.module("tests.support.drivers.recipe"), name]
        setup = {"POSTFIX_SETUP": "postconf smtpd_authorized_xclient_hosts=127.0.0.1"}
        command = ["sh", needs.PRIVATE_POSTFIX, Path(name, "postfix"), *driver]
        return json.loads(subprocess.check_output(command, env=os.environ | setup))


def sending(name, sender, client=STRANGER, route="milter"):
    return {"send": name, "sender": sender, "client": client, "route": route}


def is_tagged(header):
    return re.search(r"X-Spam-Status: (Yes|No), score", header)[1] == "Yes"


def test_never_let_this_in():
    files = {
        "program.eml": carrying("papers.zip", zipped("notes.txt", "run.EXE")),
        "bank.eml": message("Your statement is ready.", sender="info@bank.example"),
    }
    steps = [
        sending("program", "ann@example.org"),
        sending("program", "ann@example.org", route="after"),
        sending("program", "ann@example.org", FRIEND),
        sending("bank", "info@bank.example"),
        sending("bank", "info@bank.example", FRIEND),
    ]
    everyone = 'senders.allow_unverified = ["example.org", "bank.example"]\n'
    refused, queued, excepted, forged, real = follow("Never let this in", files, steps, everyone)
    assert is_tagged(queued)
    assert "RULE_NO_PROGRAMS" in queued
    assert is_tagged(forged)
    assert "RULE_FORGED_BANK" in forged
    assert not is_tagged(excepted)
    assert not is_tagged(real)
    assert refused.startswith("55")


def test_someone_is_writing_in_the_directors_name():
    authors = {
        "other": "Keller Maria <office881@gmail.com>",
        "letters": "=?utf-8?q?M=D0=B0ria_Keller?= <office881@gmail.com>",
        "domain": "Accounts <pay@examp1e.test>",
        "real": "Maria Keller <m.keller@gmail.com>",
        "list": "Maria Keller via Staff <staff@lists.invalid>\nList-Id: <staff.lists.invalid>",
    }
    text = "The minutes of the meeting are in the usual folder. See you on Monday."
    files = {f"{name}.eml": message(text, "Minutes", sender=who) for name, who in authors.items()}
    steps = [sending(name, "ann@example.org") for name in authors]
    headers = follow("Someone is writing in the director's name", files, steps)
    said = [is_tagged(header) and "PROTECTED_" in header for header in headers]
    assert said == [True, True, True, False, True]  # anyone can claim to be a list
    assert "PROTECTED_" not in headers[3]


def test_always_let_this_sender_through():
    partner, mill = "kim@partner.example", "orders@oldmill.example"
    files = {
        "partner.eml": message("Our prices.", sender=partner),
        "mill.eml": message("Our prices.", sender=mill),
    }
    steps = [
        sending("partner", partner, FRIEND),
        sending("mill", mill),
        sending("partner", partner),
        sending("mill", partner),  # for which SPF fails
    ]
    strict = "decision.threshold = -50\n"
    results = follow("Always let this sender through", files, steps, strict)
    assert list(map(is_tagged, results)) == [False, False, True, True]
    assert all("SENDER_ALLOWED" in header for header in results[:2])
    assert all("ALLOW_PASSED_OVER" in header for header in results[2:])


def test_why_did_that_not_work():
    heading, shop = "Why did that not work?", "news@shop.example"
    section = (needs.ROOT / "docs" / PAGE).read_text().partition(heading)[2]
    command, shown = re.findall(r"(?s)```(?:sh|text)\n(.*?)```", section)[:2]
    long_list = "".join(f"pest{number}.example\n" for number in range(100_000))
    files = {"message.eml": message("News.", sender=shop), "blocked.txt": long_list.encode()}
    steps = [
        sending("message", shop),
        {"save": "blocked.txt", "text": long_list + "203.0.113.0/24\n"},
        sending("message", shop),
        {"run": shlex.split(command)[1:]},
    ]
    before, _, after, explained = follow(heading, files, steps)
    assert "SENDER_BLOCKED" not in before
    assert "SENDER_BLOCKED" in after
    assert is_tagged(after)
    assert all(line in explained for line in shown.splitlines())
    assert explained.split()[1].startswith(re.search(r"score=([\d.]+)", after)[1])
