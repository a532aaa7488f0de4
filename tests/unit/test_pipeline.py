import base64
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailsift import pipeline as pipeline_module
from mailsift.config.settings import Config, Decision
from mailsift.mail.tagging import tag
from mailsift.mail.values import GTUBE, Envelope
from mailsift.model.file import STARTER_PATH, load_model
from mailsift.model.scale import probability_of
from mailsift.pipeline import Pipeline
from tests.support.made_mail import message
from tests.support.needs import ROOT

CLAIMED = "Received: from pc (pc.example.org [198.51.100.7]) by out.example.org with ESMTP id 1\n"
MAIL = message("Shall we go over the agenda on Monday?\nThanks!", "Agenda", CLAIMED)


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline(Config(), load_model(STARTER_PATH))


def test_the_scale():
    assert probability_of(5.0) == pytest.approx(0.9)
    assert probability_of(6.0) == pytest.approx(18 / 19)
    assert (probability_of(-5000), probability_of(5000)) == (0, 1)


def test_reasons_add_up_to_the_models_score(pipeline):
    verdict = pipeline.judge(MAIL, explain=True)
    assert math.fsum(reason.points for reason in verdict.reasons) == pytest.approx(verdict.score)
    assert verdict.score == pipeline.judge(MAIL).score
    assert "thanks" in next(reason.text for reason in verdict.reasons if reason.name == "WORDS")


def test_verdict_headers_and_subject_tags_do_not_move_the_score(pipeline):
    verdict = pipeline.judge(MAIL)
    foreign = b"X-Spam-Flag: YES\nx-spam-flag:\n YES\nX-Spam: Yes\nX-Bogosity: Spam\nSubject: "
    for marked in (
        MAIL.replace(b"Subject: ", foreign),
        MAIL.replace(b"Subject: ", b"Subject: ***SPAM*** "),
        MAIL.replace(b"Subject: ", b"Subject: [SPAM] "),
        tag(MAIL, verdict),
    ):
        assert pipeline.judge(marked).score == verdict.score


def test_every_view_of_one_delivery_gets_one_score(pipeline):
    session = Envelope("ann@example.org", ("me@x.test",), "192.0.2.9", "out.example.org", "Out")
    own = b"Received: from Out (out.example.org [192.0.2.9])\n\tby mx.test (Postfix) with ESMTP\n"
    delivered = (
        b"Return-Path: <ann@example.org>\nDelivered-To: me@x.test\nX-Site: ours\n"
        b"Received: from mx.test (localhost [127.0.0.1]) by mx.test (Postfix) with ESMTP\n"
    )
    verdicts = (
        pipeline.judge(MAIL, session),
        pipeline.judge((own + MAIL).replace(b"\n", b"\r\n"), session),
        pipeline.judge(delivered + own + MAIL.replace(b"\n\n", b"\nStatus: RO\nX-UID: 4\n\n")),
    )
    assert len({verdict.score for verdict in verdicts}) == 1
    assert verdicts[0].score != pipeline.judge(MAIL).score


def test_gtube_is_spam_at_any_threshold_and_in_any_encoding(pipeline):
    strict = Pipeline(Config(decision=Decision(threshold=5000.0)), pipeline.model)
    encoded = base64.encodebytes(f"{'words ' * 2000}{GTUBE}".encode()).decode()
    for raw in (message(GTUBE), message(encoded, headers="Content-Transfer-Encoding: base64\n")):
        assert strict.judge(raw).spam


def test_a_failure_gives_an_unscanned_verdict(pipeline, monkeypatch):
    monkeypatch.setattr(pipeline_module, "vectorise", lambda sample: 1 / 0)
    verdict = pipeline.judge(MAIL)
    assert (verdict.spam, verdict.unscanned) == (False, "error")


PIECES = [
    *(b"\n", b"\r\n", b"\n\n", b" ", b"\xff\xfe", b"\0", b"--b\n", b"--b--", b"<", b"@", b"+2AA-"),
    *(b"\nContent-Type: multipart/alternative; boundary=b", b"\nContent-Type: text/html"),
    *(b"; charset=utf-7", b"; charset=utf-16", b"; name*=x'y'%ff", b"\nFrom: ", b"\nSubject: "),
    *(b"\nContent-Transfer-Encoding: base64", b"=?utf-7?Q?+2AA-?=", b"=?x?b?A?=", b"\nDate: "),
    *(b"\nReceived: from ", b"([1.2.3.4])", b" by ", b"; 31 Feb 2020 99:99 +9999", b"http://"),
    *(b"<a href=", b"<p style=font-size:", b"&#xD800;", b"xn--", b"m0rtgage", b"\xe2\x80\x8b"),
]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=4), max_size=30).map(b"".join))
def test_any_bytes_are_scored(pipeline, raw):
    verdict = pipeline.judge(raw, explain=True)
    assert verdict.unscanned is None
    assert math.isfinite(verdict.score)


@pytest.mark.parametrize("file", sorted(ROOT.glob("cli/samples/*.eml")), ids=lambda file: file.stem)
def test_a_vector_from_training_gives_the_same_verdict(pipeline, file):
    verdict, _, _, vector, _ = pipeline.examine(
        raw := file.read_bytes().replace(GTUBE.encode(), b"")
    )
    again = pipeline.judge(raw, vector=vector)
    assert (again.score, set(again.reasons)) == (verdict.score, set(verdict.reasons))
