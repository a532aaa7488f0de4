"""Runs inside postfix-private.sh and a mount namespace: users teach mailsift over IMAP.

The daemon is the user `daemon`, and mail belongs to `nobody`. Prints what was seen, as JSON.
"""

import contextlib
import json
import os
import re
import shutil
import smtplib
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

from tests.support.cli import MAILSIFT, mailsift
from tests.support.dovecot import PASSWORD, Dovecot
from tests.support.drivers.postfix import POSTFIX, wait_until

ALICE, BOB, ODD = "alice@example.test", "bob@example.test", "--ham $(id);x"
STATE, RUN, CONFIG = POSTFIX / "state", POSTFIX / "run", POSTFIX / "mailsift.toml"
# As IMAP writes them. Dovecot marks none of them as special.
CLIENTS_BINS = ("Gel&APY-schte Elemente", "Junk E-mail", "&BBoEPgRABDcEOAQ9BDA-", 'Corbeille.\\"a')
EXTRA = """
auth_username_chars =
service auth {
  inet_listener sasl {
    port = 12345
  }
}
namespace inbox {
  mailbox Oubliette {
    special_use = \\Trash
  }
}
"""
SETTINGS = f"""
state_dir = "{STATE}"
workers = 2
dns.enabled = false
learning.socket = "{RUN}/learn.sock"
outgoing.relay = "127.0.0.1:10026"
[milter]
[proxy]
relay_protocol = "lmtp"
"""


def campaign(number):
    return (
        f"From: pat@example.org\r\nTo: list@example.test\r\nSubject: Re: the patch {number}\r\n"
        f"Message-ID: <{number}@example.org>\r\nIn-Reply-To: <0@example.org>\r\n\r\n"
        "> Does the patch fix the build?\r\n\r\nI think so, but I haven't run the tests yet.\r\n"
        "The parser still fails on the second file, and I wrote up what I found about it in\r\n"
        f"my notes from the meeting on Thursday. Could you have a look at section {number}?\r\n"
    ).encode()


def share_python():
    """A Python below a private home is shown to other users: it alone, in this namespace alone."""
    prefix = Path(sys.base_prefix).resolve()
    if closed := [path for path in prefix.parents if not path.stat().st_mode & 0o001]:
        view = POSTFIX / "view"
        (inside := view / prefix.relative_to(closed[-1])).mkdir(parents=True)
        subprocess.run(["mount", "--bind", prefix, inside], check=True)
        subprocess.run(["mount", "--rbind", view, closed[-1]], check=True)


def as_daemon(conf):
    """The snippet with the group that stands in for `mailsift`."""
    return re.sub(r"(mail_access_groups\W+(?:mail_access_groups )?)mailsift", r"\1daemon", conf)


def snippets(version):
    """What `setup` prints."""
    CONFIG.write_text(SETTINGS)
    out = POSTFIX / "out"
    mailsift("setup", "dovecot", "--config", CONFIG, "--write", out).check_returncode()
    conf = (out / f"learn-{version}.conf").read_text().replace("/etc/dovecot", "@DIR@")
    files = {
        "mailsift-learn.sieve": (out / "mailsift-learn.sieve").read_text(),
        "mailsift-bin/mailsift-learn": (out / "mailsift-learn").read_text(),
    }
    return as_daemon(conf) + EXTRA, files


@contextlib.contextmanager
def daemon(relay):
    CONFIG.write_text(f'{SETTINGS}relay = "{relay}"\n')
    for folder, mode in ((STATE, 0o700), (RUN, 0o755)):  # as the unit makes them
        folder.mkdir(mode)
        shutil.chown(folder, "daemon", "daemon")
    log, command = POSTFIX / "mailsift.log", [MAILSIFT, "serve", "--config", CONFIG]
    who = {"user": "daemon", "group": "daemon", "extra_groups": [], "umask": 0o077}
    with log.open("w") as stream, subprocess.Popen(command, stderr=stream, **who) as process:
        try:
            wait_until("mailsift", lambda: process.poll() or (RUN / "learn.sock").exists(), 20)
            assert process.poll() is None, log.read_text()
            yield
        finally:
            process.terminate()


