"""The time that each interface takes for small and large mail, with the starter model (Linux).

    uv run python -m bench.speed.interfaces [--only INTERFACE]... [--rounds N]

Each figure is the median wait of a lone client in milliseconds. The mail is made up, and each
round has other words, so that no cache has seen it. Commands include their start.
"""

import argparse
import base64
import http.client
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from bench.peers.base import LOOPBACK
from bench.report import print_table
from bench.sink import Sink
from mailsift.features.lexicon import look_up
from tests.support import milter
from tests.support.cli import MAILSIFT, mailsift
from tests.support.clients import CLIENT, RECIPIENT, by_milter, by_spamd, prepare, send
from tests.support.made_files import pdf, qr_code, saved
from tests.support.padded_mail import GOOD
from tests.support.ports import free_port
from tests.support.waiting import eventually

DOMAIN = "example.org"
WORDS = [word for word in GOOD.lower().split() if look_up(word)]
ROW = (
    '<tr><td style="padding:{0}px;color:#333"><a href="https://shop.example/{0}">{1}</a></td>'
    '<td class="c"><img src="https://shop.example/{0}.png" alt=""></td></tr>\r\n'
)

Mail = tuple[bytes, bytes]  # the head with LF, and the body


def text(size: int) -> str:
    return "\r\n".join(" ".join(random.choices(WORDS, k=12)) for _ in range(size // 70))


def typed(kind: str, body: str) -> Mail:
    head = f"From: ann@{DOMAIN}\nTo: {RECIPIENT}\nSubject: Notes\nContent-Type: {kind}\n"
    return f"{head}Message-ID: <{random.random()}@{DOMAIN}>\n\n".encode(), f"{body}\r\n".encode()


def page(size: int) -> Mail:
    rows = (ROW.format(random.randrange(10**6), text(70)) for _ in range(size // 220))
    return typed("text/html", f"<table>{''.join(rows)}</table>")


def attached(data: bytes) -> Mail:
    """With so few words, the score leaves doubt, and the file is opened."""
    file = base64.encodebytes(data).decode().replace("\n", "\r\n")
    head = "Content-Type: application/octet-stream\r\nContent-Transfer-Encoding: base64"
    parts = f"--b\r\n\r\nSee this.\r\n--b\r\n{head}\r\n\r\n{file}--b--"
    return typed("multipart/mixed; boundary=b", parts)


@cache
def photo(kind: str) -> bytes:
    grain = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)
    return saved(Image.fromarray(grain).resize((4000, 3000)), kind)


MAIL: dict[str, Callable[[], Mail]] = {
    "5 KB text": lambda: typed("text/plain", text(5000)),
    "5 MB text": lambda: typed("text/plain", text(5 * 10**6)),
    "50 KB page": lambda: page(50_000),
    "2 MB page": lambda: page(2 * 10**6),
    "25 MB file": lambda: attached(b"\0" * 24 + random.randbytes(18 * 10**6)),
    "Letter as PDF": lambda: attached(pdf(text(700), "https://shop.example/")),
    "Scan as PDF": lambda: attached(photo("PDF")),
    "QR code": lambda: attached(qr_code("https://shop.example/")),
    "12 MP photo": lambda: attached(photo("JPEG")),
}


def whole(mail: Mail) -> bytes:
    return mail[0].replace(b"\n", b"\r\n") + mail[1]


def by_http(port: int, raw: bytes) -> str:
    connection = http.client.HTTPConnection(LOOPBACK, port)
    connection.request("POST", "/checkv2", raw)
    return "ok" if b'"is_skipped":false' in connection.getresponse().read() else "skipped"


def by_command(arguments: list[str | Path], raw: bytes) -> str:
    return mailsift(*arguments, stdin=raw).stderr.decode() or "ok"


def interfaces(ports: dict[str, int], config: Path) -> dict[str, Callable[[Mail], Callable]]:
    """For each, what prepares a message and gives the call that is timed."""
    login = milter.packet(b"D", b"M{auth_authen}\0ann@%s\0" % DOMAIN.encode())

    def signed(mail: Mail) -> Callable:
        wire, start = prepare("milter", *mail), milter.packet(b"M", b"<user@example.net>\0")
        return partial(by_milter, ports["milter"], wire.replace(start, login + start, 1))

    def proxied(hello: bytes, mail: Mail) -> Callable:
        call = partial(send, ports["proxy"], *CLIENT, prepare("smtp", *mail), hello=hello)
        return lambda: "ok" if "score=" in call() else "unscanned"

    def command(*arguments: str) -> Callable[[Mail], Callable]:
        return lambda mail: partial(by_command, [*arguments, "--config", config], whole(mail))

    return {
        "Milter": lambda mail: partial(by_milter, ports["milter"], prepare("milter", *mail)),
        "Signing": signed,
        "spamd": lambda mail: partial(by_spamd, ports["spamd"], prepare("spamd", *mail)),
        "HTTP": lambda mail: partial(by_http, ports["rspamd"], whole(mail)),
        "SMTP": partial(proxied, b"EHLO"),
        "LMTP": partial(proxied, b"LHLO"),
        "filter": command("filter"),
        "learn": command("learn", "--spam", "--user", "bob@example.test", "-"),
    }


def milliseconds(call: Callable[[], str]) -> float:
    began = time.perf_counter()
    if (outcome := call()) != "ok":
        raise RuntimeError(outcome)
    return 1000 * (time.perf_counter() - began)


def configure(config: Path, ports: dict[str, int], relay: str) -> None:
    listeners = "".join(f'{name}.listen = "{LOOPBACK}:{port}"\n' for name, port in ports.items())
    settings = f'state_dir = "state"\nworkers = 1\ndns.enabled = false\nproxy.relay = "{relay}"\n'
    config.write_text(settings + listeners)
    made = mailsift("dkim", DOMAIN, "--config", config).stderr.decode()
    config.write_text(settings + listeners + made[made.index("[[signing.keys]]") :])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", action="append", metavar="INTERFACE")
    parser.add_argument("--rounds", type=int, default=5, help="(5)")
    options = parser.parse_args()
    random.seed(0)
    ports = {name: free_port() for name in ("milter", "spamd", "rspamd", "proxy")}
    with tempfile.TemporaryDirectory() as folder:
        config, log = Path(folder, "mailsift.toml"), Path(folder, "log")
        configure(config, ports, Sink().address)
        ways = interfaces(ports, config)
        names, rows = options.only or [*ways], []
        with subprocess.Popen([MAILSIFT, "serve", "--config", config, "--log-file", log]) as daemon:
            try:
                eventually(
                    lambda: log.exists() and log.read_text().count("listening") == len(ports)
                )
                for kind, made in MAIL.items():
                    calls = ([ways[name](made()) for _ in range(options.rounds)] for name in names)
                    waits = (statistics.median(map(milliseconds, each)) for each in calls)
                    rows.append([kind, *(f"{ms:.{ms < 10:d}f}" for ms in waits)])
            finally:
                daemon.terminate()
        if "not signed" in log.read_text():
            raise RuntimeError("the milter did not sign")
    print_table(["Message", *names], rows)


if __name__ == "__main__":
    main()
