"""Retraining, its gate, rollback and rebuilding."""

import json
import random
import re
import shutil
import subprocess

import pytest

from mailsift.config.settings import Config, Features, Training
from mailsift.learning.fingerprints import digest_of
from mailsift.learning.model_versions import changing_model
from mailsift.learning.publishing import put_in_force, train_for_site
from mailsift.learning.retrain import record_rollback, refit, retrain, roll_back
from mailsift.learning.sampler import Sampler
from mailsift.learning.teacher import Teacher
from mailsift.mail.values import Example
from mailsift.model import file
from mailsift.pipeline import Pipeline, open_model
from mailsift.store.database import Store
from mailsift.store.history import entries, refusals_since
from mailsift.store.samples import replace_samples, stored_samples
from tests.support import needs
from tests.support.cli import MAILSIFT, mailsift, model_bytes, refusal, write_corpus
from tests.support.dashboard import Dashboard
from tests.support.made_mail import examples, message, pitch, signing_up, words


def site(folder, mail=None, most=2500, from_scratch=True):
    config, sampler = Config(state_dir=str(folder / "state")), Sampler(most)
    trained = train_for_site(mail or examples(200), config, from_scratch, sampler=sampler)
    assert not put_in_force(trained, config).objection
    (folder / "c.toml").write_text(f'state_dir = "{config.state_dir}"\ndns.enabled = false\n')
    return config


def teach(config, mail, spam, user=""):
    with Store(config.state_dir) as store:
        teacher = Teacher(store, Pipeline(config, open_model(config)))
        for raw in mail:
            teacher.teach(raw, spam, user, "learn")


def tagged(config, mail):
    pipeline = Pipeline(config, open_model(config))
    return sum(pipeline.judge(raw).spam for raw in mail)


def events(config):
    with Store(config.state_dir) as store:
        return [entry.event for entry in reversed(entries(store))]


def campaign(count, seed):
    rng, own = random.Random(seed), ["yacht", "timeshare", "resort", "cruise", "cabin", "voyage"]
    texts = (f"{words(rng, False, 12)} {' '.join(rng.choices(own, k=25))}" for _ in range(count))
    return [message(text) for text in texts]


def test_lessons_reach_the_model_and_rollback_holds(tmp_path):
    config = site(tmp_path)
    first = config.model_path.read_bytes()
    assert "Nothing is new" in retrain(config).message
    assert tagged(config, campaign(20, 2)) == 0
    teach(config, campaign(20, 1), True)
    outcome = json.loads(mailsift("retrain", "--json", "--config", tmp_path / "c.toml").stdout)
    assert outcome["event"] == "retrained"
    assert tagged(config, campaign(20, 2)) == 20
    assert len(open_model(config).held_out.scores) == 200  # no lesson sets the threshold
    assert "Nothing is new" in retrain(config).message

    assert mailsift("rollback", "--config", tmp_path / "c.toml").returncode == 0
    teach(config, campaign(1, 3), True)
    assert "rolled back" in retrain(config).message
    assert config.model_path.read_bytes() == first
    assert events(config) == ["trained", "retrained", "rolled back"]


def test_a_site_that_never_trained_is_retrained_from_its_lessons(tmp_path):
    config = Config(state_dir=str(tmp_path))
    before = tagged(config, campaign(20, 2))
    teach(config, campaign(20, 1), True)
    outcome = retrain(config)
    assert (outcome.event, outcome.lessons) == ("retrained", 20)
    assert tagged(config, campaign(20, 2)) > before


def test_train_keeps_what_the_lessons_taught(tmp_path):
    teach(site(tmp_path), campaign(20, 1), True)
    assert tagged(site(tmp_path), campaign(20, 2)) == 20


def test_a_hostile_user_junks_nobody_elses_mail(tmp_path):
    config = site(tmp_path)
    teach(config, [each.raw for each in examples(400, 1)[::2]], True, "hostile@example.test")
    teach(config, campaign(10, 1), True)
    others = [each.raw for each in examples(1000, 2)[::2]]
    before = tagged(config, others)
    outcome = retrain(config)
    assert (outcome.event, outcome.left_out) == ("retrained", 200)
    assert tagged(config, others) <= before


