"""The watch on outgoing mail: what it judges by, what it keeps, and when it defers or tags."""

import asyncio
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import pytest

from mailsift.config.file import parse_config
from mailsift.learning.follower import Follower
from mailsift.mail.addresses import Person
from mailsift.mail.values import Arrival, Envelope
from mailsift.model.file import STARTER_PATH, load_model
from mailsift.pacing import Overloaded, Pace, PacedWork
from mailsift.pipeline import Pipeline
from mailsift.service.counts import Counts
from mailsift.service.outgoing import OutgoingWatch
from mailsift.service.own_mail import OwnMail
from mailsift.service.spam_limit import Submission, admit, note_gone
from mailsift.store import acquaintances, outgoing, personal
from mailsift.store.database import Store
from mailsift.store.journal import prune
from tests.support.office import BOB, CY, letter
from tests.support.own_mail import LUNCH, OFFERS, PHISH, WARY, attached, inline, newsletter

ANN, DESK = "ann@firm.example", "help@firm.example"
FROM_HOME = Envelope(ANN, ("bob@firm.example",), "93.184.216.34", None, "laptop")
LIMIT = "outgoing.spam_limit = 3"
HOUR, DAY = 3600, 86400
_numbers = itertools.count()


def strangers(count):
    return [f"{next(_numbers)}@far.example" for _ in range(count)]


class Firm:
    """A watch, called as an entrance calls it, and a clock that can be put forward."""

    def __init__(self, folder, settings, runner, monkeypatch):
        config = parse_config(f"dns.enabled = false\n{settings}".encode(), folder / "m.toml")
        self.pipeline, self._run = Pipeline(config, load_model(STARTER_PATH)), runner.run
        self.watch = OutgoingWatch(lambda: self.pipeline, Pace(), Counts(1).row(0), SimpleQueue())
        self.ahead, clock = 0, time.time
        monkeypatch.setattr(time, "time", lambda: clock() + self.ahead)

    def send(self, raw, *to, login=ANN, sender=ANN, queue_id=None):
        async def steps():
            envelope = Envelope(sender, to or tuple(strangers(1)), queue_id=queue_id)
            clearance = await self.watch.examine(login, raw, envelope, 1)
            if not clearance.deferred:
                await self.watch.count(clearance)
            await self.watch.store_thread.run(lambda store: None)
            return clearance

        return self._run(steps())

    def passes(self, raw, addresses, **options):
        """How many copies go out, if each address gets its own."""
        return sum(not self.send(raw, each, **options).deferred for each in addresses)

    def ask(self, job):
        with Store(self.pipeline.config.store_place) as store:
            return job(store)


@pytest.fixture
def firm(tmp_path, monkeypatch):
    made = []

    def make(*settings):
        made.append(Firm(tmp_path, "\n".join(settings), runner, monkeypatch))
        return made[-1]

    with asyncio.Runner() as runner:
        yield make
        for each in made:
            runner.run(each.watch.store_thread.close(5))


def test_neither_the_client_nor_the_policy_for_incoming_mail_counts(firm):
    plain = b"From: ann@firm.example\nTo: bob@firm.example\nSubject: Lunch\n\nAt noon?\n"
    raw = b"Received: from laptop (unknown [93.184.216.34]) by mx.firm.example with ESMTP\n" + plain
    strict = firm('senders.block = ["firm.example"]')
    incoming = {reason.name for reason in strict.pipeline.judge(raw, FROM_HOME).reasons}
    assert {"OWN_DOMAIN_FORGED", "SENDER_BLOCKED"} <= incoming
    verdict = strict.send(raw, *FROM_HOME.recipients).verdict
    assert verdict.reasons == firm().pipeline.judge(plain, Envelope(ANN)).reasons
    assert not verdict.spam


@pytest.mark.parametrize(
    ("settings", "passed"),
    [
        ([LIMIT], 3),
        ([], 6),
        ([LIMIT, "actions.shadow = true"], 6),
        ([LIMIT, 'state_dir = "not-a-folder"'], 6),
    ],
)
def test_only_a_limit_that_is_known_to_be_reached_defers(firm, tmp_path, settings, passed):
    (tmp_path / "not-a-folder").touch()
    assert firm(*settings).passes(PHISH, strangers(6)) == passed


def test_all_mail_of_the_login_is_deferred_for_an_hour(firm):
    ours = firm(LIMIT)
    for number in range(3):
        ours.send(PHISH, sender=f"{number}@firm.example")
    assert ours.send(LUNCH, login="Ann+x@firm.example").deferred == "spam_limit"
    assert ours.send(None).deferred == "spam_limit"
    assert ours.ask(outgoing.deferred_lately) == [ANN]
    ours.ahead = HOUR
    assert not ours.send(LUNCH).deferred


