"""What `tune` predicts is what mail then gets, whatever else has a say in it."""

import json
import math
import random

import pytest
from click.testing import CliRunner

from mailsift.cli.common import Setup
from mailsift.cli.main import cli
from mailsift.cli.scoring import Scoring
from mailsift.config.edit import write_settings
from mailsift.learning.teacher import Teacher
from mailsift.sources.labelled import LabelledMail
from mailsift.store.database import Store
from mailsift.workbench.sweep import at_threshold, sweep
from tests.support.made_mail import message, words

SENDERS = [f"p{number}@host{number}.example" for number in range(12)]
NAMES = ["Orla Finch", "Sam Reed", "Ida Holt", "Max Pohl", "Eva Lund"]
FRUIT = ["quince", "rhubarb", "medlar", "damson", "sloe"]
USERS = [f"{name}@example.test" for name in ("ann", "bob", "cy")]


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)))


class Site:
    def __init__(self, folder, settings, mail):
        """`mail` is pairs of a message and whether it is spam."""
        self.mail = {f"{number}.eml": each for number, each in enumerate(mail)}
        self.file, self.index = folder / "mailsift.toml", folder / "index"
        self.file.write_text(f"dns.enabled = false\ndecision.threshold = 5\n{settings}\n")
        for name, (raw, _) in self.mail.items():
            (folder / name).write_bytes(raw)
        labels = (f"{'spam' if spam else 'ham'} {name}\n" for name, (_, spam) in self.mail.items())
        self.index.write_text("".join(labels))
        self.setup = Setup(self.file, None)

    def teach(self, lessons):
        pipeline = self.setup.pipeline()
        with Store(pipeline.config.state_dir) as store:
            for raw, spam, user in lessons:
                Teacher(store, pipeline).teach(raw, spam, user, "learn")

    def tune(self, *options):
        return run("tune", "--config", self.file, "--index", self.index, *options)

    def verdicts(self):
        pipeline = self.setup.taught_pipeline()
        return {name: pipeline.judge(raw).spam for name, (raw, _) in self.mail.items()}


def random_site(folder, rng):
    allowed, blocked, real = rng.sample(SENDERS, 3)
    points = (
        f'{{name = "{w}", pattern = "{w}", points = {rng.randint(-8, 20)}}}' for w in FRUIT[1:]
    )
    action = rng.choice(["junk", "accept", "reject"])
    forcing = f'{{name = "q", pattern = "{FRUIT[0]}", action = "{action}"}}'
    settings = [
        f'senders.allow_unverified = ["{allowed}"]',
        f'senders.block = ["{blocked}"]',
        f'protected.names = {{ "{NAMES[0]}" = ["{real}"] }}',
        f"rules = [{', '.join([forcing, *points])}]",
    ]
    mail = []
    for spam in [False, True] * 40:
        text = f"{words(rng, spam, 50, 0.4)} {rng.choice([*FRUIT, *[''] * 4])}"
        mail.append((message(text, sender=f"{rng.choice(NAMES)} <{rng.choice(SENDERS)}>"), spam))
    site = Site(folder, "\n".join(rng.sample(settings, 3)), mail)
    own = [(raw, rng.random() < 0.5, "") for raw, _ in rng.sample(mail, 6)]
    site.teach(own + [(raw, True, user) for raw, _ in rng.sample(mail, 2) for user in USERS])
    return site


@pytest.mark.parametrize("seed", range(8))
def test_each_prediction_is_the_verdict_under_the_written_threshold(tmp_path, seed):
    rng = random.Random(seed)
    site = random_site(tmp_path, rng)
    pipeline = site.setup.taught_pipeline()
    dev, test = Scoring(pipeline, LabelledMail(indexes=(site.index,))).divided()
    assert 0 < sum(math.isinf(one.tipping_point) for one in dev) < len(dev)

    before = site.verdicts()
    found = json.loads(site.tune("--goal", rng.choice(["cost", "f1"]), "--write", "--json").stdout)
    after = site.verdicts()
    changed = {one.name: after[one.name] for one in test if before[one.name] != after[one.name]}
    assert {one["path"]: one["verdict"] == "spam" for one in found["changed"]} == changed
    for verdicts, figures in ((before, found["before"]), (after, found["after"])):
        wrong = [one.spam for one in test if verdicts[one.name] != one.spam]
        assert figures["false_positives"] == wrong.count(False)
        assert figures["false_negatives"] == wrong.count(True)

    swept = sweep(dev, pipeline.config.decision)
    for at in (0, *rng.sample(range(len(swept.cuts)), 3), -1):
        write_settings(site.file, {"decision.threshold": (cut := float(swept.cuts[at]))})
        real = site.verdicts()
        assert {one.name: one.verdict for one in at_threshold(dev + test, cut)} == real
        caught = [real[one.name] for one in dev if one.spam]
        assert swept.recall[at] == pytest.approx(sum(caught) / len(caught))


def plain_mail(rng, sender):
    return [(message(words(rng, spam, 50), sender=sender), spam) for spam in [False, True] * 30]


def test_a_rescue_of_an_author_settles_their_spam_only_in_part(tmp_path):
    mail = plain_mail(random.Random(0), SENDERS[0])
    site = Site(tmp_path, 'rules = [{name = "r", pattern = "casino", points = 30}]', mail)
    site.teach([(message("See you at lunch.", sender=SENDERS[0]), False, "")])
    scored = Scoring(site.setup.taught_pipeline(), LabelledMail(indexes=(site.index,))).whole()
    one = max(scored, key=lambda one: one.score)
    for offset, tagged in ((-0.01, True), (0.01, False)):
        write_settings(site.file, {"decision.threshold": one.tipping_point + offset})
        assert site.verdicts()[one.name] is tagged


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (
            'rules = [{name = "all", pattern = "the", action = "junk"}]',
            "local rule all forces junk",
        ),
        ('senders.block = ["host0.example"]', "host0.example is on the block list"),
        ('protected.names = { "Orla Finch" = ["firm.test"] }', "someone else writes as Orla Finch"),
    ],
)
def test_what_keeps_a_cap_out_of_reach_is_named(tmp_path, settings, cause):
    site = Site(tmp_path, settings, plain_mail(random.Random(0), f"Orla Finch <{SENDERS[0]}>"))
    result = site.tune("--max-fpr", "1%")
    assert result.exit_code == 2
    assert cause in result.stderr
    assert ("block" in result.stderr) == ("block" in settings)
