"""Forced actions, conditions, list files, and what is said of entries that did not count."""

import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from mailsift.cli.check import check
from mailsift.config.file import load_config, parse_config
from mailsift.config.settings import Config
from mailsift.errors import MailsiftError
from mailsift.learning.training import train
from mailsift.mail.evidence import Evidence, Signature
from mailsift.mail.values import GTUBE, Envelope, Reason
from mailsift.model.lessons import Say
from mailsift.pipeline import Pipeline, open_model
from mailsift.policy.decision import Learned
from mailsift.policy.refusal import Refusal
from mailsift.reloading import Reloader
from mailsift.service.snapshot import read_snapshot, write_snapshot
from tests.support.made_files import carrying, zipped
from tests.support.made_mail import examples, message

MODEL = open_model(Config())
PLAIN = message("The minutes of Thursday's meeting.")
PROGRAM = carrying("a.zip", zipped("run.exe"))
ENVELOPE = Envelope(
    "b-1@out.example.org", ("Sam+x@x.test",), "203.0.113.9", "mx.far.test", "hi.test", None, False
)
SIGNED = Evidence(spf="softfail", dkim=(Signature("pass", "example.org"),), dmarc="pass")


def settings(text):
    return parse_config(f'authentication.id = "us.test"\n{text}'.encode(), Path("mailsift.toml"))


def judge(text, raw=PLAIN, evidence=SIGNED, taught=None, explain=False, **envelope):
    pipeline = Pipeline(settings(text), MODEL)
    pipeline.learned = Learned(taught)
    verdict = pipeline.judge(raw, ENVELOPE._replace(**envelope), explain, evidence)
    assert not verdict.unscanned
    return verdict


def rule(conditions, action="reject", name="r"):
    return f"[[rules]]\nname = '{name}'\naction = '{action}'\n{conditions}\n"


def texts(verdict, name):
    return [reason.text for reason in verdict.reasons if reason.name == name]


@pytest.mark.parametrize(
    ("place", "holds", "fails"),
    [
        ("sender", "Example.org", "ample.org"),
        ("sender", r"/^b-\d@/", "<>"),
        ("from", "ann@example.org", "bob@example.org"),
        ("recipient", "sam@x.test", "kim@x.test"),
        ("client", "203.0.112.0/23", "203.0.113.8"),
        ("client", "::ffff:203.0.113.9", "2001:db8::/32"),
        ("client_name", r"\.far\.test$", "near"),
        ("helo", "^hi", "^ho"),
        ("spf", "SoftFail", "fail"),
        ("dkim", "pass", "none"),
        ("dmarc", "pass", "fail"),
        ("signer", "example.org", "other.org"),
        ("attachment", r"\.exe$", r"\.iso$"),
        ("header:Authentication-Results", "spf=softfail", "spf=pass"),
        ("header:Return-Path", "<b-1@", "<>"),
    ],
)
def test_each_condition(place, holds, fails):
    raw = b"Authentication-Results: us.test; spf=pass\n" + PROGRAM  # forged
    assert judge(rule(f"when.'{place}' = ['{fails}', '{holds}']"), raw).action == "reject"
    assert judge(rule(f"where = '{place}'\npattern = '{holds}'"), raw).action == "reject"
    assert judge(rule(f"when.'{place}' = '{fails}'"), raw).action is None
    assert judge(rule(f"when = {{ '{place}' = '{holds}', text = 'zebra' }}"), raw).action is None
    assert judge(rule(f"pattern = '.'\nunless.'{place}' = '{holds}'"), raw).action is None


def test_a_bounce_is_not_an_unknown_sender():
    assert judge(rule("when.sender = '<>'"), sender="").action == "reject"
    assert judge(rule("when.sender = '<>'"), sender=None).action is None


class Rescue:
    def on(self, *_):
        return self

    def say(self, users, so_far, threshold, waves):
        return Say([Reason("LEARNED_HAM", threshold - so_far - 5, "")], False, users[0])


def test_the_order_is_forced_actions_lists_lessons_points():
    points = "[[rules]]\nname = 'p'\npattern = '.'\npoints = 500\n"
    block, allow = 'senders.block = ["example.org"]\n', 'senders.allow = ["example.org"]\n'
    assert judge(points).spam
    assert not judge(points, taught=Rescue()).spam
    assert judge(block + points, taught=Rescue()).spam
    assert not judge(block + points + rule("pattern = '.'", "Accept")).spam
    verdict = judge(allow + rule("pattern = '.'", "junk"), taught=Rescue(), explain=True)
    assert (verdict.spam, verdict.action, verdict.reasons[0].name) == (True, "junk", "RULE_R")
    assert verdict.score == pytest.approx(sum(reason.points for reason in verdict.reasons))
    assert texts(verdict, "PASSED_OVER") == [
        "example.org is on the allow list, but the local rule r forces junk"
    ]