@pytest.mark.parametrize("thief", ["eve@firm.example", ""])
def test_no_other_login_and_no_local_program_can_lock_a_user_out(firm, thief):
    ours = firm(LIMIT)
    assert ours.passes(PHISH, strangers(5), login=thief, sender=ANN) == 3
    assert not ours.send(LUNCH).deferred


@pytest.mark.parametrize("forward", [attached, inline])
@pytest.mark.parametrize(
    "desks",
    [
        [[DESK]] * 6,
        [["report@police.example"]] * 6,
        [strangers(5)] * 6,
        [[DESK, f"abuse@host{number}.example"] for number in range(6)],
    ],
)
def test_reporting_phishing_locks_nobody_out(firm, forward, desks):
    ours = firm(LIMIT)
    assert all(ours.send(forward(PHISH), *to).verdict.spam for to in desks)
    assert not ours.send(LUNCH).deferred


def test_known_people_can_be_warned_but_the_address_book_cannot_be_raided(firm):
    ours, friends = firm(LIMIT), strangers(40)
    ours.send(LUNCH, *friends)
    ours.ahead = DAY + HOUR
    assert ours.passes(inline(PHISH), friends) == 30


def test_a_thief_makes_no_friends(firm):
    ours, victims = firm(LIMIT), strangers(6)
    ours.send(LUNCH, *victims)
    assert ours.passes(PHISH, victims) == 3
    ours.ahead = 2 * DAY
    assert ours.passes(PHISH, victims) == 3


def test_the_pieces_of_a_message_count_once_and_do_not_defer_each_other(firm):
    ours = firm("outgoing.spam_limit = 1")
    assert ours.passes(PHISH, strangers(8), queue_id="4A") == 8
    assert ours.send(PHISH, queue_id="4B").deferred
    assert ours.ask(outgoing.top_senders) == [outgoing.Sender(ANN, 1, 1, 1, 1)]


def test_one_message_id_does_not_make_one_message(firm):
    assert firm(LIMIT).passes(b"Message-ID: <1@firm.example>\r\n" + PHISH, strangers(5)) == 3


def test_a_mail_merge_that_reads_like_spam_has_room_but_not_without_end(firm):
    ours = firm(LIMIT, WARY)
    for number in range(20):
        sent = ours.send(newsletter(0, reader="Frau " + "von " * (number % 3) + f"Meier{number}"))
        assert sent.verdict.spam and not sent.deferred
    batches = [ours.send(newsletter(0), *strangers(100)).deferred for _ in range(8)]
    assert batches == [None] * 7 + ["spam_limit"]


@pytest.mark.parametrize(("habit", "age", "passed"), [(20, 2 * DAY, 7), (20, 2 * HOUR, 6)])
def test_doubtful_texts_weigh_only_beyond_a_habit_that_is_a_day_old(firm, habit, age, passed):
    ours = firm(LIMIT, WARY)
    ours.send(LUNCH, *strangers(habit))
    ours.ahead = age
    sent = [ours.send(newsletter(number)) for number in range(len(OFFERS))]
    assert sum(not each.deferred for each in sent) == passed


def test_messages_sent_at_the_same_moment_cannot_pass_together(store, place):
    def passes(address):
        with Store(place) as own:
            mail = Submission(ANN, address, (address,), "plain")
            return not admit(own, mail, 3, time.time()).deferred

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(passes, strangers(24))) == 3


def test_either_store_knows_friends_habits_and_texts(firm, store):
    ours, now, friends = firm(WARY).pipeline, time.time(), tuple(strangers(2))
    text = asyncio.run(OwnMail(ours).read(newsletter(0), ANN, ours.learned)).text
    old = Submission(ANN, "old", friends, "good")
    assert [note_gone(store, old, 1, now - 2 * DAY) for _ in range(2)] == [True, False]
    for address in (*friends, *strangers(5)):
        assert not admit(store, Submission(ANN, address, (address,), "doubtful", text), 1, now)[0]
    weights = store.rows("SELECT weight FROM submissions WHERE weight > 0 ORDER BY 1")
    assert [weight for (weight,) in weights] == [0.004, 0.004, 0.5]


def test_spam_that_the_next_hop_turns_back_weighs_once(store):
    tries = (Submission(ANN, str(number), ("x@far.example",), "plain") for number in range(5))
    assert not any(admit(store, mail, 2, time.time()).deferred for mail in tries)


