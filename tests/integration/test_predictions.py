"""What the page Threshold predicts is what mail then gets, whatever else has a say in it."""

import dataclasses
import random

import pytest
from msgspec.structs import replace

from mailsift.dashboard.threshold import threshold
from mailsift.learning.follower import Follower
from mailsift.learning.hindsight import TippingPoints
from mailsift.pipeline import Pipeline
from mailsift.store.database import Store
from tests.support.office import ACCOUNTS, ANN, BOB, CY, SALES, SIGNATURE, Office, letter

SENDERS = [f"{name}@{domain}.example" for name in ("a", "b") for domain in ("oak", "elm", "flrm")]
SENDERS += ["orla@firm.test", "orla@flrm.test"]
WORDS = ["quince", "rhubarb", "medlar", "sorrel"]
OWN_SETTINGS = ["threshold = 2", "filter = false", "false_positive_cost = 90"]
AUDIENCES = [(ANN,), (BOB,), (CY,), (ACCOUNTS,), (SALES, ANN), ("ann+shop@firm.test",), (BOB, CY)]


def random_settings(rng):
    lines = [f'senders.{name} = ["{rng.choice(SENDERS)}"]' for name in ("allow", "trusted")]
    lines += [
        f'recipients."{BOB}".block = ["{rng.choice(SENDERS)}"]',
        f'recipients."{CY}".{rng.choice(OWN_SETTINGS)}',
        f'recipients."ann+shop@firm.test".threshold = {rng.randrange(9)}',
        'protected.domains = ["firm.test"]',
        f'protected.names = {{ "Orla Finch" = {["firm.test", *rng.sample(SENDERS, 5)]} }}',
    ]
    rules = [f'{{name = "{w}", pattern = "{w}", points = {rng.randint(2, 12)}}}' for w in WORDS[1:]]
    action = rng.choice(["junk", "accept", "reject"])
    rules += [f'{{name = "q", pattern = "{WORDS[0]} {WORDS[1]}", action = "{action}"}}']
    return "\n".join([*rng.sample(lines, 5), f"rules = [{', '.join(rules)}]"])


def random_mail(rng, count):
    def text():
        return " ".join([*rng.sample(WORDS, rng.randrange(4)), *rng.sample(SIGNATURE.split(), 40)])

    campaigns = [text() for _ in range(count // 2)]
    picks = (rng.randrange(len(campaigns)) for _ in range(count))
    return [
        (letter(n, f"Offer {pick}", campaigns[pick], rng.choice(SENDERS)), rng.choice(AUDIENCES))
        for n, pick in enumerate(picks)
    ]


def under(office, at, model=None):
    config = replace(office.config, decision=replace(office.config.decision, threshold=at))
    office.pipeline = Pipeline(config, model or office.pipeline.model, headings=True)
    Follower().follow(office.pipeline, office.store)


@pytest.mark.parametrize("seed", range(12))
def test_each_prediction_is_the_verdict_that_follows(tmp_path, seed):
    rng = random.Random(seed)
    with Store(tmp_path / "state") as store:
        office = Office(tmp_path, store, random_settings(rng), stage=bool(seed % 2))
        mail = random_mail(rng, 30)
        for raw, recipients in mail:
            office.junked(raw, *recipients)
        for raw, _ in rng.sample(mail, 5):
            spam = rng.random() < 0.5
            for user in rng.choice([[ANN], [BOB], [""], [ANN, BOB, CY]]):
                office.teach(raw, spam, user)
        model = office.pipeline.model
        under(office, 5.0, dataclasses.replace(model, bias=model.bias + rng.uniform(-2, 2)))

        tried = [round(rng.uniform(low, high), 1) for low, high in ((-5, 2), (8, 15))]
        pages = [threshold(office.pipeline, {"at": str(at)}) for at in tried]
        points = TippingPoints(office.pipeline).of_recent(store)
        before = [office.junked(raw, *recipients) for raw, recipients in mail]
        for at, page in zip(tried, pages, strict=True):
            under(office, at)
            after = [office.junked(raw, *recipients) for raw, recipients in mail]
            changed = [n + 1 for n in range(len(mail)) if before[n] != after[n]]
            assert (page["recent"], page["changed"]) == (len(mail), len(changed))
            assert [row["id"] for row in page["rows"]] == changed[::-1][:10]
            assert [max(points[n]) >= at for n in sorted(points)] == [*map(bool, after)]
        assert sum(page["changed"] for page in pages) > 0


def test_a_lesson_given_after_a_prediction_settles_the_next_one(tmp_path):
    raw = letter(1, "Offer", SIGNATURE)
    with Store(tmp_path / "state") as store:
        office = Office(tmp_path, store, "", stage=False)
        under(office, round(office.arrive(raw, ANN).score) + 2.0)
        query = {"at": str(office.pipeline.threshold - 4)}
        assert threshold(office.pipeline, query)["changed"] == 1
        office.teach(raw, False, ANN)
        Follower().follow(office.pipeline, store)
        assert threshold(office.pipeline, query)["changed"] == 0
