"""Runs inside postfix-private.sh and a mount namespace: the milter, then the delivery stage.

The state folder is a small file system of its own. Prints what was seen, as JSON.
"""

import json
import os
import re
import shutil
import smtplib
import subprocess
import sys
import time

from tests.support.cli import mailsift
from tests.support.dns import Stub, txt
from tests.support.dovecot import Dovecot
from tests.support.drivers.dovecot import FULL, GTUBE, QUOTA
from tests.support.drivers.dovecot_lessons import (
    CLIENTS_BINS,
    CONFIG,
    RUN,
    STATE,
    as_daemon,
    move,
    rows,
    share_python,
)
from tests.support.drivers.postfix import POSTFIX, serving, wait_until

SPOOL, OUT, LOG = POSTFIX / "spool", POSTFIX / "out", POSTFIX / "mailsift.log"
MAILLOG = POSTFIX / "maillog"
USERS = {f"{name}@example.test": "" for name in ("alice", "bob", "carol")}
ALICE, BOB, CAROL = USERS
USERS["full@example.test"] = FULL
CLIENT = "93.184.216.34"  # only ever named, by XCLIENT
SETTINGS = f"""
state_dir = "{STATE}"
workers = 2
learning = {{ socket = "{RUN}/learn.sock", spool = "{SPOOL}" }}
actions = {{ reject = 500, subject_tag = "[SPAM]" }}
rules = [{{ name = "seeds", pattern = "seed catalogue", points = 25 }}]
recipients."carol@example.test".allow = ["garden.example.org"]
milter = {{}}
"""


def newsletter(number, extra=""):
    return (
        f"{extra}From: Garden News <news@garden.example.org>\r\nTo: readers@example.test\r\n"
        f"Subject: Garden news\r\nMessage-ID: <{number}@garden.example.org>\r\n"
        "Date: Mon, 4 Jan 2027 10:00:00 +0000\r\n\r\n"
        "Our seed catalogue is out. This month we prune the quinces, divide the rhubarb,\r\n"
        f"and sow broad beans under glass.\r\n.\r\nThe allotment committee meets in room {number}."
        "\r\n"
    )


def daemon():
    who = {"user": "daemon", "group": "daemon", "extra_groups": [], "umask": 0o077}
    return serving(CONFIG, LOG, **who)


def send(text, names, port=25):
    with smtplib.SMTP("127.0.0.1", port, "mail.garden.example.org", 60) as client:
        client.docmd("XCLIENT", f"ADDR={CLIENT} NAME=mail.garden.example.org")
        client.ehlo()
        client.sendmail("news@garden.example.org", [f"{n}@example.test" for n in names], text)


def deliver(dovecot, number, names, due=1, port=25, extra=""):
    """The copies of a newsletter, by user and folder."""
    before = MAILLOG.read_text().count("]:10028, ")
    send(newsletter(number, extra), names, port)
    wait_until("delivery", lambda: MAILLOG.read_text().count("]:10028, ") >= before + due, 30)
    return [
        (f"{user.partition('@')[0]}/{box}", raw.decode())
        for user in USERS
        for box in ("INBOX", "Junk")
        for raw in dovecot.messages(user, box)
        if f"<{number}@garden".encode() in raw
    ]


def follow_setup(version):
    """Postfix as the guide has it. Gives Dovecot's part."""
    CONFIG.write_text(f"{SETTINGS}delivery = {{}}\n")
    for target in ("dovecot", "postfix"):
        mailsift("setup", target, "--config", CONFIG, "--write", OUT).check_returncode()
    lmtp = (OUT / "postfix-lmtp.cf").read_text()
    with (POSTFIX / "conf/master.cf").open("a") as file:
        file.write(lmtp)
    transport = re.findall(r"postconf 'virtual_transport.*", lmtp)[0]
    script = (OUT / "milter.sh").read_text()
    subprocess.run(["sh", "-ec", f"{transport}\n{script}"], check=True, stdout=sys.stderr)
    conf = (OUT / f"learn-{version}.conf").read_text().replace("/etc/dovecot", "@DIR@")
    files = {
        "mailsift-learn.sieve": (OUT / "mailsift-learn.sieve").read_text(),
        "mailsift-bin/mailsift-learn": (OUT / "mailsift-learn").read_text(),
    }
    return as_daemon(conf) + QUOTA[version], files


