"""Runs inside postfix-private.sh: start the daemon, send mail, and wait for its delivery.

    python -m tests.support.drivers.postfix FOLDER

FOLDER/plan.json has the daemon's `config`, the `ports` by route, and optionally an `xclient`
command and a `helo` by message.
Each FOLDER/NAME.eml goes to each port, for ROUTE+NAME@example.test.
A port of 0 stands for the sendmail command. Refusals are written to FOLDER/refused.json.
"""

import contextlib
import json
import os
import smtplib
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

POSTFIX = Path(os.environ["POSTFIX_DIR"])


def wait_until(what, ready, seconds):
    deadline = time.monotonic() + seconds
    while not ready():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}\n{(POSTFIX / 'maillog').read_text()[-3000:]}")
        time.sleep(0.05)


@contextlib.contextmanager
def serving(config, log, **options):
    command = [Path(sys.executable).with_name("mailsift"), "serve", "--config", config]
    with log.open("w") as stream, subprocess.Popen(command, stderr=stream, **options) as daemon:
        try:
            wait_until("mailsift", lambda: daemon.poll() or "listening" in log.read_text(), 60)
            assert daemon.poll() is None, log.read_text()
            yield
        finally:
            daemon.terminate()


def send(plan, file):
    """The replies that refused this message, by recipient."""
    sender, options = "sender@example.org", ["BODY=8BITMIME", "RET=HDRS", "ENVID=x"]
    if file.stem == "utf8":
        sender, options = "zoë@example.org", [*options, "SMTPUTF8"]
    elif file.stem == "bounce":
        sender = ""
    refused = {}
    for route, port in plan["ports"].items():
        if port == 0:
            command = ["sendmail", "-i", "-f", sender, f"{route}+{file.stem}@example.test"]
            subprocess.run(command, input=file.read_bytes(), check=True)
            continue
        helo = plan.get("helo", {}).get(file.stem, "client.example.org")
        with smtplib.SMTP("127.0.0.1", port, helo, 60) as client:
            client.command_encoding = "utf-8"
            if attributes := plan.get("xclient", {}).get(file.stem):
                assert client.docmd("XCLIENT", attributes)[0] == 220
            user = f"{route}+{file.stem}"
            try:
                raw = file.read_bytes()
                client.sendmail(sender, f"{user}@example.test", raw, options, ["NOTIFY=FAILURE"])
            except smtplib.SMTPDataError as error:
                refused[user] = f"{error.smtp_code} {error.smtp_error.decode()}"
    return refused


def main():
    folder = Path(sys.argv[1])
    files, plan = sorted(folder.glob("*.eml")), json.loads((folder / "plan.json").read_text())
    config, log, inbox = POSTFIX / "mailsift.toml", POSTFIX / "mailsift.log", POSTFIX / "mail/new"
    config.write_text(f"dns.enabled = false\n{plan['config']}")
    with serving(config, log):
        with ThreadPoolExecutor(4) as pool:
            refusals = pool.map(partial(send, plan), files)
            refused = {user: reply for each in refusals for user, reply in each.items()}
        (folder / "refused.json").write_text(json.dumps(refused))
        expected = len(files) * len(plan["ports"]) - len(refused)
        wait_until("delivery", lambda: len(list(inbox.glob("*"))) >= expected, 60)


if __name__ == "__main__":
    main()
