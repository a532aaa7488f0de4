#!/usr/bin/env python3
"""The proxy's CPU per message beside Rspamd's, in one run (as root).

    cpu.py --train TRAIN.index --test TEST.index

Both filters are trained and started once, then take turns at the test mail, so that other load
on the machine falls on both. Each is charged for its own processes only, Redis among Rspamd's.
Exits 1 if the proxy needs more than half of Rspamd's CPU by either of Postfix's routes.
"""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from filters.base import WORKERS, load_index
from filters.report import print_table
from filters.resources import enter_private_network, tree_pss_mib
from peers import PEERS, WARM_UP_MESSAGES, add_filter_options, timed_pass

from mailsift.config import Config
from mailsift.model.file import load_model
from mailsift.pipeline import Pipeline

GOAL = 0.5
ROUTES = ("after-queue", "before-queue")
COLUMNS = {
    "cpu_ms_per_message": "CPU ms/msg",
    "p50_ms": "p50 ms",
    "p99_ms": "p99 ms",
    "messages_per_second": "msg/s",
}


def scoring_ms(model: Path, messages) -> float:
    """CPU for features and scoring alone, on mail that this process has not seen."""
    pipeline = Pipeline(Config(), load_model(model))
    pipeline.judge(messages[0].data)
    start = time.process_time()
    for message in messages:
        pipeline.judge(message.data)
    return 1000 * (time.process_time() - start) / len(messages)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=3, help="the median is shown")
    add_filter_options(parser)
    options = parser.parse_args()
    enter_private_network()
    os.umask(0o022)
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cpu-")))
        root.chmod(0o755)  # the daemons drop privileges
        train = load_index(options.train, root / "train")
        test = load_index(options.test, root / "test")
        peers = {}
        for name in ("mailsift", "rspamd"):
            print(f"training {name}", file=sys.stderr)
            (root / name).mkdir()
            peer = peers[name] = PEERS[name](root / name, options)
            stack.callback(peer.stop)
            peer.prepare_training()
            peer.train(train)
            peer.prepare_scanning()
            timed_pass(peer, train[:WARM_UP_MESSAGES], WORKERS)
        runs = {**dict.fromkeys(ROUTES, peers["mailsift"]), options.rspamd_via: peers["rspamd"]}
        passes = {route: [] for route in runs}
        for _ in range(options.rounds):
            for route, peer in runs.items():
                peers["mailsift"].route = route
                passes[route].append(timed_pass(peer, test, WORKERS)[1])
        alone = scoring_ms(root / "mailsift" / "state" / "model.safetensors", test)
        rows, cpu = [], {}
        for route, peer in runs.items():
            medians = [statistics.median(run[key] for run in passes[route]) for key in COLUMNS]
            cpu[route] = medians[0]
            version = peer.call(*peer.version_command).splitlines()[0]
            memory = sum(tree_pss_mib(peer.pids).values())
            rows.append([version, route, *(f"{value:.2f}" for value in medians), f"{memory:.0f}"])
    print_table(["filter", "by", *COLUMNS.values(), "PSS MiB"], rows)
    print(f"\n{len(test)} messages, {WORKERS} clients, a new connection for each message")
    ratios = {route: cpu[route] / cpu[options.rspamd_via] for route in ROUTES}
    for route, ratio in ratios.items():
        print(f"{route}: {ratio:.2f} of Rspamd's CPU; the goal is {GOAL} or less")
    print(f"features and scoring: {alone:.2f} ms, {alone / cpu[options.rspamd_via]:.2f} of it")
    sys.exit(max(ratios.values()) > GOAL)


if __name__ == "__main__":
    main()