def test_a_lesson_overrules_a_sample(tmp_path):
    config = site(tmp_path)
    teach(config, [examples(1)[0].raw], True)
    outcome = retrain(config)
    assert (outcome.ham, outcome.spam) == (99, 101)


def test_an_unrelated_lesson_does_not_end_the_protection_of_a_regular_sender(tmp_path):
    def letter(number):
        return pitch(number).raw.replace(b"a%d@gmail.com" % number, b"stories@quorvale.com")

    mail = [*examples(120), *(Example("", letter(number), False) for number in range(4))]
    config = site(tmp_path, mail, from_scratch=False)
    teach(config, campaign(1, 1), True, "ann")
    outcome = retrain(config)
    assert (outcome.event, outcome.left_out) == ("retrained", 0)
    assert not tagged(config, [letter(99)])


def test_whoever_junks_good_mail_in_a_followed_folder_is_named_and_holds_nobody_up(tmp_path):
    filed = [("ann", each.spam, each.raw) for each in examples(60)]
    filed += [("bob", True, signing_up(number)) for number in range(100)]
    for number, (user, spam, raw) in enumerate(filed):
        home = tmp_path / "mail/example.test" / user / "Maildir"
        for folder in ("cur", ".Junk/cur"):
            (home / folder).mkdir(parents=True, exist_ok=True)
        (home / (".Junk/cur" if spam else "cur") / f"{number}:2,S").write_bytes(raw)
    training = Training(mailboxes=(str(tmp_path / "mail"),))
    outcome = retrain(config := Config(state_dir=str(tmp_path / "state"), training=training))
    assert outcome.event == "retrained"
    assert "what bob filed" in outcome.message
    assert not tagged(config, [signing_up(100)])


def test_everyones_copy_of_one_message_has_a_vote(tmp_path):
    (raw,), config = campaign(1, 1), Config(state_dir=str(tmp_path))
    copies = [Example("", raw, number < 4, owner=f"user{number}") for number in range(5)]
    with Store(config.state_dir) as store:
        assert refit(store, config, examples(60) + copies).left_out == 1
    assert tagged(config, [raw])


def test_lessons_alone_do_not_replace_a_model_whose_mail_was_not_kept(tmp_path):
    config = Config(state_dir=str(tmp_path))
    config.model_path.write_bytes(model_bytes())
    teach(config, campaign(5, 1), True)
    assert retrain(config).event == "skipped"


def test_a_model_of_far_more_mail_is_not_replaced_by_a_worse_one(tmp_path):
    config = site(tmp_path, examples(800, clear=0.12), most=12)
    before = config.model_path.read_bytes()
    teach(config, campaign(5, 1), True)
    assert retrain(config).event == "refused"
    assert config.model_path.read_bytes() == before
    assert events(config) == ["trained", "refused"]


def test_the_history_shows_a_refused_training_and_marks_the_model_in_force(tmp_path):
    def history():
        with Dashboard(config.state_dir) as dashboard:
            dashboard.sign_in()
            rows = dashboard.ask("/models").text.split('<div class="entry row wide"')[1:]
        return [(re.search(r'badge \w+">(.*?)<', row)[1], "In force:" in row) for row in rows]

    config = site(tmp_path)
    swapped = [each._replace(spam=not each.spam) for each in examples(200)]
    assert put_in_force(train_for_site(swapped, config, True, sampler=Sampler()), config).objection
    assert history() == [("refused", False), ("trained", True)]
    assert retrain(config).message == "Nothing is new since the last training."
    with Store(config.state_dir) as store:
        assert entries(store)[0].digest == digest_of(open_model(config))
        with store.writing() as db:
            db.execute("UPDATE models SET digest = ''")
        assert history()[1] == ("trained", True)
        assert not refusals_since(store, 0)  # whoever ran it was told, and needs no alert

    teach(config, campaign(1, 1), True)
    assert retrain(config).message.endswith(" samples and 1 lesson.")
    assert history() == [("retrained", True), ("refused", False), ("trained", False)]
    record_rollback(config, roll_back(config))
    assert [event for event, in_force in history() if in_force] == ["rolled back"]


