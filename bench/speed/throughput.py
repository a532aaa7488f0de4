"""mailsift's speed and memory beside Rspamd's, in one run, against the goals (as root).

    python -m bench.speed.throughput MAIL --rspamd-root build/newest-rspamd

MAIL is the folder in which bench.corpora has unpacked `classic` and `modern-speed`. Both filters
are trained on a track and then take turns at its test mail, so that other load on the machine falls
on both. Each is charged for its own processes only, Redis among Rspamd's. mailsift starts anew
for every pass, so its caches have never seen the test mail. Exits 1 if a goal is missed.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from bench.peers.base import WORKERS, Message, Peer, load_index
from bench.peers.compare import WARM_UP_MESSAGES, add_filter_options, timed_pass, timed_training
from bench.peers.ours import ROUTES, Mailsift
from bench.peers.rspamd import Rspamd
from bench.report import print_table
from bench.resources import enter_private_network, tree_pss_mib
from tests.support.clients import by_milter, prepare

Figures = dict[str, list[float]]  # a value for each round

BUSY_CLIENTS = 32  # enough that no worker waits for mail
MODERN = "modern-speed"
LARGE = 25_000_000


class Row(NamedTuple):
    what: str
    ours: str
    other: str | None  # the figure that ours is divided by
    goal: float
    at_least: bool = False


ROWS = (
    *(
        Row(f"CPU ms by milter, {track}", f"{track} milter cpu", f"{track} rspamd cpu", 0.5)
        for track in (MODERN, "classic")
    ),
    Row(f"p99 ms by milter, {MODERN}", f"{MODERN} milter p99", f"{MODERN} rspamd p99", 0.8),
    Row("Memory (PSS), MiB", f"{MODERN} milter pss", f"{MODERN} rspamd pss", 0.4),
    Row("Training, CPU s", "classic mailsift training", "classic rspamd training", 0.8),
    *(
        Row(f"CPU ms by {route}, {track}", f"{track} {route} cpu", f"{track} milter cpu", 1.8)
        for track in ("classic", MODERN)
        for route in ROUTES[1:]
    ),
    Row("Messages a second, 2 workers and 1", "2 workers", "1 workers", 1.8, at_least=True),
    *(Row(f"25 MB by {route}, ms", f"large {route}", None, 300) for route in ROUTES),
    Row("--help, ms", "--help", None, 100),
    Row("filter, ms", "filter", None, 300),
)


@contextlib.contextmanager
def serving(peer: Mailsift, warm_up: Sequence[Message], workers: int = WORKERS) -> Iterator[None]:
    peer.configure(workers)
    peer.prepare_scanning()
    try:
        timed_pass(peer, warm_up[:WARM_UP_MESSAGES], WORKERS)
        yield
    finally:
        peer.stop()


def note_pass(figures: Figures, name: str, peer: Peer, test: Sequence[Message]) -> None:
    summary = timed_pass(peer, test, WORKERS)[1]
    figures[f"{name} cpu"].append(summary["cpu_ms_per_message"])
    figures[f"{name} p99"].append(summary["p99_ms"])
    figures[f"{name} pss"].append(sum(tree_pss_mib(peer.pids).values()))


def rate_without_client(test: Sequence[Message], workers: int) -> float:
    """Messages a second. Time for which the client took a core from a worker is left out."""
    parts = (message.data.replace(b"\r\n", b"\n").partition(b"\n\n") for message in test)
    wires = [
        prepare("milter", head.replace(b"\n ", b"\n\t"), body.replace(b"\n", b"\r\n"))
        for head, _, body in parts
    ]
    began, own = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(BUSY_CLIENTS) as pool:
        outcomes = set(pool.map(lambda wire: by_milter(Mailsift.MILTER_PORT, wire), wires))
    wall, own = time.perf_counter() - began, time.process_time() - own
    if outcomes != {"ok"}:
        raise RuntimeError(f"the milter answered {outcomes}")
    shared = workers >= len(os.sched_getaffinity(0))
    return len(wires) / (wall - (own / workers if shared else 0))


def with_attachment(message: Message) -> Message:
    head = b"From: a@example.org\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\n"
    file = b"\n--b\nContent-Type: application/pdf\nContent-Transfer-Encoding: base64\n\n"
    line = b"JVBERi0xLjQK" * 6 + b"\n"
    data = head + b"The report is attached." + file + line * (LARGE // len(line)) + b"--b--\n"
    return Message("25 MB", message.label, data, message.file)


def milliseconds(command: Sequence[str | Path], peer: Peer, stdin: bytes = b"") -> float:
    began = time.perf_counter()
    subprocess.run(command, input=stdin, stdout=subprocess.DEVNULL, env=peer.env, check=True)
    return 1000 * (time.perf_counter() - began)


def measure_alone(
    figures: Figures, peer: Mailsift, train: Sequence[Message], test: Sequence[Message]
) -> None:
    """One round of the figures that have no counterpart in Rspamd."""
    peer.route = "milter"
    for workers in (1, WORKERS):
        with serving(peer, train, workers):
            figures[f"{workers} workers"].append(rate_without_client(test, workers))
    large = with_attachment(test[0])
    with serving(peer, train):
        for peer.route in ROUTES:
            figures[f"large {peer.route}"].append(timed_pass(peer, [large], 1)[1]["max_ms"])
    for message in test[:: len(test) // 3]:
        figures["--help"].append(milliseconds([peer.options.mailsift, "--help"], peer))
        figures["filter"].append(milliseconds(peer.command("filter"), peer, message.data))


def measure_track(figures: Figures, track: str, options: argparse.Namespace) -> None:
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="speed-")))
        root.chmod(0o755)  # the daemons drop privileges
        train = load_index(options.mail / f"{track}.train.index", root / "train")
        test = load_index(options.mail / f"{track}.test.index", root / "test")
        for name in ("mailsift", "rspamd"):
            (root / name).mkdir()
        ours, rspamd = Mailsift(root / "mailsift", options), Rspamd(root / "rspamd", options)
        stack.callback(rspamd.stop)
        for name, peer in (("mailsift", ours), ("rspamd", rspamd)):
            print(f"{track}: training {name}", file=sys.stderr)
            figures[f"{track} {name} training"].append(timed_training(peer, train)["cpu_s"])
        timed_pass(rspamd, train[:WARM_UP_MESSAGES], WORKERS)
        for number in range(1, options.rounds + 1):
            print(f"{track}: round {number}", file=sys.stderr)
            note_pass(figures, f"{track} rspamd", rspamd, test)
            for ours.route in ROUTES:
                with serving(ours, train):
                    note_pass(figures, f"{track} {ours.route}", ours, test)
            if track == "classic":
                measure_alone(figures, ours, train, test)


def cells(row: Row, figures: Figures) -> list[str]:
    ours = statistics.median(figures[row.ours])
    other = statistics.median(figures[row.other]) if row.other else None
    value = ours / (other or 1)
    met = value >= row.goal if row.at_least else value <= row.goal
    shown = [f"{each:.{2 if each < 100 else 0}f}" for each in (ours, other or 0, value)]
    goal = f"{row.goal:g} or {'more' if row.at_least else 'less'}"
    return [row.what, *(shown if other else (shown[0], "", "")), goal, "yes" if met else "NO"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mail", type=Path, metavar="MAIL")
    parser.add_argument("--rounds", type=int, default=5, help="the median is shown")
    add_filter_options(parser)
    options = parser.parse_args()
    enter_private_network()
    os.umask(0o022)
    figures: Figures = defaultdict(list)
    for track in ("classic", MODERN):
        measure_track(figures, track, options)
    rows = [cells(row, figures) for row in ROWS]
    print_table(["", "mailsift", "against", "ratio", "goal", "met"], rows)
    sys.exit(any(row[-1] == "NO" for row in rows))


if __name__ == "__main__":
    main()
