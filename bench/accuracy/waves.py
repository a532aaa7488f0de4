"""What waves and recall gain, in a replay that is spread over 40 users.

    python -m bench.accuracy.waves MAIL_DIR [--starters DIR] [--messages N]

Each message goes to one user, chosen by lot, and lies unread for 1 to 400 further messages. One
user in three then reports it if it was misjudged, and 2% of reports are wrong: so many messages
that were judged rightly are reported too. `trec07` begins with the starter model, and `site` with
one that has not seen its sets. Neither is retrained. `site, in bursts` sends each spam to 1 to 40
users within the next 200 messages, as a campaign does, and each bulk ham to 1 to 10.
"""

import argparse
import heapq
import itertools
import random
import tempfile
from collections import Counter
from pathlib import Path

from bench.accuracy.blind import starters
from bench.accuracy.feedback import CONFIG
from bench.report import print_table
from mailsift.learning.follower import Follower
from mailsift.learning.teacher import Teacher
from mailsift.learning.traffic import BATCH, Traffic
from mailsift.mail.values import Envelope
from mailsift.model import points
from mailsift.model.file import STARTER_PATH, load_model
from mailsift.pipeline import Pipeline
from mailsift.policy.users import Addressee
from mailsift.sources.labelled import LabelledMail
from mailsift.store.database import Store
from mailsift.store.journal import Entry, write_entries

USERS = [f"user{number}@example.org" for number in range(40)]
REPORTERS, UNREAD, WRONG = USERS[::3], 400, 0.02


class Replay:
    def __init__(self, store, model):
        self.store, self.traffic, self.follower = store, Traffic(), Follower()
        self.pipeline = Pipeline(CONFIG, model, headings=True, on_scored=self.traffic.note)
        self.teacher, self.dice = Teacher(store, self.pipeline), random.Random(0)
        self.counts, self.unread, self.due = Counter(), {}, []

    def deliver(self, number, example, user, delay):
        envelope = Envelope(recipients=(user,))
        examined = self.pipeline.examine(example.raw, envelope)
        write_entries(self.store, [Entry(number, "bench", envelope, examined.verdict)])
        spam = examined.verdict.spam
        self.counts["spam" if example.spam else "ham"] += 1
        self.counts["tagged"] += spam and not example.spam
        self.unread[number] = [example, user, examined.case, examined.wording(), spam]
        heapq.heappush(self.due, (number + delay, number))
        if len(self.traffic.waiting) == BATCH:
            self.traffic.save(self.store)

    def read_up_to(self, now):
        while self.due and self.due[0][0] <= now:
            example, user, case, wording, junked = self.unread.pop(heapq.heappop(self.due)[1])
            self.counts["left"] += example.spam and not junked
            if user not in REPORTERS:
                continue
            owed = WRONG / (1 - WRONG) * self.counts["right"] - self.counts["wrong"]
            wrong = junked == example.spam and self.dice.random() < owed
            if junked != example.spam or wrong:
                self.counts["wrong" if wrong else "right"] += 1
                self.teacher.teach(example.raw, not junked, user, "bench")
                self.follower.follow(self.pipeline, self.store)
                taught, person = self.pipeline.learned.taught, self.pipeline.learned.aliases.person
                if taught and not junked and taught.on(wording, case.author, person).is_wave:
                    self.recall()

    def recall(self):
        for copy in self.unread.values():
            example, user, case, wording, junked = copy
            if not junked:
                hearing = self.pipeline.hearing(case, wording)
                verdict = self.pipeline.verdict_of(hearing, (Addressee(user),))
                if any(reason.name == "WAVE" for reason in verdict.reasons):
                    copy[-1] = True
                    self.counts["moved"] += not example.spam


def to_one_user(mail):
    dice = random.Random(1)
    return ((example, dice.choice(USERS)) for example in mail)


def in_bursts(mail):
    dice, sent = random.Random(1), []
    for number, example in enumerate(mail):
        most = 40 if example.spam else 10 if b"\nlist-unsubscribe:" in example.raw.lower() else 1
        for user in dice.sample(USERS, round(most ** dice.random())):
            sent.append((5 * number + dice.uniform(0, 200), example, user))
    return [each[1:] for each in sorted(sent, key=lambda each: each[0])]


def row(deliveries, model, wave):
    points.WAVE, delays = wave, random.Random(2)
    with tempfile.TemporaryDirectory() as folder, Store(folder) as store:
        store.rows("PRAGMA synchronous = OFF")
        replay = Replay(store, model)
        for number, (example, user) in enumerate(deliveries):
            replay.read_up_to(number)
            replay.deliver(number, example, user, delays.randint(1, UNREAD))
        replay.read_up_to(float("inf"))
    return [f"{replay.counts[name]:,}" for name in ("spam", "left", "ham", "tagged", "moved")]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mail", type=Path)
    parser.add_argument("--messages", type=int, default=25_000)
    parser.add_argument("--starters", type=Path, help="as for bench.accuracy")
    options, wave = parser.parse_args(), points.WAVE

    def mail(*names):
        indexes = tuple(options.mail / f"{name}.index" for name in names)
        return itertools.islice(LabelledMail(indexes=indexes).examples(), options.messages)

    with tempfile.TemporaryDirectory() as scratch:
        blind = load_model(
            starters(options.mail, options.starters or Path(scratch), {"site"})["site"]
        )
    site = list(mail("site.train", "site.test"))
    tracks = {
        "site": (lambda: to_one_user(site), blind),
        "site, in bursts": (lambda: in_bursts(site), blind),
        "trec07": (lambda: to_one_user(mail("trec07")), load_model(STARTER_PATH)),
    }
    rows = [
        [name, waves, *row(deliveries(), model, least)]
        for name, (deliveries, model) in tracks.items()
        for waves, least in (("without", len(USERS)), ("with", wave))
    ]
    heads = ["Mail", "Waves", "Spam", "Left in inboxes", "Good mail", "Tagged", "Moved"]
    print_table(heads, rows)


if __name__ == "__main__":
    main()
