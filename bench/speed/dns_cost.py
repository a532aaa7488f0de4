"""What the DNS checks cost: CPU for a signed 50 KB message, and throughput when DNS is slow.

The DNS server is a process on loopback that answers for every name. Cold means that nothing about
the message is cached: it has a client, a HELO name, a domain and a DKIM key record of its own.
"""

import argparse
import asyncio
import base64
import multiprocessing
import re
import socket
import struct
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import dkim
import uvloop
from cryptography.hazmat.primitives import serialization as form
from cryptography.hazmat.primitives.asymmetric import rsa

from bench.peers.base import LOOPBACK
from bench.report import print_table
from bench.sink import Sink
from mailsift.config.settings import Config, Dns
from mailsift.lookups.checker import Checker
from mailsift.mail.reading import read
from mailsift.mail.values import Envelope
from tests.support.clients import on_the_wire, send
from tests.support.ports import free_port

BODY = b"The quick brown fox jumps over the lazy dog, and then does it once again.\r\n" * 680
A, PTR, MX, TXT = 1, 12, 15, 16
CONNECTIONS, MESSAGES, DELAY_S = 200, 1500, 0.2


def client(n: int) -> str:
    return f"198.18.{n // 256}.{n % 256}"  # set aside for benchmarks, RFC 2544


def counted(*pieces: bytes) -> bytes:
    return b"".join(bytes([len(piece)]) + piece for piece in pieces)


def record(labels: list[bytes], kind: int, key: bytes) -> bytes | None:
    if labels[-2:] == [b"bl", b"test"]:
        return socket.inet_aton("127.0.0.2") if labels[:4] == b"2 0 0 127".split() else None
    if kind == PTR:
        return counted(b"mx", b"d%d" % (int(labels[1]) * 256 + int(labels[0])), b"test", b"")
    if kind == A:
        return socket.inet_aton(client(int(labels[-2][1:])))
    if kind == MX:
        return b"\0\1" + counted(b"mx", *labels, b"")
    if kind != TXT:
        return None
    if b"_domainkey" in labels:
        return counted(key[:255], key[255:])
    if labels[0] == b"_dmarc":
        return counted(b"v=DMARC1; p=reject")
    if labels[0] == b"_spf":
        return counted(b"v=spf1 ip4:198.18.0.0/15 -all")
    return counted(b"v=spf1 include:_spf.%s -all" % b".".join(labels))


def serve_dns(listener: socket.socket, key: bytes, delay: float) -> None:
    """Packs its answers by hand, so as to take little CPU from what is measured."""

    class Server(asyncio.DatagramProtocol):
        def datagram_received(self, query: bytes, peer: tuple[str, int]) -> None:
            labels, at = [], 12
            while size := query[at]:
                labels.append(query[at + 1 : at + 1 + size])
                at += 1 + size
            kind = int.from_bytes(query[at + 1 : at + 3])
            data = record(labels, kind, key)
            reply = query[:2] + struct.pack(">5H", 0x8180, 1, bool(data), 0, 0) + query[12 : at + 5]
            if data:
                reply += struct.pack(">3HIH", 0xC00C, kind, 1, 3600, len(data)) + data
            asyncio.get_running_loop().call_later(delay, listener.sendto, reply, peer)

    async def run() -> None:
        await asyncio.get_running_loop().create_datagram_endpoint(Server, sock=listener)
        await asyncio.Event().wait()

    asyncio.run(run())


def start_dns(key: bytes, delay: float) -> str:
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        listener.bind((LOOPBACK, 0))
        multiprocessing.get_context("fork").Process(
            target=serve_dns, args=(listener, key, delay), daemon=True
        ).start()
        return f"{LOOPBACK}:{listener.getsockname()[1]}"


def signed(n: int, private: bytes) -> bytes:
    raw = b"From: ann@d%d.test\r\nTo: bob@example.test\r\nSubject: Foxes\r\n\r\n" % n + BODY
    relaxed = (b"relaxed", b"relaxed")
    return dkim.sign(raw, b"s", b"d%d.test" % n, private, canonicalize=relaxed) + raw


async def cpu_ms(resolver: str, mail: list[bytes]) -> list[list[str]]:
    checker = Checker(Dns(resolver=resolver, blocklists=("bl.test",)))
    envelopes = (Envelope(f"a@d{n}.test", (), client(n), None, f"mx.d{n}.test") for n in count())
    cases = [read(raw, next(envelopes), Config(), arriving=True) for raw in mail]
    await checker.check(cases.pop())  # imports, and the list's probe
    rows = []
    for name, batch in (("cold", cases), ("warm", cases * 20)):
        began = time.process_time()
        results = [await checker.check(case) for case in batch]
        rows.append([name, f"{1000 * (time.process_time() - began) / len(batch):.2f}"])
        assert all(e.reverse and e.spf == e.dmarc == e.dkim[0].result == "pass" for e in results)
    return rows


def throughput(resolver: str, mail: list[bytes]) -> list[str]:
    """Messages a second, and the longest scan. Each has a new client; domains repeat."""
    port = free_port()
    wires = [on_the_wire(raw) for raw in mail]

    def deliver(n: int) -> str:
        return send(port, f"mx.d{n}.test", client(n), wires[n % len(wires)], pipelining=True)

    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "mailsift.toml")
        settings.write_text(
            f'[dns]\nresolver = "{resolver}"\nblocklists = ["bl.test"]\n'
            f'[proxy]\nlisten = "{LOOPBACK}:{port}"\nrelay = "{Sink().address}"\n'
        )
        command = [Path(sys.executable).with_name("mailsift"), "serve", "--config", settings]
        with Path(folder, "log").open("w") as log:
            daemon = subprocess.Popen(command, cwd=folder, stderr=log)
        try:
            while daemon.poll() is None:
                try:
                    deliver(MESSAGES)
                    break
                except ConnectionRefusedError:
                    time.sleep(0.1)
            began = time.perf_counter()
            with ThreadPoolExecutor(CONNECTIONS) as pool:
                statuses = list(pool.map(deliver, range(MESSAGES)))
            seconds = time.perf_counter() - began
        finally:
            daemon.terminate()
            daemon.wait()
        assert all("score=" in status for status in statuses)
        logged = Path(folder, "log").read_text()
    assert "does not answer" not in logged
    # A scan that was cut short by the DNS deadline would flatter the rate.
    longest = max(map(float, re.findall(r" ms=([\d.]+)", logged)))
    return [f"{MESSAGES / seconds:.0f}", f"{longest:.0f}"]


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    pair = rsa.generate_private_key(65537, 2048)
    pem = pair.private_bytes(
        form.Encoding.PEM, form.PrivateFormat.TraditionalOpenSSL, form.NoEncryption()
    )
    der = pair.public_key().public_bytes(form.Encoding.DER, form.PublicFormat.SubjectPublicKeyInfo)
    servers = {d: start_dns(b"v=DKIM1; p=" + base64.b64encode(der), d) for d in (0, DELAY_S)}
    messages = [signed(n, pem) for n in range(50)]
    print_table(["caches", "CPU ms"], uvloop.run(cpu_ms(servers[0], messages)))
    rates = [[f"{d * 1000:.0f}", *throughput(at, messages)] for d, at in servers.items()]
    print_table(["DNS delay, ms", "messages a second", "longest scan, ms"], rates)
