"""Whom `outgoing.spam_limit` defers, in a replay of public mail as our users' own.

    python -m bench.accuracy.outgoing MAIL_DIR [--starters DIR] [--cache DIR] [--limits N...]
                                      [--training]

All accounts are new unless they are said to have a habit, and every message goes to one stranger.

  day      96 good messages of one set, one every five minutes
  merge    one good message, sent 500 times in an hour
  texts    10 different spams of one set, one every ten seconds
  habit    the same, from an account that once wrote to five strangers in an hour
  copies   one spam, sent 10 times at that pace

The good mail is that of all sets, and the spam is `site.test`. The models are the shipped starter,
which has seen much of both; a starter that lacks the sets of `site`; and that one trained on
`site.train`. With --training all mail is `site.train`, on which the constants were chosen.
"""

import argparse
import asyncio
import itertools
import pickle
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from bench.accuracy.blind import starters
from bench.report import print_table
from mailsift.config.settings import Config
from mailsift.model.file import STARTER_PATH, load_model
from mailsift.pipeline import Pipeline
from mailsift.policy.decision import Learned
from mailsift.service.own_mail import OwnMail
from mailsift.service.spam_limit import Submission, admit, note_gone
from mailsift.store.database import Store
from tools.starter.sources import SOURCES, read_source

GOOD = [*SOURCES, "classic-test", "trec07"]
DAY, MERGE, WITHIN, HABIT = 96, 500, 10, 5
START = 1_800_000_000.0


def models(mail, starter_folder, cache):
    blind, site = starters(mail, starter_folder, {"site"})["site"], cache / "site.safetensors"
    if not site.exists():
        (config := cache / "empty.toml").touch()
        command = [sys.executable, "-m", "bench.accuracy.blind", blind, "train"]
        options = "--config", config, "--model", site, "--index", mail / "site.train.index"
        subprocess.run([*command, *options], check=True, stdout=subprocess.PIPE)
    return {"shipped": STARTER_PATH, "blind": blind, "trained": site}


def findings(model, mail, name, spam, file):
    """What the watch finds in each message of one class. `file` keeps that for the next run."""

    async def read():
        own_mail = OwnMail(Pipeline(Config(), load_model(model)))
        raws = (raw for raw, label in read_source(mail, name) if label == spam)
        return [(await own_mail.read(raw, None, Learned()))._replace(verdict=None) for raw in raws]

    if not file.exists():
        file.write_bytes(pickle.dumps(asyncio.run(read())))
    return pickle.loads(file.read_bytes())


def by_source(mail, name, spam):
    lines = (mail / f"{name}.index").read_text().splitlines()
    sources = (Path(line).name.rpartition("-")[0] for line in lines if line.startswith("spam"))
    sets = defaultdict(list)
    for source, finding in zip(sources, spam, strict=True):
        sets[source].append(finding)
    return sets


def runs(mail, length):
    return [mail[start : start + length] for start in range(0, len(mail), length)]


def is_deferred(store, limit, mail, seconds, habit=0):
    """Whether any of this mail is, if an account sends one every so many seconds."""
    if all(finding.grade == "good" for finding in mail):
        return False
    for table in ("addressees", "submissions"):
        store.rows(f"DELETE FROM {table}")
    friends = tuple(f"friend{number}@example.net" for number in range(habit))
    note_gone(store, Submission("kim", "old", friends, "good"), limit, START - 7 * 86400)
    for number, finding in enumerate(mail):
        to, now = (f"{number}@example.net",), START + number * seconds
        message = Submission("kim", str(number), to, finding.grade, finding.text)
        if admit(store, message, limit, now).deferred:
            return True
        note_gone(store, message, limit, now)
    return False


def share(results):
    results = list(results)
    return f"{sum(results):,} of {len(results):,}"


def honest_cells(store, limit, good):
    days = (day for mail in good.values() for day in runs(mail, DAY))
    merges = ([finding] * MERGE for finding in itertools.chain(*good.values()))
    return [
        share(is_deferred(store, limit, day, 300) for day in days),
        share(is_deferred(store, limit, merge, 3600 / MERGE) for merge in merges),
    ]


def stolen_cells(store, limit, spam):
    texts = [run for mail in spam.values() for run in runs(mail, WITHIN) if len(run) == WITHIN]
    copies = ([finding] * WITHIN for finding in itertools.chain(*spam.values()))
    return [
        share(is_deferred(store, limit, run, 10) for run in texts),
        share(is_deferred(store, limit, run, 10, HABIT) for run in texts),
        share(is_deferred(store, limit, run, 10) for run in copies),
    ]


def tag_cells(good, spam):
    tagged = Counter(name for name, mail in good.items() for each in mail if each.fit_to_tag)
    return [
        share(each.grade != "good" for each in itertools.chain(*good.values())),
        share(each.fit_to_tag for each in itertools.chain(*good.values())),
        share(each.fit_to_tag for each in itertools.chain(*spam.values())),
        ", ".join(f"{name} {count}" for name, count in tagged.most_common()),
    ]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mail", type=Path)
    parser.add_argument("--starters", type=Path, help="as for bench.accuracy")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the scores")
    parser.add_argument("--limits", type=int, nargs="+", default=[3])
    parser.add_argument("--training", action="store_true")
    options = parser.parse_args()
    mail, deferrals, tags = options.mail, [], []
    good_sets, track = (["site.train"], "site.train") if options.training else (GOOD, "site.test")
    with tempfile.TemporaryDirectory() as scratch, Store(scratch) as store:
        store.rows("PRAGMA synchronous = OFF")
        (cache := options.cache or Path(scratch)).mkdir(exist_ok=True)
        for label, model in models(mail, options.starters or cache, cache).items():
            good = {
                name: findings(model, mail, name, False, cache / f"{label}.{name}.ham")
                for name in good_sets
            }
            found = findings(model, mail, track, True, cache / f"{label}.{track}.spam")
            spam = by_source(mail, track, found)
            tags.append([label, *tag_cells(good, spam)])
            for limit in options.limits:
                cells = *honest_cells(store, limit, good), *stolen_cells(store, limit, spam)
                deferrals.append([label, str(limit), *cells])
    print_table(["Model", "Limit", "Day", "Merge", "Texts", "Habit", "Copies"], deferrals)
    print()
    heads = ["Model", "Good mail that scores as spam", "Tagged", "Spam tagged", "Good mail tagged"]
    print_table(heads, tags)


if __name__ == "__main__":
    main()
