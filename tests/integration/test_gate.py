"""The gate before `train`, the safety of the model's files, and the nightly run over folders."""

import dataclasses
import itertools
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from mailsift.admin import checkup
from mailsift.config.file import load_config
from mailsift.errors import MailsiftError
from mailsift.learning import fingerprints
from mailsift.learning.gate import try_out
from mailsift.learning.material import read_mail
from mailsift.learning.model_versions import changing_model
from mailsift.learning.publishing import put_in_force, train_for_site
from mailsift.learning.retrain import refit, retrain, roll_back
from mailsift.learning.sampler import key_of_example, packed
from mailsift.model.file import dump_model, parse_model
from mailsift.model.seen import Seen, short_keys
from mailsift.pipeline import open_model
from mailsift.service.live import Live
from mailsift.sources.labelled import Listing
from mailsift.store.database import Store
from mailsift.store.samples import add_samples, stored_samples
from tests.support.cli import letter, mailsift, model_bytes, refusal, write_corpus
from tests.support.made_mail import examples


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "c.toml").write_text('state_dir = "state"\ndns.enabled = false\n')
    return tmp_path / "c.toml"


def install(config, *files):
    with changing_model(config, wait=True) as models:
        for file in files:
            models.install(file)


def test_swapped_classes_are_refused_unless_forced(tmp_path, settings):
    write_corpus(tmp_path, range(20))
    config, ham, spam = load_config(settings), tmp_path / "ham", tmp_path / "spam"
    train = "train", "--config", settings
    assert mailsift(*train, "--ham", ham, "--spam", spam).returncode == 0
    before = config.model_path.read_bytes()
    swapped = *train, "--ham", spam, "--spam", ham
    for options in ((), ("--from-scratch",)):
        assert "swapped" in refusal(mailsift(*swapped, *options))
        assert config.model_path.read_bytes() == before
    assert mailsift(*swapped, "--force").returncode == 0
    assert config.model_path.read_bytes() != before


def test_one_class_alone_prints_no_figures_for_the_other(tmp_path, settings):
    write_corpus(tmp_path, range(3))
    said = mailsift("train", "--config", settings, "--ham", tmp_path / "ham").stdout.decode()
    assert "Ham tagged, of 3" in said
    assert "Spam caught" not in said


# Dies at the given one of its calls that make a file lasting or rename it.
KILLED = """
import itertools, os, pathlib, signal, sys
from mailsift.config.file import load_config
from mailsift.learning.model_versions import changing_model
steps = itertools.count()
def mortal(call):
    def step(*arguments):
        if next(steps) == int(sys.argv[2]):
            os.kill(os.getpid(), signal.SIGKILL)
        return call(*arguments)
    return step
os.replace, os.fsync = mortal(os.replace), mortal(os.fsync)
with changing_model(load_config(pathlib.Path(sys.argv[1])), True) as models:
    models.install(sys.stdin.buffer.read())
"""


def test_a_kill_at_any_step_keeps_a_model_and_its_rollback(settings):
    config, found = load_config(settings), set()
    for step in itertools.count():
        install(config, model_bytes(11), model_bytes(12))
        command = [sys.executable, "-c", KILLED, settings, str(step)]
        status = subprocess.run(command, input=model_bytes(13)).returncode
        if not status:
            break
        assert status == -signal.SIGKILL
        found.add((open_model(config).ham, roll_back(config).ham))
    assert found == {(12, 11), (13, 12)}


def test_a_full_disk_keeps_a_model_and_its_rollback(tmp_path, settings):
    config, old, state = load_config(settings), model_bytes(12), tmp_path / "state"
    state.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", state]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a small disk cannot be mounted here")
    try:
        install(config, model_bytes(11), old)
        # Room for a copy of the model in force, but not for the new one.
        (state / "filler").write_bytes(bytes(shutil.disk_usage(state).free - 2 * len(old) - 8192))
        with pytest.raises(MailsiftError, match="No space"):
            install(config, old * 5)
        assert (open_model(config).ham, roll_back(config).ham) == (12, 11)
    finally:
        subprocess.run(["umount", state], check=True)


def test_a_missing_model_is_never_silently_the_starter(settings):
    config, options = load_config(settings), ("--config", settings)
    install(config, model_bytes())
    for file in config.model_path.parent.glob("model.*"):
        file.unlink()
    assert "is missing" in refusal(mailsift("check", *options, "-", stdin=letter(True)))
    assert b"is missing" in mailsift("filter", *options, stdin=letter(True)).stderr
    assert "is missing" in refusal(mailsift("retrain", *options))
    assert checkup._model(config, None).status == "failed"
    live = Live(settings, None)
    live.reload(force=True)
    assert "is missing" in live.problems["model"]
    with Store(config.store_place) as store:
        assert refit(store, config, examples(20)).event == "rebuilt"
    assert not open_model(config).starter
    assert mailsift("rollback", "--starter", *options).returncode == 0
    assert open_model(config).starter


