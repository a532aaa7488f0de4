"""Three running nodes on one PostgreSQL."""

import contextlib
import itertools
import json
import re
import smtplib
import threading
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from mailsift.errors import MailsiftError
from mailsift.learning.model_versions import changing_model
from mailsift.mail.mime import Message
from mailsift.store.database import Store
from mailsift.store.nodes import all_nodes
from mailsift.store.serialise import message_key, unpack
from tests.support.cli import letter, model_bytes, write_corpus
from tests.support.cluster import HONEYPOT, USER, cluster
from tests.support.dashboard import words_of
from tests.support.postgres import PASSWORD
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster


@pytest.fixture
def site(postgres, tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("c"), postgres.database()) as (nodes, sink):
        yield nodes, sink
        for node in nodes:
            log = node.log.read_text()
            assert "Traceback" not in log and PASSWORD not in log, log


def tagged(site, raw):
    """By each node."""
    nodes, sink = site
    for node in nodes:
        node.send(raw)
    return [b"X-Spam-Status: Yes" in message for message in sink.messages[-len(nodes) :]]


def rows(node, query):
    with Store(node.config.store) as store:
        return [tuple(row) for row in store.rows(query)]


def page(node, path):
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )
    url = f"http://{node.web}"
    opener.open(f"{url}/login").close()
    form = urllib.parse.urlencode({"token": (node.folder / "state/dashboard.token").read_text()})
    opener.open(urllib.request.Request(f"{url}/login", form.encode(), {"Origin": url})).close()
    with opener.open(url + path) as answer:
        return answer.read().decode()


def test_a_lesson_or_model_from_one_node_is_in_force_on_all(site, tmp_path):
    (first, second, third), _ = site

    def models():
        return [node.status().model.ham for node in site[0]]

    assert tagged(site, letter(False)) == [False] * 3
    assert first.teach(letter(False), True) == "learned"
    eventually(lambda: all(tagged(site, letter(False))))
    forgetting = second.run("learn", "--forget", "--user", USER, "-", stdin=letter(False))
    assert forgetting.stdout.startswith(b"forgotten")
    eventually(lambda: not any(tagged(site, letter(False))))

    trained = second.run("train", "--index", write_corpus(tmp_path, range(30)))
    assert b"Published to all nodes" in trained.stdout, trained
    eventually(lambda: models() == [30] * 3)
    (tmp_path / "other").write_bytes(model_bytes())
    assert third.run("share", "--model", tmp_path / "other").returncode == 0
    eventually(lambda: models() == [20] * 3)
    assert first.run("rollback").returncode == 0
    eventually(lambda: models() == [30] * 3)
    third.config.model_path.write_bytes(b"damaged")
    eventually(lambda: third.config.model_path.read_bytes() == first.config.model_path.read_bytes())

    with Store(first.config.store) as store:
        eventually(lambda: [node.status["model"]["ham"] for node in all_nodes(store)] == [30] * 3)
    assert re.findall(r">(mx\d)</a>", page(third, "/nodes")) == ["mx0", "mx1", "mx2"]
    serving = r"serving mx\d The model of [-\d :]+, threshold [-\d.]+, 1 worker, last heard"
    eventually(lambda: len(re.findall(serving, words_of(page(third, "/nodes")))) == 3)
    assert "In force: back to the model of" in words_of(page(second, "/models"))
    assert set(re.findall(r">(mx\d)<", page(first, "/journal"))) == {"mx0", "mx1", "mx2"}
    assert set(re.findall(r">(mx\d)<", page(first, "/journal?q=MX1"))) == {"mx1"}
    for path in ("/", "/uncertain", "/lessons", "/models", "/threshold?at=1"):
        assert 'href="/nodes"' in page(second, path)
    for mode, said in [(0o644, b"can read its password"), (0o640, b"with nodes: mx0, mx1, mx2")]:
        first.file.chmod(mode)
        assert said in first.run("doctor").stdout
    assert not any((node.folder / "state/store.sqlite").exists() for node in site[0])


def test_one_node_retrains_at_a_time_and_a_bad_model_never_replaces_a_good_one(site, tmp_path):
    nodes, _ = site
    nodes[0].run("train", "--index", write_corpus(tmp_path, range(30)))
    nodes[1].teach(letter(True, 99), True)
    with changing_model(nodes[0].config, wait=False):
        assert b"Another retrain" in nodes[1].run("retrain").stdout
    with ThreadPoolExecutor() as pool:
        results = pool.map(lambda node: json.loads(node.run("retrain", "--json").stdout), nodes)
        assert sorted(each["event"] == "skipped" for each in results) == [False, True, True]

    with changing_model(nodes[0].config, wait=True) as models:
        good = models.current().created
        eventually(lambda: all(node.status().model.created == good for node in nodes))
        models.install(b"not a model at all")
    eventually(lambda: "last good model" in "".join(nodes[2].status().problems))
    assert nodes[2].run("check", "-", stdin=letter(True)).returncode == 1
    assert nodes[1].run("rollback").returncode == 0
    eventually(lambda: not nodes[2].status().problems)


