"""mailsift's daemon as a peer, by any of its entrances."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from bench.peers.base import LOOPBACK, WORKERS, Message, Peer, Result, Summary
from bench.peers.rspamd import Rspamd
from bench.sink import Sink
from tests.support.clients import connected, milter_scan, on_the_wire, send, spamd_request

ROUTES = ("milter", "spamd", "proxy after the queue", "proxy before the queue", "LMTP")


class Mailsift(Peer):
    """Default settings, less DNS and category costs. Charged for receiving, scoring, logging,
    the journal, tagging and relaying."""

    PROXY_PORT, MILTER_PORT, SPAMD_PORT = 10025, 10032, 10783
    route = "milter"

    def command(self, name: str) -> list[str | Path]:
        return [self.options.mailsift, name, "--config", self.root / "mailsift.toml"]

    def prepare_training(self) -> None:
        if not os.path.isabs(self.options.mailsift or ""):
            sys.exit("--mailsift needs the absolute path of the command")
        self.version_command = (self.options.mailsift, "--version")
        self.sink = Sink()
        self.configure(WORKERS)

    def configure(self, workers: int) -> None:
        (self.root / "mailsift.toml").write_text(
            f'state_dir = "state"\nworkers = {workers}\ndns.enabled = false\n'
            "decision.miss_cost = {}\n"
            f'milter.listen = "{LOOPBACK}:{self.MILTER_PORT}"\n'
            f'spamd.listen = "{LOOPBACK}:{self.SPAMD_PORT}"\n'
            f'[proxy]\nlisten = "{LOOPBACK}:{self.PROXY_PORT}"\nrelay = "{self.sink.address}"\n'
        )

    def train(self, messages: Sequence[Message]) -> Summary:
        index = self.root / "train.index"
        index.write_text("".join(f"{m.label} {m.file}\n" for m in messages))
        self.call(*self.command("train"), "--force", "--index", index)
        return {}

    def prepare_scanning(self) -> None:
        self.log.write_bytes(b"")
        self.spawn(*self.command("serve"))
        self.wait_until("mailsift", lambda: b"spamd listening" in self.log.read_bytes())

    def scan(self, message: Message) -> Result:
        status = self._status(message.data)
        match = re.search(r"(Yes|No), score=(\S+)", status)
        if not match:
            raise RuntimeError(f"mailsift did not score {message.name}: {status[:200]!r}")
        return Result(float(match[2]), match[1] == "Yes", match[1])

    def _status(self, data: bytes) -> str:
        client = Rspamd.CLIENT_NAME, Rspamd.CLIENT_IP
        if self.route == "milter":
            return milter_scan(self.MILTER_PORT, *client, data)["X-Spam-Status"]
        if self.route == "spamd":
            with connected(self.SPAMD_PORT) as (sock, stream):
                sock.sendall(spamd_request(data))
                return stream.read()[:1000].decode("latin-1")
        hello = b"LHLO" if self.route == "LMTP" else b"EHLO"
        pipelining = "before" not in self.route
        return send(self.PROXY_PORT, *client, on_the_wire(data), pipelining=pipelining, hello=hello)