def test_a_model_of_other_features_is_rebuilt(tmp_path, monkeypatch):
    model = open_model(config := site(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(file, "FEATURE_VERSION", 0)
        config.model_path.write_bytes(file.dump_model(model))
    with pytest.raises(file.StaleModelError):
        open_model(config)
    assert retrain(config).event == "rebuilt"
    assert tagged(config, [each.raw for each in examples(20, 5)]) == 10


def test_changed_feature_settings_go_through_the_gate(tmp_path):
    config = site(tmp_path)
    teach(config, campaign(20, 1), True)
    changed = Config(state_dir=config.state_dir, features=Features(stemming=True))
    assert retrain(changed).event == "retrained"
    assert open_model(changed).features.stemming


def test_one_retrain_at_a_time(tmp_path):
    config = site(tmp_path)
    with changing_model(config, wait=False):
        assert "Another retrain" in retrain(config).message


def test_the_sample_is_bounded_and_spread_over_time(tmp_path):
    mail, sampler = examples(600), Sampler(40)
    assert list(sampler.watch(mail)) == mail
    with Store(str(tmp_path)) as store:
        replace_samples(store, sampler.drawn())
        places = [[each.raw for each in mail].index(kept.raw) for kept in stored_samples(store)]
    assert (len(places), sum(place % 2 for place in places)) == (80, 40)
    assert places == sorted(places)
    assert {place // 100 for place in places} == set(range(6))


def test_train_needs_no_store(tmp_path):
    index, state = write_corpus(tmp_path, range(12)), tmp_path / "state"
    (tmp_path / "c.toml").write_text(f'state_dir = "{state}"\n')
    options = "--config", tmp_path / "c.toml"
    assert mailsift("train", *options, "--index", index, "--model", tmp_path / "m").returncode == 0
    result = mailsift("retrain", *options)
    assert (result.returncode, b"Too little" in result.stdout) == (0, True)
    assert "no earlier model" in refusal(mailsift("rollback", *options))
    assert not state.exists()
    (state / "store.sqlite").mkdir(parents=True)
    result = mailsift("train", *options, "--index", index)
    assert (result.returncode, b"warning" in result.stderr) == (0, True)
    assert file.load_model(state / "model.safetensors").ham == 12


def test_systemd_accepts_the_timer(tmp_path):
    service = tmp_path / "mailsift-retrain.service"
    text = (needs.ROOT / "systemd" / service.name).read_text()
    service.write_text(text.replace("/usr/local/bin/mailsift", MAILSIFT))
    timer = shutil.copy(needs.ROOT / "systemd/mailsift-retrain.timer", tmp_path)
    command = [needs.program("systemd-analyze"), "verify", service, timer]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "mailsift" in result.stderr) == (0, False), result.stderr


def test_damaged_samples_and_lessons_are_named_and_left_out(tmp_path):
    config = site(tmp_path)
    teach(config, campaign(4, 1), True)
    with Store(config.state_dir) as store, store.writing() as db:
        db.execute("UPDATE samples SET mail = x'00' WHERE id = (SELECT min(id) FROM samples)")
        for number, column in enumerate(("mail", "envelope", "evidence"), 1):
            db.execute(f"UPDATE lessons SET {column} = '[' WHERE id = ?", [number])
    done = mailsift("retrain", "--config", tmp_path / "c.toml")
    assert done.returncode == 0
    assert b"Traceback" not in done.stderr
    named = set(re.findall(rb"(sample|lesson \d)\b.* is damaged", done.stderr))
    assert named == {b"sample", b"lesson 1", b"lesson 2"}
    assert len(events(config)) == 2