class Load:
    """Numbered mail, honeypot mail and lessons for every node, retried as a mail server would."""

    def __init__(self, nodes):
        self.nodes, self.stopping, self.numbers = nodes, threading.Event(), itertools.count(1000)
        self.sent, self.caught, self.taught, self.outcomes = [], [], [], set()

    def mail(self):
        return b"Message-ID: <%d@load>\n" % (number := next(self.numbers)) + letter(False, number)

    def keep_giving(self, give, given, pause):
        for node in itertools.cycle(self.nodes):
            if self.stopping.wait(pause):
                return
            with contextlib.suppress(OSError, smtplib.SMTPException, MailsiftError):
                give(node, raw := self.mail())
                given.append(raw)

    @contextlib.contextmanager
    def running(self):
        with ThreadPoolExecutor() as pool:
            jobs = [
                pool.submit(self.keep_giving, *work)
                for work in [
                    (lambda node, raw: node.send(raw), self.sent, 0.002),
                    (lambda node, raw: node.send(raw, HONEYPOT), self.caught, 0.05),
                    (lambda node, raw: self.outcomes.add(node.teach(raw, True)), self.taught, 0.02),
                ]
            ]
            try:
                yield self
            finally:
                self.stopping.set()
            for job in jobs:
                job.result()

    def goes_on(self):
        """Wait until more of everything has been accepted than there are nodes."""
        goals = [(given, len(given) + 4) for given in (self.sent, self.caught, self.taught)]
        eventually(lambda: all(len(given) > goal for given, goal in goals), 90)


def test_no_mail_and_no_lesson_is_lost_when_the_database_or_a_node_stops(site, postgres):
    nodes, sink = site
    first, second, third = nodes
    with Load(nodes).running() as load:
        load.goes_on()
        with postgres.crashed():
            load.goes_on()
            eventually(lambda: "wait in the outbox" in "".join(second.status().problems))
            for node in (second, third):  # with lessons in their outboxes
                node.kill()
            load.goes_on()
            second.start()
            second.ready()
            load.goes_on()
        load.goes_on()
        third.start()
        third.ready()
        first.kill()
        load.goes_on()
        first.start()
        first.ready()
        with postgres.frozen():
            load.goes_on()
        load.goes_on()
    assert load.outcomes == {"learned", "queued"}

    arrived = {message[message.index(b"Message-ID") :] for message in sink.messages}
    assert {raw.replace(b"\n", b"\r\n") for raw in load.sent} <= arrived
    assert not any(b"unscanned" in message for message in sink.messages)
    for given, query in [
        (load.taught, f"SELECT mail FROM lessons WHERE user = '{USER}'"),
        (load.caught, "SELECT mail FROM caught"),
    ]:

        def all_are_kept(given=given, query=query):
            kept = {message_key(Message(unpack(mail))) for (mail,) in rows(first, query)}
            return {message_key(Message(raw)) for raw in given} <= kept

        eventually(all_are_kept)
    assert not rows(first, "SELECT key FROM caught GROUP BY key HAVING count(*) > 1")
    eventually(lambda: not any(node.status().problems for node in nodes))


def test_while_the_database_is_away_lessons_hold_and_the_last_word_wins(site, postgres):
    (first, second, third), _ = site
    kept, changed, forgotten = (letter(False, number) for number in range(3))
    first.teach(kept, True)
    eventually(lambda: all(tagged(site, kept)))
    with postgres.crashed():
        assert all(tagged(site, kept))
        assert [first.teach(raw, True) for raw in (changed, forgotten)] == ["queued"] * 2
        first.kill()
        result = second.run("learn", "--ham", "--user", USER, "-", stdin=changed)
        assert result.returncode == 0 and b"kept on this node" in result.stdout
        assert b"Connection refused" in result.stderr
        third.teach(forgotten, None)
        assert b"X-Spam-Status" in second.run("filter", stdin=kept).stdout
    eventually(lambda: rows(first, "SELECT count(*) FROM forgotten") == [(1,)])
    eventually(lambda: len(rows(first, "SELECT id FROM lessons")) == 2)
    first.start()
    with Store(str(first.folder / "state/outbox")) as outbox:
        eventually(lambda: not outbox.rows("SELECT id FROM lessons"))
    assert rows(first, "SELECT spam FROM lessons ORDER BY id") == [(1,), (0,)]
