"""The workbench's commands on real mail, and their reports in a browser."""

import json
import re
import tarfile

import pytest

from tests.support import needs
from tests.support.cli import mailsift
from tests.support.dashboard import Browser

CUT_TABLES = """document.querySelectorAll('details').forEach(each => each.open = true);
[document.documentElement, ...document.querySelectorAll('.table, td')]
  .filter(each => each.scrollWidth > each.clientWidth).map(each => each.innerText.slice(0, 80))"""


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """Some short messages of SpamAssassin's corpus, marked as if bogofilter had passed it."""
    folder, lines = tmp_path_factory.mktemp("mail"), []
    with tarfile.open(needs.shared("corpora", "spamassassin.tar.xz")) as archive:
        for number, member in enumerate(archive):
            step = 16 if member.name.startswith("easy") else 4
            if member.isfile() and member.size < 5000 and number % step == 0:
                first, _, rest = archive.extractfile(member).read().partition(b"\n")
                kept = b"" if first.startswith(b"From ") else first + b"\n"
                (folder / str(number)).write_bytes(b"X-Bogosity: Ham\n" + kept + rest)
                lines.append(f"{'spam' if member.name.startswith('spam') else 'ham'} {number}\n")
    (folder / "index").write_text("".join(lines))
    return folder / "index"


def answer(index, settings, *arguments):
    config = index.with_name("mailsift.toml")
    config.write_text(f"state_dir = '{index.parent}'\n{settings}\n")
    result = mailsift(*arguments, "--config", config, "--index", index, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


# These two train from scratch, since the starter has learned this mail already.
def test_too_much_regularisation_is_high_bias(index):
    settings = "training.regularisation = 10000"
    found = answer(index, settings, "diagnose", "--from-scratch")["conclusion"]
    assert found["problem"] == "high bias"
    advice = " ".join(found["advice"])
    assert "Lower training.regularisation" in advice
    assert "fewer features" not in advice


def test_mail_learned_by_heart_is_high_variance(index):
    found = answer(index, "training.regularisation = 0.01", "diagnose", "--from-scratch")
    assert found["conclusion"]["problem"] == "high variance"
    assert found["train_error"] < found["dev"]["weighted_error"] / 2
    assert "Lower" not in " ".join(found["conclusion"]["advice"])


@pytest.mark.parametrize(
    "command", ["evaluate", "tune", "diagnose", "compare", "experiment --try features.case=true"]
)
def test_a_report_says_what_it_describes_and_cuts_no_table(index, tmp_path, command):
    page = tmp_path / "report.html"
    settings = "decision.false_positive_cost = 7"
    about = answer(index, settings, *command.split(), "--report", page)["about"]
    assert "starter" in about["model"] or "shipped examples" in about["model"]
    assert str(index) in about["mail"]
    assert "good message costs 7" in about["costs"]
    with Browser(needs.program("chromium"), tmp_path / "profile") as browser:
        tree = browser.call("Page.getFrameTree")["frameTree"]
        browser.call("Page.setDocumentContent", frameId=tree["frame"]["id"], html=page.read_text())
        assert all(fact in browser.run("document.body.textContent") for fact in about.values())
        prose = browser.run("[...document.querySelectorAll('p, th, dt')].map(e => e.innerText)")
        assert [text for text in prose if re.search(r"`|weighted_error|\b1 \w+s\b", text)] == []
        for width in (360, 700, 1280):
            browser.screen(width, 800, "light")
            assert browser.run(CUT_TABLES) == []