def test_the_first_rule_decides_and_the_test_string_is_no_way_round_it():
    rules = rule("when.helo = 'hi'", "accept", "first") + rule("pattern = '.'")
    verdict = judge(rules, explain=True)
    assert verdict.action == "accept"
    assert texts(verdict, "PASSED_OVER") == ["the rule r matches, but the rule first comes first"]
    assert judge(rules, PLAIN + GTUBE.encode()).spam
    assert judge(rules, PLAIN + GTUBE.encode(), helo="other").action == "reject"


@pytest.mark.parametrize(("action", "shared"), [("reject", "junk"), ("accept", None)])
def test_an_action_for_one_recipient_neither_refuses_nor_frees_anothers_mail(action, shared):
    text = rule("when.recipient = 'sam@x.test'", action)
    assert judge(text).action == action
    assert judge(text, recipients=("sam@x.test", "kim@x.test")).action == shared


@pytest.mark.parametrize(
    ("key", "evidence", "why"),
    [
        ("allow", SIGNED, None),
        ("allow", Evidence(spf="none"), "neither SPF nor DKIM vouches for example.org"),
        ("allow", None, "were not checked"),
        ("allow_unverified", None, None),
        ("allow_unverified", Evidence(spf="softfail", dmarc="none"), None),
        ("allow_unverified", Evidence(spf="fail", dkim=SIGNED.dkim), None),
        ("allow_unverified", Evidence(spf="fail"), "fails SPF"),
        ("allow_unverified", Evidence(dmarc="fail"), "fails DMARC"),
    ],
)
def test_an_allow_entry_counts_or_says_why_not(key, evidence, why):
    verdict = judge(f'senders.{key} = ["ann@example.org"]', evidence=evidence)
    assert bool(texts(verdict, "SENDER_ALLOWED")) == (why is None)
    assert [why in text for text in texts(verdict, "ALLOW_PASSED_OVER")] == [True] * bool(why)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (rule(""), "give it a `pattern`"),
        (rule("pattern = 'a'\npoints = 1"), "either `points` or an `action`"),
        (rule("pattern = 'a'", "drop"), "unknown choice"),
        (rule("when.atachment = 'a'"), "did you mean 'attachment'"),
        (rule("when.spf = 'failed'"), "spf is never 'failed'"),
        (rule("when.link = []"), "link is empty"),
        (rule("when.client = 'mx.test'"), "takes IP addresses"),
        (rule("when.sender = '192.0.2.1'"), "takes addresses and domains"),
        (rule(r"when.sender = '^a\.b$'"), "between slashes"),
        ("dns.enabled = false\n" + rule("when.dmarc = 'fail'"), "while dns.enabled is false"),
        ("dns.dkim = false\n" + rule("when.signer = 'a.test'"), "while dns.dkim is false"),
        (rule("pattern = 'win $100'"), "mark the start and the end"),
        (rule(r"pattern = 'a\nb'"), "single spaces"),
        (rule(r'pattern = "\bfree"'), "backspace"),
        (rule("when.'header:Subject' = '^Subject: a'"), "without its name"),
        (rule("pattern = 'a'\nunless.text = ['a', 'b']"), "`unless` holds whenever"),
        (rule("pattern = 'a'", name="e") + rule("pattern = 'a'\nwhen.helo = 'b'"), "e always does"),
        ("senders.block = ['file:absent.txt']", "senders.block: .*absent.txt: No such file"),
    ],
)
def test_what_can_never_match_is_an_error(text, cause):
    with pytest.raises(MailsiftError, match=cause):
        settings(text)


@pytest.mark.parametrize("pattern", [r"\$1", "[$a][a^]", r"a\n?b", r"a$|b", r"\Q$1\E", "(?i)^a"])
def test_a_sound_pattern_loads(pattern):
    assert settings(rule(f"pattern = '{pattern}'")).rules[0].when == {"text": (pattern,)}


