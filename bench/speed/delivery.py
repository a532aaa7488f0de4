"""What the delivery stage costs for many mailboxes, and how long IMAP waits for many moves.

    python -m bench.speed.delivery INDEX          (as root, with Dovecot installed)

The CPU is that of deciding, tagging and recording the copies, without sending them. In the last row
every mailbox has lessons of its own.
"""

import argparse
import asyncio
import itertools
import tempfile
import time
from pathlib import Path

from bench.report import print_table
from mailsift.config.settings import Config, Delivery, Dns, Milter
from mailsift.learning.follower import Follower
from mailsift.learning.teacher import Teacher
from mailsift.mail.tagging import tag
from mailsift.mail.values import Envelope, Fate
from mailsift.pacing import Pace
from mailsift.pipeline import Pipeline, open_model
from mailsift.service.delivery import judge_copies
from mailsift.service.seal import seal, seal_key
from mailsift.sources.labelled import LabelledMail
from mailsift.store import copies
from mailsift.store.database import Store
from tests.support.dovecot import SNIPPETS, Dovecot

MESSAGES, MAILBOXES, LESSONS, MOVES = 200, 100, 5, 100
USERS = tuple(f"user{number}@example.org" for number in range(MAILBOXES))


async def ms_of_cpu(pipeline, store, mail, users):
    """Of the milter's scan and of the delivery stage, for each message."""
    pace, scanning, delivering = Pace(), 0.0, 0.0
    for number, raw in enumerate(mail):
        envelope = Envelope(
            "a@example.com", ("all@example.org",), queue_id=f"{len(users)}.{number}"
        )
        began = time.process_time()
        verdict = await pipeline.scan(raw, envelope, pace)
        sealed = seal(seal_key(pipeline.config.state_dir), envelope, verdict)
        queued, scanned = tag(raw, verdict._replace(seal=sealed)), time.process_time()
        made = await judge_copies(pipeline, pace, queued, envelope._replace(recipients=users))
        for own in {id(copy.verdict): copy.verdict for copy in made.copies}.values():
            tag(queued, own)
        done = [copies.Delivery(0, envelope.queue_id, each, Fate("passed")) for each in made.copies]
        copies.write_copies(store, done)
        scanning, delivering = (
            scanning + scanned - began,
            delivering + time.process_time() - scanned,
        )
    return 1000 * scanning / len(mail), 1000 * delivering / len(mail)


def deliveries(mail, taught):
    with tempfile.TemporaryDirectory() as folder, Store(folder) as store:
        config = Config(
            state_dir=folder, milter=Milter(), delivery=Delivery(), dns=Dns(enabled=False)
        )
        pipeline = Pipeline(config, open_model(config), headings=True)
        teacher, lessons = Teacher(store, pipeline), itertools.cycle(taught)
        for share in (1, 10, MAILBOXES):
            for user, _ in itertools.product(USERS[:share], range(LESSONS)):
                teacher.teach(next(lessons).raw, True, user, "bench")
            Follower().follow(pipeline, store)
            (scan, one), (_, many) = (
                asyncio.run(ms_of_cpu(pipeline, store, mail, users)) for users in (USERS[:1], USERS)
            )
            figures = scan, one, many, (scan + many) / (scan + one)
            yield [str(share), *(f"{each:.2f}" for each in figures)]


def seconds_of_moves(mail):
    def shipped(name):
        text = (SNIPPETS / name).read_text().replace("/etc/dovecot", "@DIR@")
        return text.replace("/var/spool/mailsift", "@DIR@/home").replace(
            "groups mailsift", "groups"
        )

    files = {"mailsift-learn.sieve": "", "mailsift-bin/mailsift-learn": ""}
    files = {name: shipped(Path(name).name) for name in files}
    with Dovecot(shipped("learn-2.3.conf"), files=files) as dovecot:
        with dovecot.imap("alice@example.test") as imap:
            for raw in mail:
                imap.append("INBOX", None, None, raw)
            imap.select("INBOX")
            began = time.perf_counter()
            imap.xatom("MOVE", "1:*", "Junk")
            seconds = time.perf_counter() - began
        assert len(list(dovecot.folder.glob("home/*.lesson"))) == len(mail), dovecot.log()
    return seconds


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("index", type=Path)
    every = list(LabelledMail(indexes=(parser.parse_args().index,)).examples())
    mail = [each.raw for each in every[:: len(every) // MESSAGES]]
    rows = deliveries(mail, [each for each in every[1::2] if each.spam])
    heads = ["Mailboxes with lessons", "Scan, ms", "1 copy", f"{MAILBOXES} copies", "Ratio in all"]
    print_table(heads, list(rows))
    print(f"Moving {MOVES} messages to Junk: {seconds_of_moves(mail[:MOVES]):.1f} s")


if __name__ == "__main__":
    main()
