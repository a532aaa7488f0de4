"""Runs inside postfix-private.sh: start the daemon, send mail, and wait for its delivery.

    postfix_run.py FOLDER

Each FOLDER/NAME.eml goes to port 25 for filtered+NAME@example.test, and to the port without a
filter for plain+NAME@example.test.
"""

import os
import smtplib
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

POSTFIX = Path(os.environ["POSTFIX_DIR"])
PORTS = {"filtered": 25, "plain": 2525}


def wait_until(what, ready, seconds):
    deadline = time.monotonic() + seconds
    while not ready():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}\n{(POSTFIX / 'maillog').read_text()[-3000:]}")
        time.sleep(0.05)


def send(file):
    sender, options = "sender@example.org", ["BODY=8BITMIME", "RET=HDRS", "ENVID=x"]
    if file.stem == "utf8":
        sender, options = "zoë@example.org", [*options, "SMTPUTF8"]
    for route, port in PORTS.items():
        with smtplib.SMTP("127.0.0.1", port, "client.example.org", 60) as client:
            recipient = f"{route}+{file.stem}@example.test"
            client.sendmail(sender, recipient, file.read_bytes(), options, ["NOTIFY=FAILURE"])


def main():
    files = sorted(Path(sys.argv[1]).glob("*.eml"))
    config, log, inbox = POSTFIX / "mailsift.toml", POSTFIX / "mailsift.log", POSTFIX / "mail/new"
    config.write_text("dns.enabled = false\n")
    command = [Path(sys.executable).with_name("mailsift"), "serve", "--config", config]
    with log.open("w") as stream, subprocess.Popen(command, stderr=stream) as daemon:
        try:
            wait_until("mailsift", lambda: daemon.poll() or "listening" in log.read_text(), 60)
            if daemon.poll():
                sys.exit(log.read_text())
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(send, files))
            expected = len(files) * len(PORTS)
            wait_until("delivery", lambda: len(list(inbox.glob("*"))) >= expected, 60)
        finally:
            daemon.terminate()


if __name__ == "__main__":
    main()