def test_a_list_file_is_read_as_people_save_it_and_followed(tmp_path):
    path, listed, told = tmp_path / "mailsift.toml", tmp_path / "pests", []
    path.write_text("senders.block = ['file:pests']")
    text = "\ufeff# pests\r\n\r\n A@Pest.Example  # since May\r\n192.0.2.1\r\n2001:DB8::1/32"
    listed.write_bytes(text.encode())
    assert load_config(path).senders.block == ("a@pest.example", "192.0.2.1/32", "2001:db8::/32")
    reloader = Reloader(path, None, told.append)
    assert listed in reloader.files()
    assert reloader.current().judge(PLAIN, ENVELOPE._replace(client_address="2001:db8:5::1")).spam
    good = reloader.current()
    listed.write_text("a.example\ntwo words\n")
    assert reloader.current() is reloader.current() is good
    assert [f"{listed}, line 2" in line for line in told] == [True]
    listed.write_text("example.org\n")
    assert reloader.current().judge(PLAIN).reasons[0].name == "SENDER_BLOCKED"


def test_a_worker_has_the_same_policy_as_check():
    text = "recipients.'x.test'.false_positive_cost = 30\n" + rule("when.client = '203.0.113.9'")
    pipeline = Pipeline(
        settings(text), train(examples(200, clear=0.05), Config(), from_scratch=True)
    )
    with write_snapshot(pipeline) as file:
        config, model, threshold = read_snapshot(os.dup(file.fileno()))
    worker = Pipeline(config, model, threshold=threshold)
    assert worker.judge(PLAIN, ENVELOPE) == pipeline.judge(PLAIN, ENVELOPE)


def test_check_gives_the_shared_verdict_and_each_users_own(tmp_path):
    path = tmp_path / "mailsift.toml"
    when = "when = { recipient = 'a@x.test', sender = 'far.test', client = '203.0.113.9' }"
    path.write_text("dns.enabled = false\n" + rule(when))
    line = f"--config {path} --json --from s@far.test --user a@x.test --user b@x.test - --client"
    output = CliRunner().invoke(check, [*line.split(), "203.0.113.9"], input=PLAIN).stdout
    assert [(r["users"], r.get("action")) for r in map(json.loads, output.splitlines())] == [
        (["a@x.test", "b@x.test"], "junk"),
        (["a@x.test"], "reject"),
        (["b@x.test"], None),
    ]


NO_DNS = Evidence(spf="temperror", dmarc="temperror", unavailable=True)
NO_KEY = Evidence(spf="fail", dkim=(Signature("temperror", "example.org"),), unavailable=True)
UNSIGNED = Evidence(spf="fail", dkim=(), dmarc="fail")
REFUSE = '[[rules]]\nname = "no"\naction = "reject"\nwhen.from = "example.org"\n'
ACCEPT = '[[rules]]\nname = "yes"\naction = "accept"\nwhen.signer = "example.org"\n'
SCORE = 'actions.reject = 15\n[[rules]]\nname = "p"\npoints = 50\npattern = "minutes"\n'


@pytest.mark.parametrize(
    ("text", "evidence", "refused"),
    [
        (f'{REFUSE}unless.dmarc = "pass"', NO_DNS, False),
        (f'{REFUSE}unless.spf = "pass"', NO_DNS, False),
        (f'{REFUSE}unless.signer = "example.org"', NO_KEY, False),
        (ACCEPT + REFUSE, NO_DNS, False),
        (SCORE + ACCEPT, NO_KEY, False),
        (f'senders.allow = ["example.org"]\n{SCORE}', NO_DNS, False),
        (f'senders.trusted = ["example.org"]\n{SCORE}', NO_DNS, False),
        # No answer could have spared these.
        (f'{REFUSE}unless.dmarc = "pass"', UNSIGNED, True),
        (f'{REFUSE}unless.dmarc = "pass"', replace(UNSIGNED, unavailable=True), True),
        (f'{REFUSE}unless.spf = "pass"', NO_KEY, True),
        (f'{REFUSE}unless = {{ dmarc = "pass", helo = "other" }}', NO_DNS, True),
        (f'{REFUSE}unless = {{ dmarc = "pass", recipient = "y.test" }}', NO_DNS, True),
        (REFUSE + ACCEPT, NO_DNS, True),
        (f'senders.allow = ["example.org"]\n{REFUSE}', NO_DNS, True),
        (f'senders.allow = ["other.example"]\n{SCORE}', NO_DNS, True),
    ],
)
def test_mail_that_an_answer_from_dns_might_have_spared_is_junked_and_not_refused(
    text, evidence, refused
):
    verdict = judge(text, evidence=evidence)
    assert verdict.spam
    assert Refusal(settings(text)).by_all(verdict, ENVELOPE.recipients) == refused
    assert ("NOT_REFUSED" in [reason.name for reason in verdict.reasons]) != refused


def test_a_failure_of_dns_junks_no_good_mail():
    verdict = judge(f'senders.allow = ["example.org"]\n{ACCEPT}', evidence=NO_DNS)
    assert (verdict.spam, verdict.action) == (False, None)
