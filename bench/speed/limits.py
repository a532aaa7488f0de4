"""Each limit of each entrance at ten times its value, against `mailsift serve` with one worker,
under a cap on memory and time (Linux). Exits 1 if an answer is not the one that the docs state."""

import argparse
import collections
import contextlib
import re
import resource
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench.peers.base import LOOPBACK
from bench.report import print_table
from bench.resources import status_bytes
from bench.sink import Sink
from mailsift.config.settings import Limits
from mailsift.milter.budget import PATIENCE_SECONDS
from mailsift.service.control import ask_status
from tests.support import clients

MIB = 1024 * 1024
HEAD = b"Subject: limits\n\n"
BLOCK = (b"x" * 62 + b"\r\n") * 1024
ENTRANCES = ("proxy", "lmtp", "outgoing", "milter", "spamd")
DEFERRALS = {"421", "451", "452", "tempfail", "75"}


class Server(NamedTuple):
    ports: dict[str, int]
    worker: int
    limits: Limits

    def small_mail(self, entrance: str) -> str:
        send = clients.CLIENTS.get(entrance, clients.by_smtp)
        return send(self.ports[entrance], clients.prepare(entrance, HEAD, b"Hello\r\n"))

    def metric(self, name: str) -> int:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{LOOPBACK}:{self.ports['metrics']}/metrics") as page:
            values = re.findall(rf"(?m)^mailsift_{name}\b.* (\S+)$", page.read().decode())
        return int(sum(map(float, values)))

    def settles(self) -> bool:
        """Whether the whole budget comes back. Workers report it once a second."""
        for _ in range(8):
            time.sleep(1.1)
            if not (self.metric("connections") or self.metric("buffered_bytes")):
                return True
        return False


@contextlib.contextmanager
def serving(limits: Limits, relay: str, cap: int) -> Iterator[Server]:
    with contextlib.ExitStack() as stack:
        names = ("proxy", "outgoing", "milter", "spamd", "metrics")
        free = {name: stack.enter_context(socket.create_server((LOOPBACK, 0))) for name in names}
        ports = {name: sock.getsockname()[1] for name, sock in free.items()}
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "mailsift.toml")
        config.write_text(
            f'workers = 1\ndns.enabled = false\nproxy.relay = "{relay}"\n'
            + "".join(f'{name}.listen = "{LOOPBACK}:{port}"\n' for name, port in ports.items())
            + "".join(
                f"limits.{key} = {getattr(limits, key)}\n" for key in limits.__struct_fields__
            )
        )
        command = [Path(sys.executable).with_name("mailsift"), "serve", "--config", config]

        def confine() -> None:  # the usual soft limit, which the worker has to raise
            hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))

        daemon = subprocess.Popen(command, stderr=subprocess.DEVNULL, preexec_fn=confine)
        try:
            server = Server(ports | {"lmtp": ports["proxy"]}, 0, limits)
            for _ in range(300):
                with contextlib.suppress(OSError):
                    if server.small_mail("spamd") == "ok":
                        break
                time.sleep(0.1)
            worker = ask_status(Path(folder, "state")).workers[0].pid
            room = status_bytes(worker, "VmData") + cap
            resource.prlimit(worker, resource.RLIMIT_DATA, (room, room))
            yield server._replace(worker=worker)
        finally:
            daemon.terminate()
            daemon.wait()


class Sender:
    """One message, sent a step at a time. `refusal` is set if it was turned away early."""

    def __init__(self, server: Server, entrance: str, size: int, stack: contextlib.ExitStack):
        self.entrance, self.blocks, self.refusal = entrance, (size - 1024) // len(BLOCK), ""
        self.sock, self.stream = stack.enter_context(clients.connected(server.ports[entrance]))
        self.block = clients.packet(b"B", BLOCK) if entrance == "milter" else BLOCK
        if entrance == "milter":
            self.sock.sendall(clients.NEGOTIATE)
            turned_away = clients.read_packet(self.stream).endswith(bytes(4))
            self.sock.sendall(clients.prepare(entrance, HEAD, b"")[:-5])
            self.refusal = clients.milter_outcome(self.stream) if turned_away else ""
        elif entrance == "spamd":  # without a length, so that only counting can find it too big
            self.sock.sendall(b"PROCESS SPAMC/1.5\r\n\r\nSubject: limits\r\n\r\n")
        else:
            hello = b"LHLO x\r\n" if entrance == "lmtp" else b"EHLO x\r\n"
            for command in (b"", hello, *clients.envelope(*clients.CLIENT)):
                self.sock.sendall(command)
                if (outcome := clients.smtp_outcome(self.stream)) != "ok":
                    self.refusal = outcome
                    return
            self.sock.sendall(b"Subject: limits\r\n\r\n")

    def body(self) -> "Sender":
        for _ in range(0 if self.refusal else self.blocks):
            self.sock.sendall(self.block)
        return self

    def end(self) -> "Sender":
        with contextlib.suppress(OSError):
            if self.entrance == "spamd":
                self.sock.shutdown(socket.SHUT_WR)
            elif not self.refusal:
                self.sock.sendall(clients.packet(b"E") if self.entrance == "milter" else b".\r\n")
        return self

    def outcome(self) -> str:
        read = {"milter": clients.milter_outcome, "spamd": clients.spamd_outcome}
        return self.refusal or read.get(self.entrance, clients.smtp_outcome)(self.stream)