@pytest.mark.parametrize(
    ("settings", "deferred"),
    [([LIMIT], "load"), ([], None), ([LIMIT, "actions.shadow = true"], None)],
)
def test_load_is_no_way_round_a_limit(firm, monkeypatch, settings, deferred):
    async def step(*_):
        raise Overloaded

    monkeypatch.setattr(PacedWork, "step", step)
    ours = firm(*settings)
    assert ours.send(PHISH).deferred == deferred
    assert ours.ask(outgoing.deferred_lately) == []


def test_only_plain_spam_for_a_colleague_is_tagged(firm):
    ours = firm(WARY, 'authentication.id = "mx.firm.example"')
    sent = ours.send(PHISH, "bob@firm.example", *strangers(1))
    assert sent.tagged and sent.verdict.spam and sent.verdict.score >= sent.verdict.threshold
    assert sent.verdict.own_id == "mx.firm.example"
    assert not ours.send(PHISH).tagged
    doubtful = ours.send(newsletter(0), "bob@firm.example")
    assert doubtful.verdict.spam and not doubtful.tagged
    assert not firm("actions.shadow = true").send(PHISH, "bob@firm.example").tagged


def test_a_thief_cannot_hide_that_a_recipient_is_a_colleague(firm):
    ours, hidden = firm(), {"sender": "x@other.example"}
    assert ours.send(PHISH, "bob@firm.example", **hidden).tagged
    assert not ours.send(PHISH, "bob@firm.example", login="ann", **hidden).tagged
    met = acquaintances.Meeting("bob@firm.example", Arrival("shop.example", "other", ""), False)
    ours.ask(lambda store: acquaintances.meet(store, [met]))
    assert ours.send(PHISH, "Bob+x@firm.example", login="ann", **hidden).tagged


@pytest.mark.parametrize("forward", [attached, inline])
def test_a_forward_is_spared_the_tag_only_for_a_few_addresses(firm, forward):
    ours = firm()
    assert not any(ours.send(forward(PHISH), DESK).tagged for _ in range(6))
    tags = [ours.send(forward(PHISH), f"{number}@firm.example").tagged for number in range(4)]
    assert tags == [False, False, True, True]
    assert not ours.send(PHISH, "abuse@firm.example").tagged


@pytest.mark.parametrize(
    ("users", "tagged"), [([BOB], False), ([BOB, CY, ANN], True), ([""], True)]
)
def test_a_wave_or_the_admins_lesson_makes_spam_plain(firm, office, users, tagged):
    text = "The rota for next month is now in the shared folder. Please look over your shifts.\r\n"
    taught, ours = office(), firm()
    for number, user in enumerate(users):
        taught.teach(letter(number, "The new rota", text, "hr@host.example"), True, user)
    Follower().follow(taught.pipeline, taught.store)
    ours.pipeline.learned = taught.pipeline.learned
    assert ours.send(letter(9, "The new rota", text, ANN), DESK).tagged == tagged


def test_counts_are_kept_for_a_day(store, monkeypatch):
    now = time.time()
    for hours, outcome in ((25, "spam"), (1.1, "spam"), (0.9, "spam"), (0, "ham"), (0, "deferred")):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda hours=hours: now - hours * HOUR)
            outgoing.count(store, ANN, outcome)
    assert outgoing.top_senders(store) == [outgoing.Sender(ANN, 3, 2, 1, 1)]
    prune(store, 30)
    assert personal.erase(store, Person(ANN))["outgoing"] == 3
    assert outgoing.top_senders(store) == []


def test_habits_are_pruned_exported_and_erased(store):
    now = time.time()
    for name, grade, days in (("old", "good", 366), ("friend", "good", 9), ("victim", "plain", 2)):
        mail = Submission(ANN, name, (f"{name}@far.example",), grade)
        admit(store, mail, 3, now - days * DAY)
        note_gone(store, mail, 3, now - days * DAY)
    note_gone(store, Submission(ANN, "new", (DESK,), "good"), 3, now)
    prune(store, 30)
    kept = [row.get("address", row.get("id")) for row in personal.export(store, Person(ANN))]
    assert kept == ["new", "friend@far.example", DESK]
    assert personal.erase(store, Person(DESK))["addressees"] == 1
    erased = personal.erase(store, Person(ANN))
    assert (erased["addressees"], erased["submissions"]) == (1, 1)


def test_with_no_limit_nobody_that_good_mail_went_to_is_kept(firm):
    ours = firm()
    ours.send(LUNCH)
    assert ours.ask(outgoing.top_senders) == [outgoing.Sender(ANN, 1, 0, 0, 0)]
    assert ours.ask(lambda store: store.rows("SELECT * FROM addressees")) == []