def main(version):
    os.chdir(POSTFIX)
    share_python()
    for folder in (STATE, RUN, SPOOL):
        folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", STATE], check=True)
    for folder, mode in ((STATE, 0o700), (RUN, 0o755), (SPOOL, 0o3730)):
        shutil.chown(folder, "daemon", "daemon")
        folder.chmod(mode)
    extra, files = follow_setup(version)
    records = [txt("garden.example.org", f"v=spf1 ip4:{CLIENT} -all")]
    seen = {}
    with Stub(records) as dns, Dovecot(extra, USERS, files, version) as dovecot:
        relay = f'delivery.relay = "{dovecot.lmtp_address}"'
        CONFIG.write_text(f'{SETTINGS}{relay}\ndns.resolver = "{dns.address}"\n')
        with daemon():
            seen["first"] = deliver(dovecot, 1, ["alice", "bob"], 2)
            seen["doctor"] = mailsift("doctor", "--config", CONFIG).stdout.decode()
        with dovecot.imap(ALICE) as imap:
            move(imap, "Junk", "INBOX")
        with dovecot.imap(BOB) as imap:
            for target in CLIENTS_BINS:
                move(imap, "Junk", target, "COPY")
        seen["waiting"] = len(list(SPOOL.iterdir()))
        (SPOOL / "0-link.lesson").symlink_to(CONFIG)
        (SPOOL / "0-site.lesson").write_text('{"spam": true, "user": " ", "size": 2}\nhi')
        with daemon():
            wait_until("the spool", lambda: not any(SPOOL.iterdir()), 30)
            time.sleep(2)  # the promised time for a lesson to reach every worker
            seen["lessons"] = rows("SELECT user, spam FROM lessons")
            seen["alias"] = deliver(dovecot, 2, ["sales"])
            seen["catch-all"] = deliver(dovecot, 3, ["anyone"])
            seen["second"] = deliver(dovecot, 4, ["bob", "full", "alice"], 3)
            seen["shared"] = deliver(dovecot, 5, ["team"], 3)
            send(newsletter(6), ["outside"])
            wait_until("forwarding", lambda: any((POSTFIX / "mail").glob("new/*")), 30)
            sealed = next((POSTFIX / "mail").glob("new/*")).read_text()
            seal = re.findall(r"X-Spam-Seal:.*\n(?:\t.*\n)*", sealed)[0].replace("\n", "\r\n")
            seen["seal"] = seal
            seen["unfiltered"] = deliver(dovecot, 7, ["bob"], port=2525, extra=seal)
            seen["forged"] = deliver(dovecot, 8, ["bob"], extra=f"{seal}X-Spam-Status: No\r\n")
            try:
                send(f"Subject: test\r\n\r\n{GTUBE}\r\n", ["sales"])
            except smtplib.SMTPDataError as error:
                seen["refused"] = error.smtp_code
            seen["status"] = json.loads(mailsift("status", "--config", CONFIG, "--json").stdout)
        seen["journal"] = rows("SELECT entrance, count(*) FROM journal GROUP BY 1")
        (other := POSTFIX / "other.eml").write_text("From: a@b.test\n\nA timeshare by the sea")
        mailsift("learn", "--config", CONFIG, "--spam", "--user", CAROL, other).check_returncode()
        # As after a change of features, it has an effect to be worked out and written.
        rows("DELETE FROM effects WHERE owner LIKE 'carol@%'")
        subprocess.run(["sh", "-c", f"cat /dev/zero >{STATE}/filler"], stderr=subprocess.DEVNULL)
        seen["room"] = shutil.disk_usage(STATE).free
        with daemon():
            seen["full disk"] = deliver(dovecot, 9, ["sales", "bob"], 2)
            with dovecot.imap(BOB) as imap:
                move(imap, "Junk", "INBOX")
            wait_until("a failure", lambda: "lessons are waiting" in LOG.read_text(), 30)
            (STATE / "filler").unlink()
            wait_until("room for the lesson", lambda: not any(SPOOL.iterdir()), 60)
        seen["with room"] = rows("SELECT user FROM lessons ORDER BY id")
        seen["log"], seen["maillog"] = LOG.read_text(), MAILLOG.read_text()
    json.dump(seen | {"sent": newsletter(4)}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
