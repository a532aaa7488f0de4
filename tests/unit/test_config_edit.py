"""Writing settings leaves the rest of the admin's file alone."""

import os

import pytest

from mailsift.config.edit import write_settings
from mailsift.config.file import load_config
from mailsift.errors import MailsiftError
from tests.support import needs


@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("", "\r"), ("\ufeff", "\r\n")])
def test_only_the_value_changes(tmp_path, bom, newline):
    text = bom + '# ours\n[decision]\nthreshold = "auto"  # why\n'.replace("\n", newline)
    real, link = tmp_path / "real.toml", tmp_path / "link.toml"
    real.write_bytes(text.encode())
    real.chmod(0o600)
    link.symlink_to(real)
    assert write_settings(link, {"decision.threshold": 6.5}) == link
    assert real.read_bytes() == text.replace('"auto"', "6.5").encode()
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "text",
    [
        "",
        "state_dir = 's'",
        "decision.false_positive_cost = 5\nstate_dir = 's'\n",
        "decision = { false_positive_cost = 5 }\n",
        "[decision.miss_cost]\nadult = 3\n[dns]\nenabled = false",
        "[decision]\n[dns]\n[decision.miss_cost]\nadult = 3\n",
    ],
)
def test_missing_keys_are_added_however_the_table_is_spelled(tmp_path, text):
    path = tmp_path / "mailsift.toml"
    path.write_text(text)
    before = load_config(path)
    write_settings(path, {"decision.threshold": 4.0, "decision.miss_cost.phishing": 7})
    after = load_config(path)
    assert (after.decision.threshold, after.decision.miss_cost["phishing"]) == (4.0, 7)
    assert (after.state_dir, after.dns) == (before.state_dir, before.dns)


@pytest.mark.parametrize(
    "own", ["[decision]\n", "[decision]\nspam_share = 0.5\n", "decision.spam_share = 0.5\n", ""]
)
@pytest.mark.parametrize("gap", ["", "\n"])
@pytest.mark.parametrize("header", ["[dns]", "[decision.miss_cost]"])
def test_a_comment_stays_with_the_table_below_it(tmp_path, own, gap, header):
    path, commented = tmp_path / "mailsift.toml", f"# Two lines\n# on this table.\n{header}\n"
    path.write_text(own + gap + commented)
    write_settings(path, {"decision.threshold": 4.0, "decision.false_positive_cost": 3})
    assert commented in path.read_text()
    decision = load_config(path).decision
    assert (decision.threshold, decision.false_positive_cost) == (4.0, 3)


@pytest.mark.parametrize("change", [{"decision.threshold": "high"}, {"state_dir.count": 1}])
def test_a_bad_change_is_refused_and_nothing_is_written(tmp_path, change):
    path = tmp_path / "mailsift.toml"
    path.write_text("state_dir = 's'\n")
    with pytest.raises(MailsiftError, match=next(iter(change))):
        write_settings(path, change)
    assert path.read_text() == "state_dir = 's'\n"


def test_without_a_file_it_says_so(monkeypatch, tmp_path):
    monkeypatch.delenv("MAILSIFT_CONFIG", raising=False)
    monkeypatch.setattr("mailsift.config.file.SYSTEM_CONFIG", tmp_path / "none")
    with pytest.raises(MailsiftError, match="--config"):
        write_settings(None, {"state_dir": "s"})


def test_root_keeps_the_owner_in_another_users_folder(tmp_path):
    needs.root()
    path = tmp_path / "mailsift.toml"
    path.write_text("")
    path.chmod(0o604)
    os.chown(path, 11, 12)
    os.chown(tmp_path, 21, 22)
    write_settings(path, {"state_dir": "s"})
    found = path.stat()
    assert (found.st_uid, found.st_gid, found.st_mode & 0o777) == (11, 12, 0o604)
