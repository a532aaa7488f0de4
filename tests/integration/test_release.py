"""What each release stored opens whole, and means the same. This test outlives every change."""

import base64
import json
import shutil

import pytest

from tests.support.cli import mailsift
from tests.support.needs import ROOT

RELEASE = ROOT / "tests/data/release"


@pytest.fixture(params=["schema-2", "schema-7"])
def stored(request):
    return RELEASE / request.param


@pytest.fixture
def answers(stored):
    return json.loads((stored / "answers.json").read_text())


@pytest.fixture
def run(tmp_path, stored):
    (tmp_path / "state").mkdir()
    for name in ("model.safetensors", "store.sqlite"):
        shutil.copy(stored / name, tmp_path / "state")
    (config := tmp_path / "mailsift.toml").write_text("dns.enabled = false\n")

    def run(command, *arguments):
        result = mailsift(command, "--config", config, *arguments, cwd=RELEASE / "mail")
        assert result.returncode < 2, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    return run


def test_the_model_gives_the_same_scores(run, answers, tmp_path):
    (tmp_path / "state/store.sqlite").unlink()
    verdicts = run("check", "--json", *(f"{name}.eml" for name in answers["scores"]))
    assert [each["score"] for each in verdicts] == pytest.approx(
        list(answers["scores"].values()), abs=1e-3
    )
    assert {each["threshold"] for each in verdicts} == {answers["threshold"]}


@pytest.mark.parametrize(
    ("user", "spam"),
    [("sam@example.test", [False, None, True]), ("sam", [None, True, True])],
)
def test_the_lessons_hold(run, stored, answers, user, spam):
    names = ("rescued", "reported", "site")
    verdicts = run("check", "--json", "--user", user, *(f"{name}.eml" for name in names))
    for name, verdict, taught in zip(names, verdicts, spam, strict=True):
        if taught is not None:
            assert verdict["spam"] == taught
            # Only the later model has been retrained on its lessons.
            by_model = answers["scores"][name] >= answers["threshold"]
            assert (by_model == taught) == (stored.name == "schema-7" and name != "reported")


def test_the_journal_and_the_rest_are_whole(run, answers):
    rows = run("data", "--export", "sam@example.test")
    journal = [[r["subject"], r["verdict"], r["score"]] for r in rows if r["table"] == "journal"]
    assert journal == answers["journal"]
    lessons = {base64.b64decode(row["mail"]) for row in rows if row["table"] == "lessons"}
    assert (RELEASE / "mail/rescued.eml").read_bytes() in lessons
    assert "ann@example.org" in [row.get("value") for row in rows]


def test_its_samples_serve_for_retraining(run):
    (outcome,) = run("retrain", "--json")
    assert outcome["event"] != "skipped"
    assert min(outcome["ham"], outcome["spam"]) >= 30
