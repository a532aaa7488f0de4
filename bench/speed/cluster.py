"""Three nodes on a private PostgreSQL: what a message and a journal row cost, and how soon a
lesson or a model is in force on all of them.

    python -m bench.speed.cluster INDEX

INDEX is real mail, at least as much as the largest number of lessons. The journal is filled with
its verdicts, repeated under new keys.
"""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from bench.report import print_table
from bench.resources import tree_cpu_seconds, tree_pss_mib
from mailsift.learning.model_versions import changing_model
from mailsift.learning.teacher import Teacher
from mailsift.model.file import STARTER_PATH, dump_model, load_model
from mailsift.pipeline import Pipeline
from mailsift.sources.labelled import LabelledMail
from mailsift.store import overview
from mailsift.store.database import Store, insertion
from mailsift.store.journal import prune
from mailsift.store.search import search
from tests.support.cli import letter
from tests.support.clients import on_the_wire, send
from tests.support.cluster import cluster
from tests.support.postgres import Postgres

MESSAGES, TRIES, BATCH = 3000, 8, 250
LESSONS_OF_A_USER = 10


def seconds_until(change: Callable[[], object], in_force: Callable[[], bool]) -> float:
    began = time.monotonic()
    change()
    while not in_force():
        time.sleep(0.02)
    return time.monotonic() - began


def delays(nodes, sink, numbers: Iterator[int]) -> list[str]:
    """From the start of a change on one node until real mail shows it on all three."""

    def statuses(raw: bytes) -> list[bytes]:
        for node in nodes:
            node.send(raw)
        return [message.partition(b"X-Spam-Status: ")[2][:3] for message in sink.messages[-3:]]

    def publish(shift: float) -> None:
        with changing_model(nodes[0].config, wait=True) as models:
            models.install(files[shift])

    starter, lessons, models = load_model(STARTER_PATH), [], []
    files = {shift: dump_model(replace(starter, bias=starter.bias + shift)) for shift in (0, 99)}
    for number in itertools.islice(numbers, TRIES):
        raw, spam = letter(False, 1), number % 2 == 0
        said = [b"Yes" if spam else b"No,"] * 3
        lessons.append(
            seconds_until(lambda: nodes[1].teach(raw, spam), lambda: statuses(raw) == said)  # noqa: B023
        )
        time.sleep(0.5 + 0.037 * (number % 7))
    for shift, word in [(99, b"Yes"), (0, b"No,")] * 2:
        plain = b"From: a@example.org\nSubject: Lunch\n\nSee you at noon.\n"
        models.append(
            seconds_until(lambda: publish(shift), lambda: statuses(plain) == [word] * 3)  # noqa: B023
        )
        settle(nodes)
    return [f"{statistics.median(each):.2f} / {max(each):.2f}" for each in (lessons, models)]


def settle(nodes) -> None:
    """Wait until the nodes have done their work on the lessons."""
    pids, before = [node.process.pid for node in nodes], -1.0
    while (now := tree_cpu_seconds(pids)) > before + 0.3:
        before = now
        time.sleep(1)


def add_lessons(store: Store, pipeline: Pipeline, examples, first: int) -> None:
    teacher = Teacher(store, pipeline)
    for number, example in enumerate(examples, first):
        user = f"user{number // LESSONS_OF_A_USER}@example.org"
        teacher.teach(example.raw, example.spam, user, "bench")


