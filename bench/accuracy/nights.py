"""Thirty nights of retraining at a site whose people make mistakes.

    python -m bench.accuracy.nights MAIL_DIR [--starters DIR]

The training mail of `site` reaches ten people over thirty days. They file it, one message in twenty
wrongly, and report what the filter got wrong. On day 10 a wave brings 300 copies of one spam, of
which 60 stay in inboxes. From day 15 on, one person junks all their good mail. After each night
the model is tried on the test mail. Exits 1 unless it ends better than it began.
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

from bench.accuracy.blind import starters, use
from bench.report import FP_WEIGHT, print_table

DAYS, PEOPLE, WRONG = 30, 10, 0.05
WAVE_DAY, COPIES, LEFT_IN_INBOXES, GRUDGE_DAY = 10, 300, 60, 15


def copy_of(spam, number):
    head, _, body = spam.raw.partition(b"\n\n")
    raw = b"Message-ID: <%d@wave.test>\n%s\n\nDear user%d,\n%s" % (number, head, number, body)
    return spam._replace(raw=raw, spam=number >= LEFT_IN_INBOXES, owner=f"user{number}")


def nights(mail, folder):
    from mailsift.config.settings import Config
    from mailsift.learning.retrain import refit
    from mailsift.learning.teacher import Teacher
    from mailsift.pipeline import Pipeline, open_model
    from mailsift.sources.labelled import LabelledMail
    from mailsift.store.database import Store

    arriving, test = (
        [*LabelledMail(indexes=(mail / f"site.{part}.index",)).examples()]
        for part in ("train", "test")
    )
    config, dice = Config(state_dir=str(folder)), random.Random(0)
    pipeline = Pipeline(config, open_model(config))
    plain = (each for each in arriving if each.spam and b"multipart" not in each.raw[:5000])
    wave = min(plain, key=lambda each: abs(pipeline.judge(each.raw).score - 3))
    arriving.remove(wave)

    def row(night, event):
        wrong = [each.spam for each in test if pipeline.judge(each.raw).spam != each.spam]
        tagged, missed = wrong.count(False), wrong.count(True)
        score = pipeline.judge(copy_of(wave, COPIES).raw).score
        figures = FP_WEIGHT * tagged + missed, tagged, missed
        return [str(night), event, *map(str, figures), f"{pipeline.threshold:.1f}", f"{score:.1f}"]

    yield row(0, "starter")
    with Store(config.store_place) as store:
        for day in range(1, DAYS + 1):
            filed, teacher = [], Teacher(store, pipeline)
            for each in arriving[day - 1 :: DAYS]:
                owner = f"user{dice.randrange(PEOPLE)}"
                spam = each.spam ^ (dice.random() < WRONG) or (
                    owner == "user0" and day >= GRUDGE_DAY
                )
                if pipeline.judge(each.raw).spam != spam:
                    teacher.teach(each.raw, spam, f"{owner}@site.test", "bench")
                filed.append(each._replace(spam=spam, owner=owner))
            filed += [copy_of(wave, number) for number in range(COPIES * (day == WAVE_DAY))]
            outcome = refit(store, config, filed)
            pipeline = Pipeline(config, open_model(config))
            if outcome.event != "retrained" or day % 5 == 0 or day in (1, WAVE_DAY - 1):
                yield row(day, outcome.event + ", names user0" * ("user0" in outcome.message))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mail", type=Path)
    parser.add_argument("--starters", type=Path, help="as for bench.accuracy")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        use(starters(options.mail, options.starters or Path(name), {"site"})["site"])
        rows = [*nights(options.mail, Path(name, "state"))]
    print_table(["Night", "Outcome", "Cost", "Tagged", "Missed", "Threshold", "The wave"], rows)
    sys.exit(int(rows[-1][2]) >= int(rows[0][2]))


if __name__ == "__main__":
    main()
