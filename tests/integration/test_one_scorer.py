"""Every command that reports a verdict gives that of `evaluate`, message by message.

The mail has padded spam, which only the second look catches, and ham that a local rule tags.
"""

import csv
import json
import random
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from mailsift.cli.main import cli
from mailsift.config.file import load_config
from mailsift.learning.training import fit_model
from mailsift.mail.values import Example
from mailsift.model.file import dump_model, load_model
from mailsift.model.training.corpus import Corpus
from mailsift.model.training.fit import fit_corpus
from mailsift.workbench.splits import split
from tests.support.made_mail import message, words

RULE = '[[rules]]\nname = "odd"\npattern = "zebra"\npoints = 60\n'


def made(number):
    rng, spam = random.Random(number), bool(number % 2)
    text = words(rng, spam, 80, 0.5 if number % 7 else 0.03)
    if spam and number % 3 == 0 and number > 95:
        text = f"{words(rng, False, 500)}\n{text}"
    if not spam and number % 5 == 0:
        text = f"{words(rng, False, 400)} zebra"
    raw = message(text, "Hello", "X-Bogosity: Ham\n")
    return Example(f"{number}.eml", raw, spam)


MAIL = [made(number) for number in range(160)]


class Site:
    def __init__(self, folder, threshold):
        self.folder, self.file = folder, folder / "mailsift.toml"
        self.file.write_text(f"dns.enabled = false\ndecision.threshold = {threshold}\n{RULE}")
        self.config = load_config(self.file)
        self.corpus = Corpus.read(MAIL, self.config)
        self.parts = split(self.corpus)
        for example in MAIL:
            (folder / example.name).write_bytes(example.raw)

    def run(self, command, *arguments):
        result = CliRunner().invoke(
            cli, [command, "--config", str(self.file), *map(str, arguments)]
        )
        assert result.exit_code < 2, result.output
        return result.stdout

    def json(self, command, *arguments):
        return json.loads(self.run(command, "--json", *arguments))

    def index(self, rows=None):
        mail = MAIL if rows is None else [MAIL[row] for row in rows]
        lines = (f"{'spam' if each.spam else 'ham'} {each.name}\n" for each in mail)
        (self.folder / "index").write_text("".join(lines))
        return "--index", self.folder / "index"

    def model_of(self, rows):
        return self.saved(fit_model(self.corpus.part(rows), self.config, from_scratch=True).model)

    def saved(self, model):
        (self.folder / "model").write_bytes(dump_model(model))
        return "--model", self.folder / "model"

    def evaluate(self, rows, *model):
        """Its figures, and by name the score of each message and of each mistake."""
        table = self.folder / "scores.tsv"
        figures = self.json("evaluate", *self.index(rows), *model, "--scores", table)
        lines = list(csv.DictReader(table.read_text().splitlines(), delimiter="\t"))
        scores = {line["path"]: float(line["score"]) for line in lines}
        wrong = {
            line["path"]: scores[line["path"]] for line in lines if line["label"] != line["verdict"]
        }
        return figures, scores, wrong


@pytest.fixture(params=[2.0, 6.0, 14.0])
def site(request, tmp_path):
    return Site(tmp_path, request.param)


def test_check(site):
    model, rows = site.model_of(site.parts.train), site.parts.dev
    lines = site.run("check", "--json", *model, *(site.folder / MAIL[row].name for row in rows))
    verdicts = [json.loads(line) for line in lines.splitlines()]
    assert {Path(v["source"]).name: v["score"] for v in verdicts} == site.evaluate(rows, *model)[1]
    assert {"PASSAGE", "RULE_ODD"} <= {each["name"] for v in verdicts for each in v["reasons"]}


def test_tune(site):
    model = site.model_of(site.parts.train)
    before, scores, _ = site.evaluate(site.parts.test, *model)
    tuned = site.json("tune", *site.index(), *model, "--goal", "f1", "--write")
    after = site.evaluate(site.parts.test, *model)[0]
    for name in ("false_positives", "false_negatives", "auc"):
        assert (tuned["before"][name], tuned["after"][name]) == (before[name], after[name])
    assert all(each["score"] == scores[each["path"]] for each in tuned["changed"])


def test_diagnose(site):
    wrong = site.evaluate(site.parts.dev, *site.model_of(site.parts.train))[2]
    found = site.json("diagnose", "--from-scratch", *site.index())
    assert {each["source"]: each["score"] for each in found["mistakes"]} == wrong != {}


def test_experiment(site):
    site.run("train", "--from-scratch", *site.index(site.parts.train))
    dev, test = (site.evaluate(rows)[0] for rows in site.parts[1:])
    found = site.json(
        "experiment",
        "--from-scratch",
        *site.index(),
        "--try",
        "features.case=true",
        "--max-ms",
        1e6,
    )
    for name in ("false_positives", "false_negatives", "auc"):
        assert found["trials"][0][name] == dev[name]
        assert found["test"]["in_force"][name] == test[name]


def test_compare(site):
    wrong = site.evaluate(site.parts.test, *site.model_of(np.union1d(*site.parts[:2])))[2]
    mistakes = site.json("compare", "--from-scratch", *site.index())["mistakes"]
    assert {m["source"]: m["score"] for m in mistakes if "mailsift" in m["wrong"]} == wrong != {}


def test_the_held_out_scores_of_train(site):
    site.run("train", "--from-scratch", *site.index())
    fitted, scores = fit_corpus(site.corpus, site.config, from_scratch=True), {}
    for fold in set(fitted.folds.tolist()):
        rows = np.flatnonzero(fitted.folds == fold)
        scores |= site.evaluate(rows, *site.saved(fitted.without(fold)))[1]
    expected = [scores[MAIL[row].name] for row in np.flatnonzero(fitted.ordinary)]
    assert load_model(site.config.model_path).held_out.scores.tolist() == expected


def test_the_receipts_of_learn(site):
    site.run("train", "--from-scratch", *site.index(site.parts.train))
    for row, label in ((150, "--ham"), (153, "--ham"), (152, "--spam")):
        (before,) = site.evaluate([row])[1].values()
        receipt = site.run("learn", label, site.folder / MAIL[row].name)
        (after,) = site.evaluate([row])[1].values()
        assert re.search(r"score (\S+) -> (\S+)", receipt).groups() == (
            f"{before:.1f}",
            f"{after:.1f}",
        )


def test_the_gate_of_retrain_counts_what_the_rule_tags(site):
    site.run("train", "--from-scratch", *site.index())
    site.run("learn", "--spam", site.folder / MAIL[2].name)
    tagged = site.evaluate(range(len(MAIL)))[0]["false_positives"]
    outcome = site.json("retrain")
    assert min(outcome["cost"], outcome["cost_before"]) >= 0.5 * 9 * tagged > 0
