"""Runs inside postfix-private.sh: the recipes on mailboxes and accounts, by each route.

    python -m tests.support.drivers.mailboxes

Prints what was seen, as JSON. Port 2529 is the milter and then the delivery stage.
"""

import contextlib
import email
import json
import smtplib
import sqlite3
import subprocess
import sys
import urllib.request

from tests.support.cli import letter, mailsift
from tests.support.dovecot import Dovecot
from tests.support.drivers.dovecot import GTUBE
from tests.support.drivers.postfix import POSTFIX, serving, wait_until
from tests.support.recipes import recipe

PAGE = "tickets.md"
STRICTER = recipe(PAGE, "Be stricter for this domain, and leave that mailbox alone")
TAKEN_OVER = recipe(PAGE, "An account has been taken over")
CONFIG, LOG, STATE = POSTFIX / "mailsift.toml", POSTFIX / "mailsift.log", POSTFIX / "state"
BASE = f'state_dir = "{STATE}"\nworkers = 2\ndns.enabled = false\n'
PROXY = "milter = {}\nproxy.before_queue = true\n"
GOOD = letter(False).decode().replace("\n", "\r\n")
SPAM = f"{GOOD}{GTUBE}\r\n"
USERS = {f"{name}@example.test": "" for name in ("alice", "sales", "postmaster")}
RULES = """
[[rules]]
name = "retired"
when.recipient = "old@example.test"
action = "junk"
[[rules]]
name = "banned"
when.sender = "banned.example"
action = "reject"
"""
HOME = "ADDR=93.184.216.34 NAME=[UNAVAILABLE] HELO=laptop"  # only ever named, by XCLIENT


def daemon(settings):
    CONFIG.write_text(BASE + settings)
    return serving(CONFIG, LOG)


def send(port, case, names, text=SPAM, login=None, sender="ann@example.org"):
    """The reply's code."""
    with smtplib.SMTP("127.0.0.1", port, "laptop", 60) as client:
        if login:
            assert client.docmd("XCLIENT", f"{HOME} LOGIN={login}")[0] == 220
        recipients = [f"{name}@example.test" for name in names.split()]
        try:
            client.sendmail(sender, recipients, f"X-Case: {case}\r\nX-Spam-Flag: forged\r\n{text}")
        except smtplib.SMTPDataError as error:
            return error.smtp_code
    return 250


def queue():
    listing = subprocess.check_output(["postqueue", "-j"])
    return [json.loads(line)["queue_name"] for line in listing.splitlines()]


def settle():
    wait_until("delivery", lambda: set(queue()) <= {"deferred"}, 30)


def status():
    return json.loads(mailsift("status", "--config", CONFIG, "--json").stdout)


def stricter(seen):
    with daemon(PROXY + STRICTER + RULES):
        for route, port in (("milter", 2528), ("proxy", 2527)):
            for names in ("alice", "sales", "postmaster", "alice sales"):
                seen["replies"][f"{route} {names}"] = send(port, f"{route} {names}", names)
            send(port, f"{route} good", "alice", GOOD)
        for port in (2528, 2527, 2526):
            seen["replies"][port] = send(port, "banned", "alice", GOOD, sender="a@banned.example")
        settle()


def taken_over(seen):
    with daemon(f"milter = {{}}\nmetrics = {{}}\n{TAKEN_OVER}"):
        send(2528, "own", "alice", GOOD, "bob", "bob@example.test")
        seen["by milter"] = [
            send(2528, "stolen", f"stranger{number}", SPAM, login, f"{number}@example.org")
            for number, login in enumerate(["eve", "Eve"] * 2)
        ]
        seen["afterwards"] = [send(2528, "later", "alice", GOOD, name) for name in ("eve", "bob")]
        wait_until("the counts", lambda: [s["messages"] for s in status()["senders"]] == [3, 2], 30)
        seen["status"] = status()
        seen["shown"] = mailsift("status", "--config", CONFIG).stdout.decode()
        with urllib.request.urlopen("http://127.0.0.1:11335/metrics") as page:
            seen["metrics"] = page.read().decode()
    seen["log"] = LOG.read_text()
    with daemon(PROXY + TAKEN_OVER):
        seen["after a restart"] = send(2528, "later", "alice", GOOD, "eve")
        for number in range(4):
            send(2530, "listener", f"stranger{number}", sender="mal@example.org")
            settle()
        seen["queue"] = queue()
    with contextlib.closing(sqlite3.connect(STATE / "store.sqlite")) as db:
        seen["kept"] = {
            table: db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
            for table in ("journal", "traffic")
        }
        seen["writers"] = db.execute("SELECT DISTINCT user FROM correspondents").fetchall()


def aliases(seen):
    with Dovecot("", USERS, {}) as dovecot:
        unfiltered = '[recipients."info@example.test"]\nfilter = false\n'
        relay = f'milter = {{}}\ndelivery.relay = "{dovecot.lmtp_address}"\n'
        with daemon(relay + STRICTER + unfiltered + RULES):
            for names in ("alice", "team", "alice sales", "info"):
                seen["replies"][f"delivery {names}"] = send(2529, f"delivery {names}", names)
            send(2529, "retired", "old", GOOD)
            send(2529, "banned", "team", GOOD, sender="a@banned.example")
            settle()
        seen["filed"] = sorted(
            f"{email.message_from_bytes(raw)['X-Case']}: {user.partition('@')[0]}/{box}"
            for user in USERS
            for box in ("INBOX", "Junk")
            for raw in dovecot.messages(user, box)
        )


def main():
    seen = {"replies": {}, "copies": {}}
    for part in (taken_over, stricter, aliases):
        part(seen)
    for file in (POSTFIX / "mail/new").iterdir():
        text = file.read_text()
        seen["copies"].setdefault(email.message_from_string(text)["X-Case"], []).append(text)
    json.dump(seen, sys.stdout)


if __name__ == "__main__":
    main()
