import json
import tomllib
from types import SimpleNamespace

import pytest

from mailsift.workbench import trials
from mailsift.workbench.reports.experiment import experiment_report
from mailsift.workbench.reports.terminal import as_text
from mailsift.workbench.winner import objections
from tests.support.cli import mailsift, refusal, write_corpus
from tests.support.made_mail import examples


def write_index(folder, count):
    """Mail that only its words tell apart."""
    lines = []
    for number, example in enumerate(examples(count)):
        (folder / str(number)).write_bytes(example.raw)
        lines.append(f"{'spam' if example.spam else 'ham'} {number}\n")
    (folder / "index").write_text("".join(lines))
    return folder / "index"


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return write_index(tmp_path_factory.mktemp("mail"), 200)


def experiment(index, *arguments):
    result = mailsift("experiment", "--index", index, "--json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_the_better_setting_wins_and_is_written(index, tmp_path):
    config, report = tmp_path / "mailsift.toml", tmp_path / "report.html"
    config.write_text("# mine\n[features]\nbody = false\npunctuation = false\n")
    tries = ["--try", "features.body=True,false", "--write", "--report", report]
    found = experiment(index, "--config", config, *tries)
    assert found["winner"] == 1
    assert found["trials"][1]["difference_interval"][1] < 0
    assert found["trials"][2]["difference"] == 0
    assert found["test"]["winner"]["cost"] < found["test"]["in_force"]["cost"]
    assert config.read_text().startswith("# mine\n")
    assert tomllib.loads(config.read_text())["features"]["body"] is True
    assert "features.body=true" in report.read_text()


def test_in_force_is_the_model_in_force_and_never_judged_on_its_own_training_mail(index, tmp_path):
    config, trial = tmp_path / "mailsift.toml", ("--try", "training.regularisation=2")
    config.write_text(f"state_dir = '{tmp_path}'\n")
    found = experiment(index, "--config", config, *trial)
    result = mailsift("evaluate", "--config", config, "--index", index, "--test-part", "--json")
    assert found["test"]["in_force"].items() <= json.loads(result.stdout).items()
    assert found["test"]["in_force"]["cost"] > found["test"]["current_settings"]["cost"]
    assert "in force is the starter" in found["about"]["model"]

    assert mailsift("train", "--config", config, "--index", index).returncode == 0
    assert experiment(index, "--config", config, *trial)["test"]["in_force"] is None


def test_a_lead_within_the_noise_is_not_written(tmp_path):
    index = write_index(tmp_path, 34)
    config, text = tmp_path / "mailsift.toml", "[features]\nbody = false\npunctuation = false\n"
    config.write_text(text)
    tries = "--try", "features.body=true", "--write"
    found = experiment(index, "--config", config, *tries)
    assert (found["winner"], found["written"], config.read_text()) == (1, None, text)
    assert found["objections"] == ["its lead in cost on dev mail may be chance"]


@pytest.mark.parametrize(
    ("current", "in_force", "lost_to"),
    [(0.01, -0.01, ["current settings"]), (-0.01, 0.01, ["model in force"]), (0, 0, [])],
)
def test_a_loss_on_test_mail_is_an_objection(current, in_force, lost_to):
    test = {"winner": {"difference": current}, "winner_beside_in_force": {"difference": in_force}}
    found = objections({"difference": -0.15, "difference_interval": (-0.2, -0.1)}, test)
    assert found == [f"it cost more than the {other} on test mail" for other in lost_to]


def test_what_any_message_loads_at_first_use_is_not_timed(monkeypatch):
    spent, loaded = [], set()

    def judge(raw):
        spent.append(0.002 if raw in loaded else 0.047)
        loaded.add(raw)

    monkeypatch.setattr(trials, "time", SimpleNamespace(thread_time=lambda: sum(spent)))
    mail = [b"plain", b"plain", b"html", b"pdf"]
    assert trials.p99_ms(SimpleNamespace(judge=judge), mail) == pytest.approx(2)


def test_a_trial_that_lost_and_is_alone_within_a_limit_did_not_lead(index):
    trial = "--try", "features.body=false features.punctuation=false", "--from-scratch"
    sizes = [row["size_mb"] for row in experiment(index, *trial)["trials"]]
    found = experiment(index, *trial, "--max-size", sum(sizes) / 2)
    assert (found["winner"], found["best_without_limits"]) == (1, 0)
    assert found["objections"][0] == "it cost more than the current settings on dev mail"
    said = " ".join(as_text(experiment_report(found)).split())
    assert "was the only trial within the limits, but it cost more" in said
    assert "Trial 0 (current settings) did at least as well, but is over a limit: size." in said
    assert not {"led,", "lead", "weighted_error", "size_mb"} & {*said.split()}


def test_a_trial_over_a_limit_cannot_win(index):
    found = experiment(index, "--try", "training.learner=logistic", "--max-size", "0")
    assert (found["winner"], found["test"]) == (None, None)
    assert found["trials"][0]["unmet"] == ["size_mb"]


@pytest.mark.parametrize(
    ("trial", "cause"),
    [
        ("stemming", "expected features.KEY=VALUE"),
        ("features.steming=true", "did you mean 'features.stemming'"),
        ("training.regularisation=-1", "training.regularisation"),
        ("features.vocabulary=" + ",".join(map(str, range(99))), "more than 64 trials"),
    ],
)
def test_a_bad_trial_is_named(index, trial, cause):
    assert cause in refusal(mailsift("experiment", "--index", index, "--try", trial))


def test_too_little_mail_is_refused(tmp_path):
    assert "too little mail" in refusal(
        mailsift("experiment", "--index", write_corpus(tmp_path, range(5)))
    )
