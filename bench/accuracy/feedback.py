"""Learning from users, through the real pipeline: a replay, and how far lessons reach.

    python -m bench.accuracy.feedback MAIL_DIR [replay] [nightly] [reach] [--starters DIR]

In the replay of trec07 one user reports only the mistakes, 100 messages late, and mailsift starts
from the starter model. It is fitted again every 250 messages if there are new lessons. With
`nightly` it is fitted every 1,000 messages instead, and the folders are read too. bogofilter
cannot start from nothing, so it is shown the first 100 messages beforehand. It is run at several
thresholds and given the best in hindsight, and it is scored in blocks, so it hears 50 to 100
messages late. The cost is 9 x false positives + misses.
"""

import argparse
import itertools
import random
import subprocess
import tempfile
from collections import deque
from contextlib import contextmanager
from pathlib import Path

from bench.accuracy.blind import starters
from bench.report import FP_WEIGHT, best_cost, print_table
from mailsift.config.settings import Config
from mailsift.learning.follower import Follower
from mailsift.learning.teacher import Teacher
from mailsift.learning.traffic import BATCH, Traffic
from mailsift.learning.training import train
from mailsift.mail.values import Envelope, Example
from mailsift.model.file import STARTER_PATH, load_model
from mailsift.pipeline import Pipeline
from mailsift.sources.index import read_index
from mailsift.sources.labelled import LabelledMail
from mailsift.store.database import Store
from mailsift.workbench.replay import replay
from tools.starter.sources import read_source

CONFIG = Config()
LATE, BLOCK, SOON, NIGHT = 100, 50, 250, 1000
PARTS = ("replay", "nightly", "reach")


def examples(mail, name, spam=None):
    found = [Example(name, raw, label) for raw, label in read_source(mail, name)]
    return [each for each in found if spam in (None, each.spam)]


def shuffled(mail):
    return random.Random(0).sample(mail, len(mail))


def trec07(options):
    every = LabelledMail(indexes=(options.mail / "trec07.index",)).examples()
    return itertools.islice(every, options.messages)


def replay_mailsift(mail, wrong=0.0, night=0):
    judged = replay(
        mail, CONFIG, load_model(STARTER_PATH), LATE, wrong, night, 0 if night else SOON
    )
    mistakes = [each.spam for each, seen, _ in judged if seen.verdict.spam != each.spam]
    missed, tagged = mistakes.count(True), mistakes.count(False)
    return f"{missed + FP_WEIGHT * tagged} ({tagged} tagged, {missed} missed)"


def replay_bogofilter(entries, wrong, threshold):
    rng, scores, due = random.Random(0), {False: [], True: []}, deque([entries[:LATE], []])
    with tempfile.TemporaryDirectory() as folder:

        def run(flag, paths):
            command = ["bogofilter", "-C", "-d", folder, flag, "-b"]
            names = "".join(f"{path}\n" for path in paths)
            return subprocess.run(command, input=names, capture_output=True, text=True).stdout

        for start in range(0, len(entries), BLOCK):
            reports = due.popleft()
            for label, flag in ((True, "-s"), (False, "-n")):
                if paths := [path for path, spam in reports if spam == label]:
                    run(flag, paths)
            block = entries[start : start + BLOCK]
            lines = run("-TT", [path for path, _ in block]).splitlines()
            found = [float(line.split()[-1]) for line in lines]
            due.append([])
            for (path, spam), value in zip(block, found, strict=True):
                scores[spam].append(value)
                if (value >= threshold) != spam:
                    due[-1].append((path, spam ^ (rng.random() < wrong)))
    return best_cost(sorted(scores[False]), sorted(scores[True]))


