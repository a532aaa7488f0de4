"""mailsift's daemon as a peer, by its SMTP proxy."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from .base import LOOPBACK, Message, Peer, Result, Summary, port_is_open
from .rspamd import Rspamd
from .smtp_ends import Sink, on_the_wire, send


class MailsiftProxy(Peer):
    """Default settings, less DNS and category costs. Charged for receiving, scoring, logging,
    tagging and relaying."""

    PORT = 10025
    route = "after-queue"

    def command(self, name: str) -> list[str | Path]:
        return [self.options.mailsift, name, "--config", self.root / "mailsift.toml"]

    def prepare_training(self) -> None:
        if not os.path.isabs(self.options.mailsift or ""):
            sys.exit("--mailsift needs the absolute path of the command")
        self.version_command = (self.options.mailsift, "--version")
        (self.root / "mailsift.toml").write_text(
            'state_dir = "state"\ndns.enabled = false\n[decision]\nmiss_cost = {}\n'
            f'[proxy]\nlisten = "{LOOPBACK}:{self.PORT}"\nrelay = "{Sink().address}"\n'
        )

    def train(self, messages: Sequence[Message]) -> Summary:
        index = self.root / "train.index"
        index.write_text("".join(f"{m.label} {m.file}\n" for m in messages))
        self.call(*self.command("train"), "--from-scratch", "--index", index)
        return {}

    def prepare_scanning(self) -> None:
        self.spawn(*self.command("serve"))
        self.wait_until("mailsift", lambda: port_is_open(self.PORT))

    def scan(self, message: Message) -> Result:
        wire, pipelining = on_the_wire(message.data), self.route == "after-queue"
        status = send(self.PORT, Rspamd.CLIENT_NAME, Rspamd.CLIENT_IP, wire, pipelining)
        match = re.match(r"(Yes|No), score=(\S+)", status)
        if not match:
            raise RuntimeError(f"mailsift did not score {message.name}: {status!r}")
        return Result(float(match[2]), match[1] == "Yes", match[1])
