#!/usr/bin/env python3
"""What the proxy itself costs by message size, with a scan that does nothing (Linux)."""

import asyncio
import multiprocessing
import os
import re
import socket
import time
from pathlib import Path

import uvloop
from filters.base import LOOPBACK
from filters.report import print_table
from filters.resources import stat_fields
from filters.smtp_ends import Sink, on_the_wire, send, send_many

from mailsift.config import Config, Proxy
from mailsift.mail.values import Envelope, Reason, Verdict
from mailsift.milter.proxy import ProxyServer

HEAD = b"Received: from a.example (a.example [192.0.2.1])\n\tby mx.example.test\n" * 20 + b"\n"
LINE = b"The quick brown fox jumps over the lazy dog, and then does it once again.\n"
CASES = (  # name, a piece of body, pieces, messages
    ("5 KB", LINE, 50, 5000),
    ("100 KB", LINE, 1350, 1000),
    ("5 MB", LINE, 67_500, 20),
    ("25 MB", LINE, 338_000, 5),
    ("25 MB in one line", b"x", 25_000_000, 5),
    ("25 MB of one-dot lines", b".\n", 8_333_000, 2),
)
VERDICT = Verdict(False, -3.0, 0.03, 5.0, (Reason("BODY_WORDS", -0.6, ""),) * 5)


def serve(listener: socket.socket, relay: str) -> None:
    async def scan(raw: bytes, envelope: Envelope) -> Verdict:
        return VERDICT

    async def run() -> None:
        config = Config(proxy=Proxy(relay=relay))
        await ProxyServer(scan, lambda: config).start(listener)
        await asyncio.Event().wait()

    uvloop.run(run())


def cpu_seconds(pid: int) -> float:
    return sum(map(int, stat_fields(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def measure(wire: bytes, repeats: int, relay: str, reuse: bool = False) -> list[str]:
    with socket.create_server((LOOPBACK, 0)) as listener:
        port = listener.getsockname()[1]
        proxy = multiprocessing.get_context("spawn").Process(target=serve, args=(listener, relay))
        proxy.start()
    try:
        send(port, "a.example", "192.0.2.1", on_the_wire(HEAD))
        cpu, start = cpu_seconds(proxy.pid), time.perf_counter()
        if reuse:
            send_many(port, wire, repeats)
        else:
            for _ in range(repeats):
                send(port, "a.example", "192.0.2.1", wire)
        seconds = cpu_seconds(proxy.pid) - cpu, time.perf_counter() - start
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{proxy.pid}/status").read_text())
    finally:
        proxy.terminate()
        proxy.join()
    return [*(f"{1000 * total / repeats:.2f}" for total in seconds), f"{int(peak[1]) / 1024:.0f}"]


if __name__ == "__main__":
    sink = Sink()
    small = on_the_wire(HEAD + LINE * 50)
    rows = [["5 KB, connection reused", *measure(small, 5000, sink.address, reuse=True)]]
    rows += [
        [name, *measure(on_the_wire(HEAD + piece * count), repeats, sink.address)]
        for name, piece, count, repeats in CASES
    ]
    print_table(["message", "CPU ms", "elapsed ms", "peak MiB"], rows)
