"""`diagnose` on mail that is built to have a known fault, and the built-in tagger."""

import json
import random

import pytest

from mailsift.config.file import parse_config
from mailsift.config.settings import Config, Decision, Features, Training
from mailsift.features.extract import sample_of
from mailsift.features.signals import SIGNALS
from mailsift.mail.values import Envelope, Example
from mailsift.model.categories import guess_category
from mailsift.model.training.corpus import Corpus
from mailsift.workbench.diagnosis import diagnose
from mailsift.workbench.mistakes import CUES
from mailsift.workbench.reports.diagnosis import diagnosis_report
from tests.support.cli import mailsift, refusal, write_corpus
from tests.support.made_mail import COMMON, examples, message, pitch, signing_up, words


def gibberish(rng, count=40):
    return " ".join("".join(rng.choices("bcdfghklmnprstvz", k=7)) for _ in range(count))


def test_a_model_that_cannot_see_what_matters_has_high_bias():
    found = diagnose(examples(200), Config(features=Features(body=False, punctuation=False)))
    assert found.conclusion.problem == "high bias"
    assert "switch on features.body" in found.conclusion.advice[0]


def test_a_fit_that_is_held_too_tight_has_high_bias_and_is_measured_alike():
    config = Config(training=Training(regularisation=10_000))
    found = diagnose(examples(100), config)
    now = found.curves.current
    assert now.train_error == pytest.approx(now.dev.weighted_error, rel=0.5)
    assert found.conclusion.problem == "high bias"
    assert found.conclusion.advice[1].startswith("Lower training.regularisation")


def test_a_model_that_can_only_memorise_has_high_variance():
    rng = random.Random(0)
    mail = [Example(str(n), message(gibberish(rng)), bool(n % 2)) for n in range(200)]
    found = diagnose(mail, Config())
    assert found.conclusion.problem == "high variance"
    assert "more mail" in found.conclusion.advice[0].lower()


def test_easy_mail_gives_no_diagnosis_and_no_warning():
    found = diagnose(examples(200, clear=0.6), Config())
    assert found.conclusion.problem == "too little error"
    assert not found.drifted
    assert not found.suspects


def test_a_bad_threshold_is_not_taken_for_variance():
    found = diagnose(examples(100), Config(decision=Decision(threshold=500.0)))
    assert found.conclusion.problem == "threshold"


def test_a_threshold_is_not_blamed_if_auto_picks_the_same(tmp_path):
    mail, rule = examples(200), 'rules = [{name = "late", pattern = "zebra", points = 25}]'
    for number in range(120, 160):  # dev mail, which only hindsight would judge well
        mail[number] = mail[number]._replace(raw=mail[number].raw + b"zebra\n")
    auto = diagnose(mail, parse_config(rule.encode(), tmp_path))
    assert (auto.curves.current.dev.false_positives, auto.curves.current.dev.auc) == (20, 1)
    fixed = parse_config(f"{rule}\ndecision.threshold = {auto.threshold}".encode(), tmp_path)
    assert diagnose(mail, fixed).conclusion == auto.conclusion


def test_mistakes_come_dearest_first_and_misfiled_mail_is_named():
    rng, mail = random.Random(1), examples(400, clear=0.6)
    mail[271] = Example("plain", message(words(rng, False, clear=0.6), "agenda!"), True)
    mail[281] = Example("dear", message(words(rng, False, clear=0.6), "notes"), True, "adult")
    mail[290] = Example("good", message(words(rng, True, clear=0.6), "prize"), False)
    data = diagnose(mail, Config()).as_data()
    assert [
        (one["source"], one["cost"], one["kind"], one["automatic"]) for one in data["mistakes"]
    ] == [
        ("dear", 10, "adult", False),
        ("good", 9, "good mail", False),
        ("plain", 1, "other", True),
    ]
    assert all(one["reasons"] for one in data["mistakes"])
    assert sum(tally["saving"] for tally in data["by_kind"]) == data["dev"]["cost"] == 20
    assert {tally["name"]: tally["saving"] for tally in data["by_cue"]}["unusual punctuation"] == 1
    assert {one["source"] for one in data["suspect_labels"]} == {"plain", "dear", "good"}


def test_mail_that_train_leaves_out_is_no_error_of_the_model():
    mail = [each._replace(owner="ann") for each in examples(200)]
    mail[20] = pitch(0, spam=False)
    for number in range(60):
        mail.insert(4 * number, Example("junked", signing_up(number), True, owner="bob"))
    found = diagnose(mail, Config())
    assert (found.curves.current.train_error, found.mistakes) == (0, [])
    assert found.conclusion.problem == "too little error"
    assert {one.source for one in found.suspects} == {"pitch 0", "junked"}


def test_changed_recent_mail_is_warned_of_and_moves_no_other_finding():
    rng, mail = random.Random(2), examples(200)
    changed = [*mail[:160], *(one._replace(raw=message(gibberish(rng))) for one in mail[160:])]
    found = diagnose(changed, Config())
    assert diagnosis_report(found).sections[0].blocks[-1].tone == "warning"
    before, after = diagnose(mail, Config()).as_data(), found.as_data()
    assert {key for key in before if before[key] != after[key]} == {"drift", "drifted"}


def test_the_command_prints_json_and_writes_a_report(tmp_path):
    index, report = write_corpus(tmp_path, range(30)), tmp_path / "report.html"
    result = mailsift("diagnose", "--index", index, "--json", "--report", report)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["messages"] == {"train": 36, "dev": 12, "test": 12}
    assert "Too little error" in report.read_text()


def test_too_little_mail_is_refused_in_one_line(tmp_path):
    index = write_corpus(tmp_path, range(5))
    assert "too little mail" in refusal(mailsift("diagnose", "--index", index))


def test_every_cue_names_real_signals():
    assert set().union(*CUES.values()) <= set(SIGNALS)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Cheap V1agra today", "pharmacy"),
        ("Your account is suspended. Verify your password", "phishing"),
        ("Replica watches", "fake-goods"),
        ("Free XXX porn pics", "adult"),
        ("I am a barrister and you are the next of kin", "advance-fee"),
        ("Adult education for girls and teens, with amateur pics", "other"),
        ("Perform like a horny pornstar with our herbal pills", "pharmacy"),
        (" ".join(COMMON), "other"),
    ],
)
def test_the_tagger_guesses_the_kind(text, kind):
    assert guess_category(sample_of(message(text), Envelope(), Features(), Config())) == kind


def test_only_spam_without_a_category_is_tagged():
    raw = message("Replica watches")
    mail = [Example("", raw, True), Example("", raw, True, "own"), Example("", raw, False)]
    corpus = Corpus.read(mail, Config())
    assert corpus.categories == ["fake-goods", "own", ""]
    assert corpus.automatic.tolist() == [True, False, False]
