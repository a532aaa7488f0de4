"""Runs inside postfix-private.sh: send users' mail in order, and note what becomes of each.

    python -m tests.support.drivers.outgoing FOLDER

FOLDER/plan.json has the daemon's `config` and the `steps`. Each has a `port`, a `login`, a
`sender`, `recipients` and the `text`. FOLDER/fates.json gets "sent" or "deferred" for each.
"""

import json
import re
import smtplib
import sys
from pathlib import Path

from tests.support.drivers.postfix import POSTFIX, serving, wait_until


def send(port, login, sender, recipients, text):
    with smtplib.SMTP("127.0.0.1", port, "laptop.example", 60) as client:
        client.ehlo()
        assert client.docmd("XCLIENT", f"ADDR=203.0.113.9 LOGIN={login}")[0] == 220
        client.ehlo()
        client.mail(sender)
        assert all(client.rcpt(each)[0] == 250 for each in recipients)
        code, reply = client.data(text.encode())
    if code == 451:
        return "deferred"
    assert code == 250, reply
    pattern = rf" {reply.split()[-1].decode()}: to=.* status=(\w+)"

    def fates():
        return re.findall(pattern, (POSTFIX / "maillog").read_text())

    wait_until("a fate for each recipient", lambda: len(fates()) >= len(recipients), 30)
    return " ".join(sorted({*fates()}))


def main():
    folder = Path(sys.argv[1])
    plan, config = json.loads((folder / "plan.json").read_text()), POSTFIX / "mailsift.toml"
    config.write_text(f"dns.enabled = false\n{plan['config']}")
    with serving(config, POSTFIX / "mailsift.log"):
        fates = [send(**step) for step in plan["steps"]]
        (folder / "fates.json").write_text(json.dumps(fates))
        sent = zip(plan["steps"], fates, strict=True)
        due = sum(len(step["recipients"]) for step, fate in sent if fate == "sent")
        wait_until("delivery", lambda: len([*(POSTFIX / "mail/new").glob("*")]) >= due, 30)


if __name__ == "__main__":
    main()
