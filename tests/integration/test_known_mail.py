"""Mail that the filter has learned already does not pass for a test of it."""

import csv
import dataclasses
import json
import random

import numpy as np
import pytest
from click.testing import CliRunner

from mailsift.cli.main import cli
from mailsift.learning.sampler import key_of_example
from mailsift.mail.values import Example
from mailsift.model.file import dump_model, load_model
from tests.support.made_mail import message

RULE = 'rules = [{name = "odd", pattern = "zebra", points = 4}]\n'


def made(number):
    """Its class is random, so only a model that has learned it by heart gets it right."""
    rng = random.Random(number)
    text = " ".join("".join(rng.choices("bcdfghklmnprstvz", k=7)) for _ in range(40))
    return Example(f"{number}.eml", message(text + " zebra" * (number % 3 == 0)), number % 2 == 1)


OLD, NEW = [*map(made, range(80))], [*map(made, range(80, 90))]


class Site:
    def __init__(self, folder):
        self.folder, self.file = folder, folder / "mailsift.toml"
        self.file.write_text(f"dns.enabled = false\ndecision.threshold = 2\n{RULE}")
        self.model_file = folder / "state/model.safetensors"
        for example in OLD + NEW:
            (folder / example.name).write_bytes(example.raw)
        assert self.run("train", OLD, "--from-scratch", "--force").exit_code == 0
        self.model = load_model(self.model_file)

    def run(self, command, mail, *options):
        lines = (f"{'spam' if each.spam else 'ham'} {each.name}\n" for each in mail)
        (self.folder / "index").write_text("".join(lines))
        return self.invoke(command, "--index", self.folder / "index", *options)

    def invoke(self, command, *options):
        return CliRunner().invoke(cli, [command, "--config", str(self.file), *map(str, options)])

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def said(self, *arguments):
        return " ".join(self.run(*arguments).stdout.split())

    def scores(self, mail):
        self.run("evaluate", mail, "--scores", table := self.folder / "scores")
        rows = csv.DictReader(table.read_text().splitlines(), delimiter="\t")
        return [float(row["score"]) for row in rows]

    def with_seen(self, seen):
        self.model_file.write_bytes(dump_model(dataclasses.replace(self.model, seen=seen)))


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_held_out_scores_stand_in_and_a_rule_counts_once(site):
    _, held_out = site.model.seen.find([*map(key_of_example, OLD)])
    checked = site.invoke("check", "--json", *(site.folder / each.name for each in NEW)).stdout
    own = [json.loads(line)["score"] for line in checked.splitlines()]
    assert site.scores(OLD + NEW) == pytest.approx([*held_out, *own])
    for command in ("evaluate", "tune"):
        found = site.json(command, OLD + NEW)
        assert found["known_mail"]["held_out"] == len(OLD)
        assert found.get("before", found)["auc"] < 0.9
        assert "Held-out scores stand in for 80 messages" in site.said(command, OLD + NEW)
    assert "Held-out" not in site.said("evaluate", NEW)


@pytest.mark.parametrize("points", [0, 9])
def test_a_rule_counts_as_it_is_now_and_not_as_it_was_at_training(site, points):
    before = site.scores(OLD)
    rule = RULE.replace("4", str(points)) if points else ""
    site.file.write_text(site.file.read_text().replace(RULE, rule))
    changes = [(points - 4) * (b"zebra" in each.raw) for each in OLD]
    assert np.subtract(site.scores(OLD), before) == pytest.approx(changes, abs=1e-6)


def test_a_list_made_since_training_still_decides(site):
    site.file.write_text(site.file.read_text() + 'senders.block = ["example.org"]\n')
    found = site.json("evaluate", OLD)
    assert (found["false_positives"], found["false_negatives"]) == (40, 0)


def test_mail_without_a_held_out_score_is_left_out(site):
    site.with_seen(site.model.seen._replace(bare=np.full(len(OLD), np.nan)))
    found = site.json("evaluate", OLD[:1] + NEW)
    assert (found["messages"], found["known_mail"]["left_out"]) == (len(NEW), 1)
    assert "trained on such mail: 1 message." in site.said("evaluate", OLD[:1] + NEW)
    for command in ("evaluate", "tune"):
        assert "trained on all of this mail" in site.run(command, OLD).stderr


def test_a_replay_leaves_out_the_training_mail(site):
    found = site.json("evaluate", OLD + NEW, "--online")
    assert (found["messages"], found["known_mail"]["left_out"]) == (len(NEW), len(OLD))


def test_a_model_that_does_not_name_its_mail_is_warned_of(site):
    site.with_seen(None)
    found = site.json("evaluate", OLD)
    assert (found["auc"], found["known_mail"]["recorded"]) == (1, False)
    assert "does not say which mail it was trained on" in site.said("evaluate", OLD)


def test_a_mistake_that_its_own_lesson_has_mended_is_warned_of(site):
    mistakes = [
        each for each, score in zip(NEW, site.scores(NEW), strict=True) if (score >= 2) != each.spam
    ]
    for each in mistakes[:2]:
        site.invoke("learn", "--spam" if each.spam else "--ham", site.folder / each.name)
    assert site.json("evaluate", NEW)["known_mail"]["own_lessons"] == 2
    assert "right about 2 messages only because" in site.said("evaluate", NEW)


def test_tune_without_mail_says_what_it_cannot_know(site):
    assert "know nothing of lessons" in " ".join(site.invoke("tune").stdout.split())


def test_diagnose_and_compare_owe_nothing_to_the_model_in_force(site):
    for each in OLD:
        (site.folder / each.name).write_bytes(b"X-Bogosity: Ham\n" + each.raw)
    with_model = [site.json(name, OLD, "--from-scratch") for name in ("diagnose", "compare")]
    assert with_model[0]["dev"]["cost"] > 0 < with_model[1]["mailsift"]["cost"]
    site.file.write_text(site.file.read_text() + 'state_dir = "empty"\n')
    assert [
        site.json(name, OLD, "--from-scratch") for name in ("diagnose", "compare")
    ] == with_model
