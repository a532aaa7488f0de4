"""Runs inside postfix-private.sh: send mail of sizes on both sides of message_size_limit.

    python -m tests.support.drivers.size_limit SETTINGS PORT

Dovecot's LMTP address takes the place of 127.0.0.1:24 in SETTINGS. Prints, as JSON, Postfix's
reply to each size, the sizes that arrived, and the log.
"""

import json
import re
import smtplib
import subprocess
import sys

from tests.support.dovecot import USERS, Dovecot
from tests.support.drivers.postfix import POSTFIX, serving, wait_until

LIMIT = 20_000
SIZES = range(LIMIT - 3000, LIMIT + 200, 100)


def send(size, port):
    text = f"From: a@example.org\r\nSubject: {size} bytes\r\n\r\n" + ("x" * 70 + "\r\n") * 300
    with smtplib.SMTP("127.0.0.1", port, "client.example.org", 60) as client:
        client.ehlo()
        client.mail("a@example.org")  # with no SIZE, which would have it refused unseen
        client.rcpt(USERS[0])
        return client.data(text[: size - 3] + "x\r\n")[0]


def main(settings, port):
    config = POSTFIX / "mailsift.toml"
    with Dovecot() as dovecot:
        settings = settings.replace("127.0.0.1:24", dovecot.lmtp_address)
        config.write_text(f'state_dir = "{POSTFIX}"\nworkers = 1\ndns.enabled = false\n{settings}')
        with serving(config, POSTFIX / "mailsift.log"):
            replies = [(size, send(size, int(port))) for size in SIZES]
            queue = ["postqueue", "-j"]
            wait_until("an empty queue", lambda: not subprocess.check_output(queue), 30)
        copies = [*dovecot.messages(USERS[0]), *dovecot.messages(USERS[0], "Junk")]
    copies += [file.read_bytes() for file in POSTFIX.glob("mail/new/*")]
    arrived = sorted(int(re.search(rb"Subject: (\d+) bytes", copy)[1]) for copy in copies)
    tagged = sum(b"X-Spam-Status" in copy for copy in copies)
    log = (POSTFIX / "maillog").read_text()
    json.dump({"replies": replies, "arrived": arrived, "tagged": tagged, "log": log}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