def test_doctor_fails_a_model_that_catches_nothing(settings):
    config, model = load_config(settings), parse_model(model_bytes())
    install(config, model_bytes())
    assert checkup._model(config, None).status == "ok"
    blind = model.held_out._replace(scores=model.held_out.scores - 100)
    install(config, dump_model(dataclasses.replace(model, held_out=blind)))
    assert "catches 0 of" in checkup._model(config, None).detail


def test_the_nightly_run_follows_the_folders(tmp_path, settings, monkeypatch):
    settings.write_text(settings.read_text() + 'training.mailboxes = ["mail"]\n')
    config, mail, files = load_config(settings), examples(8), []
    inbox, junk = tmp_path / "mail/cur", tmp_path / "mail/.Junk/cur"
    for number, each in enumerate(mail):
        files.append((junk if each.spam else inbox) / f"{1_700_000_000 + number}.x:2,S")
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        files[-1].write_bytes(each.raw)
    expected = {key_of_example(each): each.spam for each in mail}

    def labels():
        with Store(config.store_place) as store:
            return {each.name: each.spam for each in stored_samples(store)}

    assert retrain(config).event != "skipped"
    assert labels() == expected
    read, real = [], Listing.read
    monkeypatch.setattr(Listing, "read", lambda own, entry: read.append(entry) or real(own, entry))
    assert "Nothing is new" in retrain(config).message
    os.rename(files[0], junk / files[0].name)
    files[1].unlink()  # spam
    files[2].unlink()  # ham
    assert retrain(config).event != "skipped"
    del expected[key_of_example(mail[2])]
    assert labels() == expected | {key_of_example(mail[0]): True}
    assert len(read) == 1

    monkeypatch.setattr(fingerprints, "STARTER_PATH", settings)  # as from a new release
    assert retrain(config).event != "skipped"
    unit = mailsift("setup", "systemd", "--config", settings).stdout.decode()
    assert unit.count("AmbientCapabilities=CAP_DAC_READ_SEARCH") == 1
    assert f"BindReadOnlyPaths={tmp_path}/mail\n" in unit


def test_the_sample_stays_bounded_and_mostly_recent(tmp_path):
    spam = examples(200)[1::2]
    with Store(str(tmp_path)) as store:
        for start in range(0, 100, 10):
            add_samples(store, [packed(each, 0) for each in spam[start : start + 10]], most=20)
        places = [[each.raw for each in spam].index(kept.raw) for kept in stored_samples(store)]
    assert places[4:] == list(range(84, 100))
    assert places[0] < 60


def test_spam_that_hides_among_the_ham_does_not_refuse_a_better_model(settings):
    config, mail = load_config(settings), examples(600, clear=0.12)
    misfiled = [each._replace(spam=False) for each in mail[121:181:2]]
    trained = train_for_site([*mail[::2], *mail[1:121:2], *misfiled], config)
    decision = put_in_force(trained, config, dry=True)
    assert decision.trial.after.caught > decision.trial.before.caught
    assert decision.objection == ""


@pytest.mark.parametrize(("newly_tagged", "refused"), [(1, False), (4, False), (5, True)])
def test_only_a_model_that_is_clearly_worse_is_refused(settings, newly_tagged, refused):
    config, current = load_config(settings), parse_model(model_bytes())
    mail = read_mail(examples(200), config)
    keys, first = np.unique(short_keys(mail.keys), return_index=True)

    def having_tagged(count):
        scores = np.where(mail.corpus.spam, 20.0, -20.0)
        scores[: 2 * count : 2] = 20
        return dataclasses.replace(current, seen=Seen(keys, scores[first], scores[first]))

    trial = try_out(having_tagged(newly_tagged), having_tagged(0), [mail], config)
    assert (trial.after.tagged, bool(trial.objection)) == (newly_tagged, refused)


def test_a_huge_file_in_a_maildir_is_named_and_skipped(tmp_path, settings):
    (inbox := tmp_path / "mail/cur").mkdir(parents=True)
    for number, each in enumerate(examples(6)):
        (inbox / f"{number}:2,S").write_bytes(each.raw)
    os.truncate(inbox / "0:2,S", 3 << 30)
    done = mailsift("train", "--config", settings, "--ham", tmp_path / "mail")
    assert done.returncode == 0
    assert b"0:2,S: larger than any mail" in done.stdout + done.stderr
