"""The readers against other projects' test sets."""

import json
import math
import re

import pytest

from mailsift.config.settings import Config
from mailsift.mail.mime import Message
from mailsift.mail.received import canonical_address, host_name, parse_received
from mailsift.mail.views import MAX_TEXT_BYTES
from mailsift.model.file import STARTER_PATH, load_model
from mailsift.pipeline import Pipeline
from tests.support import needs
from tests.support.reading import reading_of


def folder(name):
    return needs.shared("conformance", name)


def texts_of(raw):
    return [part.text(MAX_TEXT_BYTES).split() for part in Message(raw).parts if not part.children]


@pytest.mark.parametrize("name", ["chatmail", "mikel", "stalwart", "talon_replies", "zbateson"])
def test_every_message_is_scored_alike_with_either_line_ending(name):
    pipeline = Pipeline(Config(), load_model(STARTER_PATH))
    paths = [path for path in folder(f"mime_{name}").rglob("*") if path.suffix in (".eml", ".txt")]
    assert len(paths) > 10
    for path in paths:
        raw = path.read_bytes()
        verdict = pipeline.judge(raw, explain=True)
        assert verdict.unscanned is None, path
        assert math.isfinite(verdict.score), path
        unix = raw.replace(b"\r\n", b"\n")
        if b"\0" not in raw and b"\r" not in unix:
            dos = unix.replace(b"\n", b"\r\n")
            assert reading_of(dos).text == reading_of(unix).text, path


# Damaged parts. The set wants bad base64 back undecoded, where we decode what we can, and takes
# a delimiter in the middle of a line, against RFC 2046, 5.1.1.
DAMAGED = {
    "rfc/000": ("... base64-encoded",),
    "thirdparty/002": ("yötä vaan.", "?garbage"),
    "thirdparty/005": ("invalid",),
}


def expected_texts(message):
    for part in message["parts"]:
        body = part["body"] if isinstance(part["body"], dict) else {}
        if "Message" in body:
            yield from expected_texts(body["Message"])
        yield from (body[kind] for kind in ("Text", "Html") if body.get(kind, "").strip())


def test_stalwart_texts():
    compared = 0
    for path in folder("mime_stalwart").glob("eml/*/*.eml"):
        ours = [" ".join(words) for words in texts_of(path.read_bytes())]
        for text in expected_texts(json.loads(path.with_suffix(".json").read_text())):
            if not text.startswith(DAMAGED.get(f"{path.parent.name}/{path.stem}", ())):
                # Where the set gives up on an unlabelled 8-bit byte, we may read a letter.
                pattern = re.escape(" ".join(text.split())).replace("\ufffd", ".")
                assert any(re.fullmatch(pattern, one) for one in ours), path
                compared += 1
    assert compared > 100


def test_stalwart_subjects():
    for case in json.loads((folder("mime_stalwart") / "unstructured.json").read_text()):
        subject = Message(b"Subject:" + case["header"].encode()).header("subject")
        # The set puts a space before an encoded word that has none.
        assert subject.replace("]", "] ").split() == case["expected"].replace("]", "] ").split()


@pytest.mark.parametrize(
    ("numbers", "file"),
    [
        ([*range(1, 11), *range(1001, 1007), *range(2001, 2010)], "HasenundFrosche.txt"),
        ([11, 14, 15, 16, 17, 18, 1007, 1008, 1009, 2010], "hareandtortoise.txt"),
    ],
)
def test_zbateson_fables(numbers, file):
    base = folder("mime_zbateson")
    opening = " ".join((base / "files" / file).read_text("latin-1").split()[:12])
    for number in numbers:
        text = reading_of((base / f"m{number:04}.txt").read_bytes()).text
        assert opening in " ".join(text.split()), number


def test_spamassassin_received_fields():
    cases = json.loads((folder("spamassassin") / "rcvd_parser.json").read_text())
    assert len(cases) > 100
    for case in cases:
        field = " ".join(case["received"].split())
        hop, theirs = parse_received(field), dict(re.findall(r"(\w+)=(\S*)", case["expected"]))
        if not theirs:
            # SpamAssassin drops fetchmail's hops and qmail-scanner's repeat of the one below.
            assert not hop.address or "fetchmail" in field or "qmail-scanner" in field, field
            continue
        assert hop.address == canonical_address(theirs["ip"]), field
        if "XMail" not in field:  # its one name may be the reverse name or the HELO
            assert hop.name == host_name(theirs["rdns"]), field
        # Webmail has no HELO, and one site's Exim 3 puts it in a comment with no label.
        if theirs["helo"] and "helene.cats.ms" not in field:
            assert hop.helo.strip("[]") == theirs["helo"].lower().strip("!"), field
