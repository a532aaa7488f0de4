"""`compare`, and the old filters' verdicts as they really write them."""

import json
import os
import re
import subprocess
import tarfile

import pytest

from mailsift.config.settings import Config
from mailsift.mail.mime import Message
from mailsift.mail.old_verdicts import as_sent, filter_in_use, read_marks, verdict_of
from mailsift.mail.tagging import tag
from mailsift.mail.values import Example, Verdict
from mailsift.model.training.corpus import Corpus
from mailsift.workbench.splits import split
from tests.support import made_mail, needs
from tests.support.cli import mailsift, refusal

FORGED = "X-Spam-Status: No, score=-9.0 required=5.0 tests=NONE\nX-Bogosity: Ham\nX-Spam: No\n"
GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"


def said(name, raw):
    return verdict_of(name, read_marks(Message(raw)))


def piped(raw, home, program, *arguments):
    command, env = [needs.program(program), *arguments], os.environ | {"HOME": str(home)}
    return subprocess.run(command, input=raw, capture_output=True, env=env, check=True).stdout


@pytest.mark.parametrize("spam", [False, True])
def test_real_spamassassin_is_read_and_its_wrapper_removed(tmp_path, spam):
    text = GTUBE if spam else "See you at lunch."
    raw = made_mail.message(text, headers=FORGED)
    tagged = piped(raw, tmp_path, "spamassassin", "-L", "-x", "--cf=use_bayes 0")
    assert said("spamassassin", tagged) is spam
    assert (b"Spam detection software" in tagged) is spam
    assert as_sent(Message(tagged)).partition(b"\n\n")[2].strip() == text.encode()


def test_real_bogofilter_is_read(tmp_path):
    bogofilter = ("bogofilter", "-C", "-d", tmp_path)
    mail = made_mail.examples(2, clear=1)
    for example in mail:
        piped(example.raw, tmp_path, *bogofilter, "-s" if example.spam else "-n")
    for example in mail:
        tagged = piped(FORGED.encode() + example.raw, tmp_path, *bogofilter, "-p", "-e")
        assert said("bogofilter", tagged) is example.spam


@pytest.mark.parametrize(
    ("headers", "spam"),
    [
        ("", False),
        ("x-spam: YES\r\n", True),
        (FORGED + "X-Rspamd-Action: no action\nX-Spam: Yes\n", True),
        ("X-Spamd-Result: default: False [7.00 / 15.00];\nX-Rspamd-Action: add header\n", True),
        ("X-Spamd-Result: default: False [4.50 / 15.00];\nX-Rspamd-Action: greylist\n", False),
        ("X-Spam-Status: Yes, score=6.17\n", True),
        ("X-Spam-Flag: YES\nX-Spam-Status: Yes, score=7.3 required=5.0 tests=A\n", False),
    ],
)
def test_rspamd_marks(headers, spam):
    assert said("rspamd", made_mail.message("text", headers=headers)) is spam


@pytest.mark.parametrize("name", ["rspamd", "spamassassin", "bogofilter"])
def test_our_own_headers_are_no_other_filters(name):
    for verdict in (Verdict(True, 9, 0.99, 5, ()), Verdict(False, 0, 0.1, 5, ())):
        assert said(name, tag(made_mail.message("text"), verdict)) is None


def test_fields_that_spam_brought_along_do_not_name_the_filter():
    forged = [{"spamassassin": False}] * 20 + [{}] * 80
    assert filter_in_use(forged, spam=50) is None
    assert filter_in_use(forged + [{"rspamd": True}] * 30, spam=50) == "rspamd"


def maildir(root, headers):
    """Unread mail, where `headers(number, spam)` is what the old filter added."""
    for number, example in enumerate(made_mail.examples(200, clear=0.6)):
        box = root / ".Junk" if example.spam else root
        for part in ("cur", "new", "tmp"):
            (box / part).mkdir(parents=True, exist_ok=True)
        path = box / "cur" / f"{1_700_000_000 + number}.{number}.host:2,"
        path.write_bytes(headers(number, example.spam).encode() + example.raw)
        os.utime(path, (1_700_000_000 + number,) * 2)
    return root


