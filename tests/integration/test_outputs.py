"""No command writes over a file that it reads, and a report names the mail that was skipped."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from mailsift.cli.main import cli
from tests.support.cli import letter, model_bytes, write_corpus

INPUTS = {
    "mailsift.toml": "the config file",
    "blocked": "a list that the config file names",
    "model": "the model",
    "state/store.sqlite": "the store",
    "index": "an index of the mail",
    "empty.mbox": "a source of the mail",
    "ham/0.eml": "holds mail",
    "box/cur/1:2,S": "holds mail",
}
SETTINGS = 'model = "model"\ndns.enabled = false\nsenders.block = ["file:blocked"]\n'
MAIL = "--index index --spam empty.mbox --mailbox box"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus(tmp_path, range(2))
    for name, content in {
        "mailsift.toml": SETTINGS.encode(),
        "blocked": b"pest.example\n",
        "model": model_bytes(),
        "state/store.sqlite": b"",
        "empty.mbox": b"",
        "box/cur/1:2,S": letter(False),
    }.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


def run(line):
    return CliRunner().invoke(cli, [*line.split(), "--config", "mailsift.toml"])


def refusal(line):
    """It leaves every file as it was."""

    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before, result = files(), run(line)
    assert (result.exit_code, files()) == (2, before)
    return result.stderr


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("link", [None, Path.symlink_to, Path.hardlink_to])
def test_an_input_is_not_written_by_any_name(name, link):
    if link:
        link(Path("other"), name)
    for option in ("--report", "--scores"):
        assert INPUTS[name] in refusal(f"evaluate {MAIL} {option} {'other' if link else name}")


@pytest.mark.parametrize(
    "command",
    [
        *(f"{name} {MAIL} --report" for name in ("tune", "diagnose", "experiment", "compare")),
        "tune --report",
        f"train {MAIL} --model",
        "serve --log-file",
        "serve --pid-file",
    ],
)
def test_every_command_that_writes_a_named_file_checks_it(command):
    assert "that is a list that the config file names" in refusal(f"{command} blocked")


def test_files_that_do_not_exist_yet_are_kept_apart_too():
    Path("here").symlink_to(".")
    assert "that is the report" in refusal(f"evaluate {MAIL} --report new --scores here/new")
    assert "that is the store" in refusal(f"evaluate {MAIL} --scores state/store.sqlite-wal")


def test_an_earlier_output_is_replaced_even_beside_the_mail():
    line = "evaluate --mailbox box --report box/report.html --scores box/scores"
    assert [run(line).exit_code for _ in range(2)] == [0, 0]


def test_a_model_is_not_taken_for_mail():
    Path("model").write_bytes(model_bytes()[:64] + b"\nto: chance\n")
    assert run("train --index index --model model").exit_code == 0


def test_the_page_and_the_json_name_each_skipped_file():
    for name in ("ham/a.png", "ham/b.png"):
        Path(name).write_bytes(b"\x89PNG")
    found = json.loads(run("evaluate --ham ham --spam spam --json --report page").stdout)
    assert [each["source"] for each in found["skipped"]] == ["ham/a.png", "ham/b.png"]
    page = Path("page").read_text()
    for words in ("leave out 2 files or folders", "ham/a.png", "ham/b.png", "a picture or a PDF"):
        assert words in page