@contextmanager
def site(model, passing):
    """Ways to teach as user0, to count what is tagged for a user, and to get their verdicts."""
    with tempfile.TemporaryDirectory() as folder, Store(folder) as store:
        traffic, follower = Traffic(), Follower()
        noting, pipeline = Pipeline(CONFIG, model, on_scored=traffic.note), Pipeline(CONFIG, model)
        for batch in range(0, len(passing), BATCH):
            for each in passing[batch : batch + BATCH]:
                noting.judge(each.raw)
            traffic.save(store)
        teacher = Teacher(store, pipeline)

        def teach(mail, spam):
            for each in mail:
                teacher.teach(each.raw, spam, "user0@example.org", "bench")
            follower.follow(pipeline, store)

        def judged(mail, user="user0@example.org"):
            return [pipeline.judge(each.raw, Envelope(recipients=(user,))) for each in mail]

        def tagged(mail, user="user0@example.org"):
            return sum(verdict.spam for verdict in judged(mail, user))

        yield teach, tagged, judged


def rescues(mail, starter):
    """The good mail that scores highest, and then real spam that a user says they want."""
    spam = examples(mail, "household", True) + shuffled(examples(mail, "redacted-spam"))[:103]
    ham = shuffled(examples(mail, "campaigns") + examples(mail, "household", False))
    judge = Pipeline(CONFIG, starter).judge
    worst = sorted(ham[300:], key=lambda each: judge(each.raw).score)[-20:]
    wanted = shuffled(examples(mail, "personal-spam"))[:20]
    for name, rescued in (("of the highest-scoring ham", worst), ("of real spam", wanted)):
        for passing in ([], ham[:300]):
            with site(starter, passing) as (teach, tagged, _):
                before = tagged(spam)
                teach(rescued, False)
                what = f"20 rescues {name}, {len(passing)} hams seen: spam caught"
                yield what, len(spam), before, tagged(spam)


def reports_on_a_list(mail):
    ham, spam = (examples(mail, "list-driverdev", label) for label in (False, True))
    later = shuffled(ham[500:])[:3000]
    with site(load_model(STARTER_PATH), ham[:500]) as (teach, tagged, _):
        before = tagged(later)
        teach(shuffled(spam)[:200], True)
        yield "200 spam lessons on a list: its ham tagged", len(later), before, tagged(later)


def hostile(mail):
    """The honest user gets copies of the very messages that were reported, too."""
    trained = len(mail) // 5
    ham = [each for each in mail[trained:] if not each.spam]
    with site(train(mail[:trained], CONFIG), ham[:500]) as (
        teach,
        tagged,
        _,
    ):
        before = tagged(ham, "user1@example.org")
        teach(ham[::10][:200], True)
        what = "200 hams reported by another user: ham tagged"
        yield what, len(ham), before, tagged(ham, "user1@example.org")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mail", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--messages", type=int, default=25_000)
    parser.add_argument("--starters", type=Path, help="as for bench.accuracy")
    parser.add_argument("--wrong", type=float, nargs="+", default=(0.0, 0.05), help="of reports")
    options = parser.parse_args()
    if "reach" in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            blind = starters(options.mail, options.starters or Path(scratch), {"site"})
            starter = load_model(blind["site"])
        found = itertools.chain(
            rescues(options.mail, starter),
            reports_on_a_list(options.mail),
            hostile(list(trec07(options))),
        )
        print_table(["", "Of", "Before", "After"], [[*map(str, row)] for row in found])
    if "replay" in options.parts:
        listed = read_index(options.mail / "trec07.index")[: options.messages]
        entries = [(options.mail / entry.message.name, entry.spam) for entry in listed]
        rows = []
        for wrong in options.wrong:
            theirs = min(replay_bogofilter(entries, wrong, cut) for cut in (0.5, 0.6, 0.9, 0.99))
            rows.append([f"{wrong:.0%}", replay_mailsift(trec07(options), wrong), str(theirs)])
        print_table(["Wrong reports", "mailsift", "bogofilter"], rows)
    if "nightly" in options.parts:
        print("With the folders read too:", replay_mailsift(trec07(options), night=NIGHT))


if __name__ == "__main__":
    main()
