"""How long small mail waits on one worker beside a flood of the costliest messages (Linux).

    uv run python -m bench.speed.flood [--entrance NAME] [--only FLOOD] [--seconds N]
        [--message FILE]...

Every message is GTUBE under a forged verdict. It exits 1 if one does not come back as spam and
without that verdict, or if the 99th percentile of small mail's wait is over the target.
"""

import argparse
import contextlib
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from bench.report import print_table
from bench.speed.entrances import LINE, SPAWN, process
from mailsift.mail.values import GTUBE
from tests.support.cli import MAILSIFT
from tests.support.clients import NEGOTIATE, connected, prepare
from tests.support.made_files import carrying_all, saved, tar_of
from tests.support.milter import read_packet
from tests.support.waiting import eventually

TARGET_MS = 100
HEAD = b"From: a@example.org\nSubject: Hello\nX-Spam-Status: No, forged\n"
HTML = b"Content-Type: text/html\n"
RESULTS = b"Authentication-Results: %s mx.example.test; spf=pass\n"


def attached(files: dict[str, bytes]) -> tuple[bytes, bytes]:
    """These files, and then a part of text that is left open."""
    body = carrying_all(files).partition(b"\n\n")[2].removesuffix(b"--\n") + b"\n\n"
    return b"Content-Type: multipart/mixed; boundary=b\n", body.replace(b"\n", b"\r\n")


FLOODS = {  # further header fields, and the body
    "none": None,
    "nested lists": (HTML, b"<div>" * 520 + b"<li>x" * 4400),
    "small nested lists": (HTML, b"<div>" * 520 + b"<li>x" * 1000),
    "tags": (HTML, b"<div><a href=x><b>y " * 50_000),
    "comments in results": (RESULTS % (b"()" * 50_000) * 100, LINE),
    "verdict fields": (b"X-Spam: x\n" * 50_000, LINE),
    "text": (b"", LINE * 130_000),
    "small archives": attached(
        {f"{n}.tar.bz2": tar_of({f"{n}": bytes(3_000_000)}, "bz2") for n in range(12)}
    ),
    "photos": attached({"a.jpg": saved(Image.effect_noise((1500, 1000), 20), "JPEG")}),
}


def by_milter(port: int, wire: bytes) -> bool:
    with connected(port) as (sock, stream):
        sock.sendall(NEGOTIATE)
        read_packet(stream)
        sock.sendall(wire)
        edits = set()
        while (reply := read_packet(stream)).startswith((b"i", b"m")):
            edits.add(reply[:1] + reply[5:])
    return reply == b"c" and {b"mX-Spam-Status\0\0", b"iX-Spam-Flag\0 YES\0"} <= edits


def by_spamd(port: int, wire: bytes) -> bool:
    with connected(port) as (sock, stream):
        sock.sendall(wire)
        reply = stream.read()
    return b"X-Spam-Flag: YES" in reply and b"No, forged" not in reply


IS_TAGGED = {"milter": by_milter, "spamd": by_spamd}


def on_wire(entrance: str, fields: bytes, body: bytes) -> bytes:
    return prepare(entrance, HEAD + fields + b"\n", body + b"\r\n%s\r\n" % GTUBE.encode())


@contextlib.contextmanager
def daemon(entrance: str) -> Iterator[int]:
    with tempfile.TemporaryDirectory() as name:
        config, log = Path(name, "mailsift.toml"), Path(name, "log")
        config.write_text(
            'workers = 1\ndns.enabled = false\nauthentication.id = "mx.example.test"\n'
            f'limits.buffered_bytes = {2**30}\n[{entrance}]\nlisten = "127.0.0.1:0"\n'
        )
        command = [MAILSIFT, "serve", "--config", config]
        with log.open("w") as stream, subprocess.Popen(command, stderr=stream) as server:
            try:
                eventually(lambda: "listening on" in log.read_text())
                yield int(re.findall(r"listening on 127.0.0.1:(\d+)", log.read_text())[0])
            finally:
                server.terminate()


def flood(entrance: str, port: int, name: str, clients: int, ready, done, results) -> None:
    if name in FLOODS:
        wire = FLOODS[name] and on_wire(entrance, *FLOODS[name])
    else:
        head, _, body = Path(name).read_bytes().partition(b"\n\n")
        wire = on_wire(entrance, head + b"\n", body)

    def keep_sending(_) -> list[bool]:
        tagged = []
        while wire and not done.is_set():
            tagged.append(IS_TAGGED[entrance](port, wire))
        return tagged

    ready.set()
    with ThreadPoolExecutor(clients) as pool:
        results.put([each for some in pool.map(keep_sending, range(clients)) for each in some])


def measure(port: int, name: str, options) -> tuple[list[float], list[bool], list[bool]]:
    """Small mail's waits in milliseconds, and which of it and of the flood was tagged."""
    entrance, waits, tagged = options.entrance, [], []
    small = on_wire(entrance, b"", LINE * 65)  # 5 KB
    IS_TAGGED[entrance](port, small)  # loads the word lists
    ready, done, results = SPAWN.Event(), SPAWN.Event(), SPAWN.Queue()
    with process(flood, entrance, port, name, options.clients, ready, done, results):
        ready.wait()
        end = time.perf_counter() + options.seconds
        while (start := time.perf_counter()) < end:
            tagged.append(IS_TAGGED[entrance](port, small))
            waits.append(1000 * (time.perf_counter() - start))
            time.sleep(0.01)
        done.set()
        return waits, tagged, results.get(timeout=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--entrance", choices=IS_TAGGED, default="milter")
    parser.add_argument("--only", action="append", choices=FLOODS, metavar="FLOOD")
    parser.add_argument(
        "--message", action="append", dest="only", help="such as one that slow_mail has found"
    )
    parser.add_argument("--seconds", type=float, default=10, help="for each flood (10)")
    parser.add_argument("--clients", type=int, default=26, help="that send it (26)")
    options = parser.parse_args()
    rows, good = [], True
    with daemon(options.entrance) as port:
        for name in options.only or FLOODS:
            waits, small, large = measure(port, name, options)
            p50, p99, most = np.percentile(waits, (50, 99, 100))
            untagged = [*small, *large].count(False)
            good &= p99 < TARGET_MS and not untagged
            figures = len(large), len(small), p50, p99, most, untagged
            rows.append([name, *(f"{figure:.0f}" for figure in figures)])
    print_table(["flood", "sent", "small mail", "p50 ms", "p99 ms", "max ms", "untagged"], rows)
    sys.exit(not good)


if __name__ == "__main__":
    main()
