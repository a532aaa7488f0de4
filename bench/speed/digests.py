"""How long `mailsift digest` takes for 5,000 users with ten messages in Junk each.

    python -m bench.speed.digests INDEX

The mail server keeps nothing, so the time is nearly all mailsift's own.
"""

import argparse
import asyncio
import itertools
import tempfile
import time
from pathlib import Path

from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Sink

from mailsift.config.settings import Config, Dns
from mailsift.mail.values import Envelope, Fate
from mailsift.pipeline import Pipeline, open_model
from mailsift.sources.labelled import LabelledMail
from mailsift.store.database import Store
from mailsift.store.journal import Entry, write_entries
from tests.support.cli import mailsift
from tests.support.ports import free_port

USERS, EACH = 5000, 10


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("index", type=Path)
    config = Config(dns=Dns(enabled=False))
    pipeline = Pipeline(config, open_model(config), headings=True)
    mail = LabelledMail(indexes=(parser.parse_args().index,)).examples()
    verdicts = [asyncio.run(pipeline.scan(each.raw, Envelope())) for each in mail]
    spam = itertools.cycle(verdict for verdict in verdicts if verdict.spam)
    envelopes = (
        Envelope(recipients=(f"user{n // EACH}@example.org",)) for n in range(USERS * EACH)
    )
    sink = Controller(Sink(), "127.0.0.1", free_port(), server_hostname="sink")
    sink.start()
    with tempfile.TemporaryDirectory() as folder:
        with Store(folder) as store:
            entries = (
                Entry(time.time(), "proxy", to, next(spam), Fate("tagged")) for to in envelopes
            )
            write_entries(store, entries)
        settings = f'state_dir = "{folder}"\nsending.relay = "127.0.0.1:{sink.port}"\n'
        (file := Path(folder, "mailsift.toml")).write_text(
            f'{settings}portal.url = "https://x.test"'
        )
        began = time.perf_counter()
        done = mailsift("digest", "--config", file)
        print(
            (done.stdout + done.stderr).decode().strip(), f"in {time.perf_counter() - began:.0f} s"
        )


if __name__ == "__main__":
    main()
