"""The systemd files, and a model's way from root's hands to the service's user."""

import json
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from mailsift.config.file import load_config
from mailsift.errors import MailsiftError
from mailsift.files import write_atomically
from tests.support import needs
from tests.support.cli import MAILSIFT, mailsift, write_corpus

SYSTEMD = needs.ROOT / "systemd"
UNIT = (SYSTEMD / "mailsift.service").read_text()


def analyze(*arguments):
    command = [needs.program("systemd-analyze"), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_unit_verifies(tmp_path):
    unit = tmp_path / "mailsift.service"
    unit.write_text(UNIT.replace("/usr/local/bin/mailsift", MAILSIFT))
    sockets = [shutil.copy(path, tmp_path) for path in SYSTEMD.glob("*.socket")]
    assert len(sockets) == 3
    result = analyze("verify", unit, *sockets)
    assert result.returncode == 0, result.stderr
    assert "mailsift" not in result.stderr


def test_the_unit_is_hardened():
    unit = SYSTEMD / "mailsift.service"
    result = analyze("security", "--offline=true", "--threshold=15", "--json=short", unit)
    assert result.returncode == 0, result
    assert json.loads(result.stdout)


def test_unit_settings_and_user_agree(tmp_path):
    (tmp_path / "etc").mkdir()
    sysusers = [needs.program("systemd-sysusers"), "--dry-run", f"--root={tmp_path}"]
    plan = subprocess.run([*sysusers, SYSTEMD / "mailsift.sysusers"], capture_output=True)
    assert plan.returncode == 0
    assert b"Creating user 'mailsift'" in plan.stderr
    assert {"User=mailsift", "StateDirectory=mailsift", "Type=notify"} <= set(UNIT.splitlines())
    assert load_config(SYSTEMD / "mailsift.toml").state_dir == "/var/lib/mailsift"


@pytest.fixture
def public():
    """A folder that other users can reach, which pytest's own is not."""
    needs.root()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture
def strict_umask():
    before = os.umask(0o077)
    yield
    os.umask(before)


def give(path, name, mode):
    user = pwd.getpwnam(name)
    os.chown(path, user.pw_uid, user.pw_gid)
    path.chmod(mode)


def can_read(name, path):
    user = pwd.getpwnam(name)
    identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
    return subprocess.run(["cat", path], capture_output=True, **identity).returncode == 0


def test_a_model_that_root_trains_is_for_the_services_user_alone(public):
    state = public / "state"
    state.mkdir()
    give(state, "daemon", 0o755)
    model = state / "models/site.safetensors"
    index = write_corpus(public / "mail", range(12))
    result = mailsift("train", "--from-scratch", "--index", index, "--model", model, umask=0o077)
    assert result.returncode == 0, result
    assert can_read("daemon", model)
    assert not can_read("nobody", model)


def test_training_before_the_service_ever_ran(public, strict_umask):
    write_atomically(public / "state/model", b"first")
    assert can_read("daemon", public / "state/model")


@pytest.mark.parametrize(("folder_mode", "mode"), [(0o755, 0o600), (0o2755, 0o640)])
def test_a_users_own_model_is_kept_from_the_other_users(public, folder_mode, mode):
    give(public, "daemon", folder_mode)
    os.seteuid(pwd.getpwnam("daemon").pw_uid)
    try:
        write_atomically(public / "model", b"private")
    finally:
        os.seteuid(0)
    assert can_read("daemon", public / "model")
    assert not can_read("nobody", public / "model")
    assert (public / "model").stat().st_mode & 0o777 == mode


def test_a_replaced_file_keeps_the_access_that_the_admin_gave_it(public, strict_umask):
    model = public / "model"
    model.touch()
    give(model, "daemon", 0o600)
    write_atomically(model, b"second")
    assert can_read("daemon", model)
    assert not can_read("nobody", model)


def test_root_follows_its_own_link_but_not_the_services(public):
    target, link = public / "target", public / "model"
    link.symlink_to("target")
    write_atomically(link, b"through")
    assert link.is_symlink()
    os.lchown(link, pwd.getpwnam("daemon").pw_uid, -1)
    write_atomically(link, b"instead")
    assert (target.read_bytes(), link.read_bytes()) == (b"through", b"instead")


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    model = tmp_path / "model"
    model.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(MailsiftError, match="No space left"):
        write_atomically(model, b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