def measure_nodes(url: str, options: argparse.Namespace) -> None:
    mail = LabelledMail(indexes=(options.index,))
    with tempfile.TemporaryDirectory() as folder, cluster(Path(folder), url) as (nodes, sink):
        pids = [node.process.pid for node in nodes]
        wires = [on_the_wire(each.raw) for each in itertools.islice(mail.examples(), MESSAGES)]

        def cpu_ms() -> str:
            before = tree_cpu_seconds(pids[:1])
            for wire in wires:
                send(nodes[0].port, "a.example", "192.0.2.1", wire, pipelining=True)
            time.sleep(1)
            return f"{1000 * (tree_cpu_seconds(pids[:1]) - before) / len(wires):.1f}"

        with Store(url) as store:
            query = "SELECT count(*) - 1 FROM pg_stat_activity WHERE application_name = 'mailsift'"
            print(f"Connections of three nodes with a worker each: {store.rows(query)[0][0]}\n")
            examples, have, rows, numbers = mail.examples(), 0, [], itertools.count()
            pipeline = Pipeline(nodes[0].config, load_model(STARTER_PATH))
            for count in options.lessons:
                add_lessons(store, pipeline, itertools.islice(examples, count - have), have)
                have = count
                time.sleep(1)
                settle(nodes)
                worker = [nodes[0].status().workers[0].pid]
                memory, before = sum(tree_pss_mib(worker).values()), tree_cpu_seconds(worker)
                nodes[1].teach(letter(True, 1000 + count), True)
                time.sleep(1)
                settle(nodes)
                spent = f"{tree_cpu_seconds(worker) - before:.2f}"
                figures = f"{count:,}", cpu_ms(), f"{memory:.0f}", spent
                rows.append([*figures, *delays(nodes, sink, numbers)])
    names = ["lessons", "a node's CPU ms a message", "a worker's MiB", "its CPU s for one more"]
    print_table([*names, "lesson in force, s: median / most", "model in force"], rows)


def measure_rows(postgres: Postgres, url: str, count: int) -> None:
    def cost(work: Callable[[], object]) -> str:
        """The connection is closed by then, so that its process is counted whole."""
        with Store(url) as store:
            log = store.rows("SELECT pg_current_wal_lsn()::text")[0][0]
        cpu, began = tree_cpu_seconds([postgres.pid]), time.monotonic()
        work()
        wall, cpu = time.monotonic() - began, tree_cpu_seconds([postgres.pid]) - cpu
        with Store(url) as store:
            written = store.rows("SELECT pg_current_wal_lsn() - ?::text::pg_lsn", log)[0][0]
        return (
            f"{1e6 * cpu / count:.0f} µs of PostgreSQL's CPU, {written / count:,.0f} bytes of "
            f"write-ahead log; {count / wall:,.0f} rows a second by one connection"
        )

    def fill() -> None:
        with Store(url) as store:
            real = [dict(row) for row in store.rows(f"SELECT * FROM journal LIMIT {MESSAGES}")]
            names = [name for name in real[0] if name != "id"]
            query = insertion("journal", names)
            cycle, start = itertools.cycle(real), time.time() - 86400
            for first in range(0, count, BATCH):
                new = (
                    next(cycle) | {"time": start + 86400 * n / count, "key": os.urandom(12).hex()}
                    for n in range(first, first + BATCH)
                )
                with store.writing(alone=False) as db:
                    db.executemany(query, [[row[name] for name in names] for row in new])

    def empty() -> None:
        with Store(url) as store:
            with store.writing() as db:
                db.execute("DELETE FROM nodes")
            while prune(store, 0):
                pass
        postgres.run("vacuumdb", "-t", "journal", "-d", url)

    print(f"\nWriting a row, of {count:,}: {cost(fill)}")
    with Store(url) as store:
        size = store.rows("SELECT pg_total_relation_size('journal')")[0][0]
        print(f"On disk, with its indexes: {size / (count + MESSAGES):,.0f} bytes")
        edges = [time.time() - 3600 * hours for hours in range(24, -1, -1)]
        for name, ask in {
            "traffic": lambda: overview.traffic(store, edges),
            "search": lambda: search(store, "no such text", "", None),
            "uncertain": lambda: overview.uncertain(store),
        }.items():
            print(f"The dashboard's {name}: {1000 * seconds_until(ask, lambda: True):.0f} ms")
    print(f"Pruning and vacuuming a row: {cost(empty)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("index", type=Path, metavar="INDEX")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--lessons", type=int, nargs="+", default=[0, 2000, 10_000, 30_000])
    options = parser.parse_args()
    with Postgres("shared_buffers = 1GB", "max_wal_size = 4GB") as postgres:
        url = postgres.database()
        measure_nodes(url, options)
        measure_rows(postgres, url, options.rows)


if __name__ == "__main__":
    main()
