import csv
import json
import subprocess
from importlib.metadata import version

import pytest

from mailsift.cli.main import COMMANDS, cli
from tests.support.cli import MAILSIFT, letter, mailsift, model_bytes, refusal, write_corpus
from tests.support.needs import ROOT


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_bytes(model_bytes())
    return path


def test_version():
    assert mailsift("--version").stdout.decode() == f"mailsift {version('mailsift')}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_takes_config_and_model_and_is_documented(name):
    options = {option.opts[0] for option in cli.get_command(None, name).params}
    assert {"--config", "--model"} <= options
    page = (ROOT / "docs/reference/commands.md").read_text()
    assert f"## {name}\n" in page
    assert [o for o in options if o.startswith("--") and o not in page] == []


def test_train_then_evaluate(tmp_path):
    write_corpus(tmp_path / "old", range(20))
    index = write_corpus(tmp_path / "new", range(100, 105))
    index.write_text(index.read_text() + "spam ham/100.eml adult\nham spam/100.eml\n")
    config = tmp_path / "mailsift.toml"
    config.write_text("[decision]\nthreshold = 1.8\n")
    mail = ["--ham", tmp_path / "old/ham", "--spam", tmp_path / "old/spam"]
    trained = mailsift("train", "--config", config, "--from-scratch", *mail)
    assert b"20 ham and 20 spam" in trained.stdout, trained
    assert (tmp_path / "state/model.safetensors").is_file()

    scores = tmp_path / "scores.tsv"
    result = mailsift(
        "evaluate", "--config", config, "--index", index, "--json", "--scores", scores
    )
    figures = json.loads(result.stdout)
    assert (figures["false_positives"], figures["false_negatives"], figures["cost"]) == (1, 1, 19)
    assert figures["weighted_error"] == pytest.approx(19 / 12)
    assert figures["precision"] == figures["recall"] == pytest.approx(5 / 6)
    rows = list(csv.DictReader(scores.read_text().splitlines(), delimiter="\t"))
    assert [row["path"] for row in rows] == [x.split()[1] for x in index.read_text().splitlines()]
    assert (rows[-1]["label"], rows[-1]["verdict"]) == ("ham", "spam")
    checked = mailsift("check", "--config", config, "--json", tmp_path / "new/ham/100.eml")
    assert float(rows[0]["score"]) == json.loads(checked.stdout)["score"]


def test_training_from_scratch_on_one_class_leaves_the_model_alone(tmp_path, model):
    write_corpus(tmp_path, range(12))
    train = "train", "--from-scratch", "--model", model
    assert "spam" in refusal(mailsift(*train, "--ham", tmp_path / "ham"))
    assert model.read_bytes() == model_bytes()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("check gone", "gone: no such file"),
        ("check .", "no messages"),
        ("check - -", "only once"),
        ("check - --model gone", "gone: no such model"),
        ("check - --config gone", "gone: No such file"),
        ("evaluate --index gone", "gone: No such file"),
        ("evaluate --ham - --scores gone/scores", "cannot write gone/scores"),
        ("train", "no mail given"),
        ("train --ham - --model .", "not a regular file"),
    ],
)
def test_a_slip_gets_one_line_and_exit_2(tmp_path, arguments, complaint):
    assert complaint in refusal(mailsift(*arguments.split(), cwd=tmp_path, stdin=letter(False, 1)))


def test_check_exits_1_only_for_spam_and_its_reasons_add_up(model):
    assert mailsift("check", "--model", model, "-", stdin=letter(False, 99)).returncode == 0
    separator = b"From a@b Mon Jan  5 10:00:00 2026\n"
    mbox = b"".join(separator + letter(spam, 99) + b"\n" for spam in (True, False))
    result = mailsift("check", "--model", model, "--json", "--explain", "-", stdin=mbox)
    assert result.returncode == 1
    spam, ham = map(json.loads, result.stdout.splitlines())
    assert set(spam) == {"source", "spam", "score", "probability", "threshold", "reasons"}
    assert (spam["source"], spam["spam"], ham["spam"]) == ("-:1", True, False)
    assert sum(r["points"] for r in spam["reasons"]) == pytest.approx(spam["score"], abs=0.01)


def test_the_starter_scores_a_bare_message_and_a_hostile_name_stays_text(tmp_path):
    (tmp_path / "a\x1b[2J\nb").write_bytes(b"Subject:")
    result = mailsift("check", "--explain", tmp_path)
    assert result.returncode in (0, 1)
    assert b"a\\x1b[2J\\nb\n" in result.stdout


def test_a_saved_message_scores_as_a_clean_one_and_an_empty_one_is_an_error(model):
    def check(raw):
        return mailsift("check", "--explain", "--model", model, "-", stdin=raw)

    raw = letter(True, 99)
    clean = check(raw)
    assert clean.returncode == 1
    for saved in (b"\n" + raw, raw.decode().replace("\n", "\r\n").encode("utf-16")):
        assert check(saved).stdout == clean.stdout
    assert "empty or blank" in refusal(check(b""))


def test_filter_leaves_a_leading_blank_line_to_end_the_header(model):
    raw = b"\n" + letter(True, 99)
    assert mailsift("filter", "--model", model, stdin=raw).stdout.endswith(b"\n" + raw)


def test_filter_tags_below_the_mbox_line_and_changes_nothing_else(model):
    separator, raw = b"From a@b Mon Jan  5 10:00:00 2026\n", letter(True, 99) + b"\xff\0"
    result = mailsift("filter", "--model", model, stdin=separator + b"X-Spam-Status: No\n" + raw)
    assert result.returncode == 0
    assert result.stdout.startswith(separator + b"X-Spam")
    assert result.stdout.endswith(raw)
    assert result.stdout.count(b"X-Spam-Status: ") == result.stdout.count(b"Status: Yes") == 1


@pytest.mark.parametrize(
    "arguments", ["--model gone", "--model junk", "--config junk", "--config hasty", "--typo"]
)
def test_filter_passes_the_message_on_whatever_fails(tmp_path, arguments):
    (tmp_path / "junk").write_text("not what it should be")
    (tmp_path / "hasty").write_text("dns.enabled = false\nlimits.scan_time = 1e-6")
    forged = b"X-Spam-Status: No, score=-9.0\n" + letter(True)
    result = mailsift("filter", *arguments.split(), stdin=forged, cwd=tmp_path)
    status = b"X-Spam-Status: No, unscanned=%s\n" % (
        b"timeout" if "hasty" in arguments else b"error"
    )
    assert (result.returncode, result.stdout) == (0, status + letter(True))
    assert result.stderr.count(b"\n") == 1


def test_filter_asks_for_a_retry_if_it_cannot_write():
    with open("/dev/full", "wb") as full:
        result = subprocess.run([MAILSIFT, "filter"], input=letter(False), stdout=full)
    assert result.returncode == 75
