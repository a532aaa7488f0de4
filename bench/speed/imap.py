"""Measures the IMAP companion against a private Dovecot: the first run, and the time to Junk.

Usage, as root: python -m bench.speed.imap INDEX [MESSAGES]. Exits 1 if a target is missed.
"""

import argparse
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mailsift.sources.index import read_index
from tests.support.cli import MAILSIFT
from tests.support.imap import Desk, tls_dovecot, until

USER = "alice@example.test"
GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
ARRIVALS = 10


def fill(home: Path, index: Path, count: int) -> None:
    """Read ham in the inbox and spam in Junk, written straight into the Maildir."""
    folders = {False: home / "Maildir", True: home / "Maildir/.Junk"}
    for folder, part in itertools.product(folders.values(), ("cur", "new", "tmp")):
        (folder / part).mkdir(parents=True)
    entries = list(itertools.islice(read_index(index), count))
    if len(entries) < count:
        sys.exit(f"{index} has only {len(entries):,} messages")
    for number, entry in enumerate(entries):
        file = folders[entry.spam] / f"cur/{number}.bench:2,S"
        file.write_bytes(entry.message.read())
        os.utime(file, (1.7e9 + 60 * number,) * 2)
    for path in (home, *home.rglob("*")):
        shutil.chown(path, "nobody")


def first_run(desk: Desk) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    began = time.monotonic()
    process = subprocess.Popen([MAILSIFT, "imap", "--once", "--config", desk.config])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the first run failed")
    return time.monotonic() - began, usage.ru_maxrss * 1024 / 1e6


def delays(desk: Desk) -> list[float]:
    def held() -> int:
        return desk.client.folder_status("INBOX", ["MESSAGES"])[b"MESSAGES"]

    found, before = [], held()
    with desk.running():
        for number in range(ARRIVALS):
            time.sleep(0.3)
            began = time.monotonic()
            desk.client.append("INBOX", f"Subject: Offer {number}\n\n{GTUBE} {number}\n")
            until(lambda: held() == before)
            found.append(time.monotonic() - began)
    return found


def main(index: str, count: int) -> bool:
    with tempfile.TemporaryDirectory() as name, tls_dovecot(Path(name), [USER]) as server:
        fill(server.folder / "home" / USER, Path(index), count)
        desk = Desk(server, USER, Path(name))
        desk.configure(poll=15)
        seconds, megabytes = first_run(desk)
        print(f"First run over {count:,}: {seconds:.0f} s, {megabytes:.0f} MB", flush=True)
        times = delays(desk)
        print(f"Out of the inbox: median {statistics.median(times):.2f} s, most {max(times):.2f} s")
    return seconds < 120 and megabytes < 500 and max(times) < 2


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index")
    parser.add_argument("count", nargs="?", type=int, default=20_000, metavar="MESSAGES")
    sys.exit(0 if main(**vars(parser.parse_args())) else 1)