def test_both_filters_are_judged_on_the_newer_mail(tmp_path):
    def headers(number, spam):
        answer = "Yes" if spam != (number in (3, 190, 191, 193)) else "No"
        return "" if number == 198 else f"X-Spam-Status: {answer}, score=1 required=5 tests=A\n"

    box, report = maildir(tmp_path / "mail", headers), tmp_path / "report.html"
    result = mailsift("compare", "--mailbox", box, "--from-scratch", "--json", "--report", report)
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    old = found["old"]
    assert (found["filter"], found["without_verdict"]) == ("spamassassin", 1)
    assert (old["false_positives"], old["false_negatives"], old["cost"]) == (1, 2, 11)
    assert (found["mailsift"]["messages"], found["mailsift"]["cost"]) == (old["messages"], 0)
    assert found["trained_on"] + old["messages"] + 1 == 200
    assert "favour the old filter" in report.read_text()


def short_real_mail(each):
    """So many messages of each class from SpamAssassin's corpus, by turns."""
    found = {False: [], True: []}
    with tarfile.open(needs.shared("corpora", "spamassassin.tar.xz")) as archive:
        for member in archive:
            if member.isfile() and member.size < 4000:
                raw = archive.extractfile(member).read()
                if raw.startswith(b"From ") and b"\nFrom " not in raw:
                    found[member.name.startswith("spam")].append(raw.rstrip(b"\n") + b"\n\n")
    chosen = (found[spam][:: len(found[spam]) // each][:each] for spam in (False, True))
    return [
        Example("", raw, bool(at))
        for pair in zip(*chosen, strict=True)
        for at, raw in enumerate(pair)
    ]


def test_compare_on_mail_that_a_real_spamassassin_tagged(tmp_path):
    mail = short_real_mail(40)
    options = "-L", "-x", "--mbox", "--cf=use_bayes 0"
    mbox = piped(b"".join(each.raw for each in mail), tmp_path, "spamassassin", *options)
    # It answers in an order of its own, but keeps each message's first line.
    _, *pieces = re.split(rb"(?m)^(From \S+ .*\d{4})\n", mbox)
    answers = dict(zip(pieces[::2], pieces[1::2], strict=True))
    tagged = [answers[each.raw.partition(b"\n")[0]] for each in mail]
    flagged = [b"\nX-Spam-Flag: YES" in raw.partition(b"\n\n")[0] for raw in tagged]

    def compared(messages):
        lines = []
        for number, (raw, each) in enumerate(zip(messages, mail, strict=True)):
            (tmp_path / str(number)).write_bytes(raw)
            lines.append(f"{'spam' if each.spam else 'ham'} {number}\n")
        (tmp_path / "index").write_text("".join(lines))
        result = mailsift("compare", "--index", tmp_path / "index", "--from-scratch", "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    found, newer = compared(tagged), split(Corpus.read(mail, Config())).test.tolist()
    assert (found["filter"], found["without_verdict"]) == ("spamassassin", 0)
    assert found["old"]["messages"] == len(newer)
    assert found["old"]["true_positives"] == sum(flagged[n] and mail[n].spam for n in newer) > 0
    wrong = {int(each["source"]) for each in found["mistakes"] if "spamassassin" in each["wrong"]}
    assert wrong == {number for number in newer if flagged[number] != mail[number].spam} != set()

    # Neither its headers nor the report that it wraps spam in give our model a hint.
    bare = compared([b"X-Bogosity: Ham\n" + each.raw.partition(b"\n")[2] for each in mail])
    assert (found["threshold"], found["mailsift"]) == (bare["threshold"], bare["mailsift"])


def test_untagged_mail_is_refused(tmp_path):
    box = maildir(tmp_path, lambda *_: "")
    assert "--filter" in refusal(mailsift("compare", "--mailbox", box))
    assert "Rspamd" in refusal(mailsift("compare", "--mailbox", box, "--filter", "Rspamd"))


def test_an_unwritable_report_is_refused_before_the_mail_is_read(tmp_path):
    result = mailsift("compare", "--mailbox", tmp_path / "none", "--report", tmp_path)
    assert "cannot write" in refusal(result)