# Each case returns the answers, and the answer to a small message sent at the worst moment.


def largest(server, entrance, stack):
    sender = Sender(server, entrance, server.limits.message_size, stack).body()
    small = server.small_mail(entrance)
    return [sender.end().outcome()], small


def too_big(server, entrance, stack):
    sender = Sender(server, entrance, 10 * server.limits.message_size, stack).body()
    return [sender.end().outcome()], server.small_mail(entrance)


def inflating(server, entrance, stack):
    packer, blocks = zlib.compressobj(1), 10 * server.limits.message_size // len(BLOCK)
    packed = b"".join([*(packer.compress(BLOCK) for _ in range(blocks)), packer.flush()])
    head = b"CHECK SPAMC/1.5\r\nCompress: zlib\r\nContent-length: %d\r\n\r\n" % len(packed)
    return [clients.by_spamd(server.ports[entrance], head + packed)], server.small_mail(entrance)


def crowd(server, entrance, stack):
    """Those within the limit stay in mid-message. After their time, small mail displaces one."""
    limit, answers = server.limits.connections, []
    staying = [Sender(server, entrance, 1024, stack) for _ in range(limit)]
    for _ in range(9 * limit):
        with contextlib.ExitStack() as brief:
            answers.append(Sender(server, entrance, 1024, brief).end().outcome())
    time.sleep(PATIENCE_SECONDS)
    small = server.small_mail(entrance)
    if entrance == "spamd":  # whose own patience with silent clients has ended by now
        return answers, small
    return answers + [sender.end().outcome() for sender in staying[1:]], small


def ten_budgets(server, entrance, stack):
    size = server.limits.buffered_bytes // 10
    return (Sender(server, entrance, size, stack).body() for _ in range(100))


def unfinished(server, entrance, stack):
    senders = list(ten_budgets(server, entrance, stack))
    small = server.small_mail(entrance)
    return [sender.end().outcome() for sender in senders], small


def unread(server, entrance, stack):
    senders = [sender.end() for sender in ten_budgets(server, entrance, stack)]
    small, answers = server.small_mail(entrance), []
    for sender in senders:
        head = sender.stream.readline(), sender.stream.readline()
        length = int(head[1].partition(b":")[2] or -1)
        whole = len(sender.stream.read().partition(b"\r\n\r\n")[2]) == length
        answers.append("ok" if whole else "cut short" if length > 0 else head[0][10:12].decode())
    return answers, small


def stalled(server, entrance, stack):
    SINK.flowing.clear()
    try:
        senders = [sender.end() for sender in ten_budgets(server, entrance, stack)]
        small = server.small_mail("milter")
    finally:
        SINK.flowing.set()
    return [sender.outcome() for sender in senders], small


CASES = (  # name, function, entrances, the answers that are right
    ("the largest message", largest, ENTRANCES, {"ok"}),
    ("message_size", too_big, ENTRANCES, {"552", "unscanned=size", "65"}),
    ("decompression", inflating, ("spamd",), {"65"}),
    ("connections", crowd, ENTRANCES, {"ok", *DEFERRALS}),
    ("buffered: unfinished mail", unfinished, ENTRANCES, {"ok", *DEFERRALS}),
    ("buffered: unread replies", unread, ("spamd",), {"ok", "cut short", "75"}),
    ("buffered: stalled next hop", stalled, ENTRANCES[:3], {"ok", *DEFERRALS}),
)


def run(case, entrance: str, limits: Limits, seconds: float) -> list[str]:
    name, function, _, right = case
    cap = 2 * limits.buffered_bytes + 64 * MIB
    with serving(limits, SINK.address, cap) as server:
        idle, start = status_bytes(server.worker, "VmRSS"), time.monotonic()
        with contextlib.ExitStack() as stack:
            answers, small = function(server, entrance, stack)
        spent, grown = time.monotonic() - start, status_bytes(server.worker, "VmHWM") - idle
        settled, counted = server.settles(), server.metric("(?:refusals|unscanned)_total")
    good = set(answers) <= right and small == "ok" and settled and spent < seconds
    good &= counted >= sum(answer != "ok" for answer in answers)
    told = ", ".join(
        f"{n} x {answer}" for answer, n in sorted(collections.Counter(answers).items())
    )
    figures = str(counted), small, f"{grown / MIB:.0f}", f"{spent:.1f}"
    return [name, entrance, told, *figures, "pass" if good else "FAIL"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entrance", action="append", choices=ENTRANCES, help="(all)")
    parser.add_argument("--case", default="", help="a part of its name (all)")
    parser.add_argument("--seconds", type=float, default=90, help="the cap for each (90)")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
    SINK = Sink()
    rows = [
        run(case, entrance, Limits(), options.seconds)
        for case in CASES
        for entrance in case[2]
        if options.case in case[0] and entrance in (options.entrance or ENTRANCES)
    ]
    results = ["answers", "counted", "small mail", "growth MiB", "s", "result"]
    print_table(["case", "entrance", *results], rows)
    sys.exit(any(row[-1] != "pass" for row in rows))
