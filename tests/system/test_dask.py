"""Training on a real Dask scheduler with two workers."""

import json
import pickle
import socket

import numpy as np
import pytest
from distributed import Client

from mailsift.cli.scheduler import executor_at
from mailsift.config.settings import Account, Config, Dns, Imap
from mailsift.errors import MailsiftError
from mailsift.learning.training import train
from mailsift.model.file import load_model
from mailsift.model.training import corpus, dask_executor, executor, linear
from mailsift.workbench.diagnosis import diagnose
from tests.support.cli import mailsift, refusal
from tests.support.dask import Dask
from tests.support.made_mail import examples
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster

MAIL = list(examples(400, clear=0.15))


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with Dask(tmp_path_factory.mktemp("dask")) as dask:
        dask.add_worker()
        dask.add_worker(threads=2)
        with Client(dask.address, set_as_default=False) as dask.client:
            dask.client.wait_for_workers(2, timeout=120)
            yield dask


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mail")
    for number, example in enumerate(MAIL):
        (folder / str(number)).write_bytes(example.raw)
    lines = (f"{'spam' if each.spam else 'ham'} {n}\n" for n, each in enumerate(MAIL))
    (folder / "index").write_text("".join(lines))
    return folder / "index"


def tasks_done(dask):
    """By each worker."""
    return np.array(
        [*dask.client.run(lambda dask_worker: dask_worker.state.executed_count).values()]
    )


def assert_same(model, other):
    assert np.array_equal(model.weights, other.weights) and model.bias == other.bias
    assert np.array_equal(model.held_out.scores, other.held_out.scores)


def test_train_gives_the_same_model_as_on_this_machine(dask, index, tmp_path):
    before = tasks_done(dask).sum()
    for name, options in [("here", ()), ("there", ("--scheduler", dask.address))]:
        result = mailsift("train", "--index", index, "--model", tmp_path / name, *options)
        assert (result.returncode, result.stderr) == (0, b"")
    assert tasks_done(dask).sum() - before >= 2 + 4  # runs of mail, and folds
    assert_same(load_model(tmp_path / "here"), load_model(tmp_path / "there"))


@pytest.mark.parametrize(
    "command", [["diagnose"], ["experiment", "--try", "features.stemming=true"]], ids=lambda c: c[0]
)
def test_the_workbench_gives_the_same_findings(dask, index, command):
    def findings(*options):
        result = mailsift(*command, "--index", index, "--json", *options)
        assert (result.returncode, result.stderr) == (0, b"")
        return json.loads(result.stdout, object_hook=lambda found: found | {"p99_ms": 0})

    before = tasks_done(dask).sum()
    assert findings("--scheduler", dask.address) == findings()
    assert tasks_done(dask).sum() - before >= 4


def test_trials_too_large_to_carry_send_only_their_folds(monkeypatch):
    sent = []

    def watching(tasks):
        for task in tasks:
            sent.append(getattr(task, "func", task).__name__)
            yield task()

    expected = diagnose(MAIL[:150], Config(), executor=watching).as_data()
    assert "_trial" in sent
    sent.clear()
    monkeypatch.setattr(executor, "MOST_CARRIED", 1000)
    assert diagnose(MAIL[:150], Config(), executor=watching).as_data() == expected
    assert set(sent) == {"_extract", "solve", "_both_scores"}


def test_no_secret_and_no_default_of_the_host_goes_to_the_workers():
    config = Config(
        store="postgresql://a:secret@db/x",
        dns=Dns(blocklists=("secret.zen.example",)),
        imap=Imap(accounts=(Account(host="h", user="u", secret_command="echo secret"),)),
    )
    sent = []

    def watching(tasks):
        for task in tasks:
            sent.append(pickle.dumps(task))
            yield task()

    diagnose(MAIL[:150], config, executor=watching)
    assert config.authentication.own_id.encode() in sent[0]
    assert not any(b"secret" in task for task in sent)


def test_lost_workers_cost_only_time(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "_RUN", 20)
    monkeypatch.setattr(linear, "_FIRST_ROUND", 100)  # as for mail that outgrows memory
    monkeypatch.setattr(dask_executor, "_LOOK_SECONDS", 0.1)
    warnings = []

    def warn(text):
        warnings.append(text)
        dask.add_worker()
        dask.add_worker()

    def mail():
        for number, example in enumerate(MAIL):
            if number == 200:  # with tasks under way, and results that we have not fetched
                dask.workers[0].kill()
            yield example

    def progress(step):
        if step == "fold 1 of 4" and len(warnings) == 1:
            dask.workers[1].kill()

    with Dask(tmp_path) as dask, dask_executor.dask_executor(dask.address, warn) as cluster:
        model = train(mail(), Config(), False, progress, cluster)
        eventually(lambda: [each.poll() for each in dask.workers[:2]] == [-9, -9])
    assert "no worker; waiting" in warnings[0]
    assert_same(model, train(MAIL, Config()))


def test_a_lost_scheduler_is_an_error(tmp_path):
    def mail():
        yield from MAIL[:300]
        dask.scheduler.kill()
        yield from MAIL[300:]

    with Dask(tmp_path) as dask, pytest.raises(MailsiftError, match=r"scheduler \S+ is lost"):
        dask.add_worker()
        with executor_at(dask.address) as cluster:
            train(mail(), Config(), executor=cluster)


def test_a_worker_of_another_release_is_refused(dask, monkeypatch):
    monkeypatch.setattr(dask_executor, "FEATURE_VERSION", -1)
    with executor_at(dask.address) as cluster, pytest.raises(MailsiftError, match="needs mailsift"):
        train(MAIL, Config(), executor=cluster)


def test_a_bad_address_is_named(index, tmp_path, monkeypatch):
    for address, cause in [(" ", "is empty"), ("what://x", "cannot reach what://x")]:
        options = "--index", index, "--model", tmp_path / "m", "--scheduler", address
        assert cause in refusal(mailsift("train", *options))
    monkeypatch.setattr(dask_executor, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as closed, pytest.raises(MailsiftError, match="cannot reach"):
        closed.bind(("127.0.0.1", 0))
        with executor_at("127.0.0.1:{1}".format(*closed.getsockname())):
            pass