def rows(query):
    with contextlib.closing(sqlite3.connect(STATE / "store.sqlite")) as store, store:
        return store.execute(query).fetchall()


def lessons():
    return rows("SELECT user, spam FROM lessons ORDER BY id")


def deliver(dovecot, number):
    """One message to both users. Gives the folder in which each finds it."""
    with smtplib.SMTP("127.0.0.1", 2525, "client.example.org", 60) as client:
        client.sendmail("pat@example.org", [ALICE, BOB], campaign(number))
    maillog = POSTFIX / "maillog"
    wait_until("delivery", lambda: maillog.read_text().count(" Saved)") >= 2 * number, 30)
    return [
        box
        for user in (ALICE, BOB)
        for box in ("INBOX", "Junk")
        if any(f"<{number}@".encode() in raw for raw in dovecot.messages(user, box))
    ]


def move(imap, source, target, verb="MOVE"):
    """The oldest message of a folder."""
    imap.create(f'"{target}"')
    imap.select(source)
    status, answer = imap.xatom(verb, "1", f'"{target}"')
    assert status == "OK", answer


def submit(user, port):
    with smtplib.SMTP("127.0.0.1", port, "client.example.test", 60) as client:
        client.login(user, PASSWORD)
        text = f"From: {user}\r\nMessage-ID: <{port}@example.test>\r\n\r\nHello\r\n"
        client.sendmail(user, [f"{name}{port}@far.example" for name in "ab"], text)


def main(version):
    os.chdir(POSTFIX)
    share_python()
    extra, files = snippets(version)
    seen = {}
    with Dovecot(extra, (ALICE, BOB, ODD), files, version) as dovecot, dovecot.imap(ALICE) as imap:
        with daemon(dovecot.lmtp_address):
            seen["missed"] = deliver(dovecot, 1)
            move(imap, "INBOX", "Junk")
            time.sleep(2)  # the promised time for a lesson to reach every worker
            seen["taught"] = deliver(dovecot, 2)
            bins = ("Trash", "Deleted Items", "deleted messages", "Trash.Old", "Oubliette")
            seen["binned"] = {}
            for target in (*bins, *CLIENTS_BINS):
                move(imap, "Junk", target, "COPY")
                seen["binned"][target] = lessons()
            move(imap, "Junk", "INBOX")
            seen["rescued"] = lessons()
            time.sleep(2)
            seen["undone"] = deliver(dovecot, 3)
            move(imap, "Junk", "Junk", "COPY")
            move(imap, "Junk", "Trash")
            seen["emptied"] = lessons()
            move(imap, "Junk", 'Vertr&AOQ-ge \\"$(id)\\"')
            seen["archived"] = lessons()
            with dovecot.imap(f'"{ODD}"') as odd:
                odd.append("Junk", None, None, campaign(4))
            seen["appended"] = lessons()[-1:]
            look = ["ls", STATE]
            seen["store"] = subprocess.run(look, user="nobody", group="daemon").returncode
            submit(ALICE, 587)
            submit(BOB, 465)
            maillog = POSTFIX / "maillog"
            wait_until("sending", lambda: maillog.read_text().count("relay=none") >= 4, 30)
        seen["correspondents"] = rows("SELECT DISTINCT user FROM correspondents ORDER BY user")
        seen["log while up"] = dovecot.log()
        imap.append("INBOX", None, None, campaign(5) + 20_000 * b"more than a pipe holds\r\n")
        imap.select("INBOX")
        seen["down"] = imap.xatom("MOVE", "*", "Junk")[0], len(dovecot.messages(ALICE, "Junk"))
        seen["log"], seen["maillog"] = dovecot.log(), maillog.read_text()
    json.dump(seen, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
