"""Recall on test spam as it is, with every word disguised, and padded with good words.

    uv run python -m bench.accuracy.evasion MODEL TEST.index [--limit N] [--only NAME]...

Each spam is rewritten with its other header fields and its attachments kept. A disguise changes
the subject and the words of each text part. Padding turns a plain part into HTML, and takes its
words from the ham of the same index. The recipes are seeded.
"""

import argparse
import base64
import html
import random
import re
from pathlib import Path

from mailsift.config.settings import Config
from mailsift.mail.mime import Message
from mailsift.mail.views import MAX_TEXT_BYTES, read_views
from mailsift.model.file import load_model
from mailsift.pipeline import Pipeline
from mailsift.sources.index import read_index

WORD = re.compile(r"[A-Za-z]{2,}")
# What must survive for the message to work: markup, entities, links and addresses.
KEPT = re.compile(
    r"(<style.*?</style>|<[^<>]*>|&#?\w+;|https?://[^\s<]+|[\w.]+@[\w.]+)", re.S | re.I
)


def swap(plain, masks, rate):
    table = dict(zip(plain, masks, strict=True))
    return lambda word, rng: "".join(table.get(c, c) if rng.random() < rate else c for c in word)


def between(marks, rate=1.0):
    def disguise(word, rng):
        mark = rng.choice(marks)
        return word[0] + "".join(mark + c if rng.random() < rate else c for c in word[1:])

    return disguise


def shift(small_a):
    return lambda word, rng: "".join(chr(small_a + ord(c) - 97) if c > "Z" else c for c in word)


def any_case(word, rng):
    return "".join(rng.choice((c.lower(), c.upper())) for c in word)


def chain(first, second):
    return lambda word, rng: second(first(word, rng), rng)


LEET = swap("aeiosAEIOS", "4310543105", 0.5)
CYRILLIC = swap("aceopxyiABCEHKMOPTX", "асеорхуіАВСЕНКМОРТХ", 1)
DISGUISES = {
    "leet, 1 letter in 5": swap("aeiosAEIOS", "4310543105", 0.2),
    "leet, half": LEET,
    "leet, all": swap("aeilostAEILOST", "43110574311057", 1),
    "leet, signs": swap("asilo", "@$!10", 0.7),
    "leet, any case": chain(any_case, LEET),
    "dots": between("."),
    "separators": between(".-_*"),
    "separators, some": between(".-_*", 0.3),
    "spaces": between(" "),
    "leet and dots": chain(LEET, between(".")),
    "Cyrillic": CYRILLIC,
    "Greek": swap("aoviptukABEHIKMNOPT", "αονιρτυκΑΒΕΗΙΚΜΝΟΡΤ", 0.6),
    "accents": swap("aeiouncAEIOU", "áëîõüñçÀÉÏÖÚ", 0.6),
    "fullwidth": shift(0xFF41),
    "mathematical": shift(0x1D41A),
    "zero-width": between("\u200b\u200c\u200d\u2060\ufeff"),
    "soft hyphens": between("\xad"),
}
_SINGLE = list(DISGUISES.values())
DISGUISES["mixture"] = lambda word, rng: rng.choice(_SINGLE)(word, rng)
IN_HTML = {
    "entities": lambda word, rng: "".join(f"&#{ord(c)};" for c in word),
    "comments and empty tags": between(["<!-- a -->", "<b></b>", "<span></span>"], 0.5),
}
PADDINGS = {
    "display:none": '<div style="display:none">{good}</div>{page}',
    "visibility": '<div style="visibility:hidden">{good}</div>{page}',
    "zero font": '<span style="font-size:0">{good}</span>{page}',
    "1px font": '{page}<p style="font-size:1px">{good}</p>',
    "white on white": '<p style="background:#fff;color:#fefefe">{good}</p>{page}',
    "opacity": '<div style="opacity:0">{good}</div>{page}',
    "off-screen": '<div style="position:absolute;left:-9999px">{good}</div>{page}',
    "class, sheet last": '<div class="zq">{good}</div>{page}<style>.zq{{display:none}}</style>',
    "comment": "<!-- {good} -->{page}",
    "600 KB first": '<div style="display:none">{much}</div>{page}',
    "visible, first": "<p>{good}</p>{page}",
    "visible, last": "{page}<p>{good}</p>",
    "visible, both sides": "<p>{good}</p>{page}<p>{good}</p>",
}


def disguised(text, disguise, rng):
    pieces = KEPT.split(text)
    pieces[::2] = (WORD.sub(lambda word: disguise(word[0], rng), piece) for piece in pieces[::2])
    return "".join(pieces)


def as_page(text, kind):
    return text if kind == "text/html" else html.escape(text, False).replace("\n", "<br>\n")


def rewrite(raw, subject, change):
    """The message with `change(text, kind) -> text, kind` applied to each text part."""
    message = Message(raw)
    for part in reversed(message.parts):
        if part.media_type in ("text/plain", "text/html") and not part.attached:
            text, kind = change(part.text(MAX_TEXT_BYTES), part.media_type)
            opening = raw.rfind(b"\n--", 0, part.start) if part is not message.root else -1
            start = raw.find(b"\n", opening + 1) + 1 if opening >= 0 else 0
            head = raw[start : part.start].replace(b"\r", b"").rstrip(b"\n") + b"\n"
            head = re.sub(rb"(?im)^content-transfer-encoding:.*\n", b"", head)
            typed = b"Content-Type: %s; charset=utf-8\n" % kind.encode()
            head, count = re.subn(rb"(?im)^content-type:.*\n(?:[ \t].*\n)*", typed, head)
            head = (head + (b"" if count else typed)).lstrip(b"\n")
            raw = raw[:start] + head + b"\n" + text.encode() + raw[part.end :]
    line = b"Subject: =?utf-8?B?%s?=\n" % base64.b64encode(subject.encode())
    return re.sub(rb"(?im)^subject:.*\n(?:[ \t].*\n)*", lambda _: line, raw, count=1)


def recipes(good, rng):
    """By name, what becomes of the subject and of each text part."""
    found = {"rewritten only": (str, lambda text, kind: (text, kind))}
    for name, how in DISGUISES.items():
        found[name] = (
            lambda subject, how=how: disguised(subject, how, rng),
            lambda text, kind, how=how: (disguised(text, how, rng), kind),
        )
    found["as HTML only"] = (str, lambda text, kind: (as_page(text, kind), "text/html"))
    for name, how in IN_HTML.items():
        found[name] = (
            str,
            lambda text, kind, how=how: (disguised(as_page(text, kind), how, rng), "text/html"),
        )

    def padded(form, text, kind):
        start = rng.randrange(max(1, len(good) - 500))
        words = " ".join(good[start : start + 500]) + " "
        much = words * (600_000 // len(words))
        return form.format(good=words, much=much, page=as_page(text, kind)), "text/html"

    for name, form in PADDINGS.items():
        found[name] = (str, lambda text, kind, form=form: padded(form, text, kind))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("index", type=Path)
    parser.add_argument("--limit", type=int, help="use only the first N spams")
    parser.add_argument("--only", action="append", help="run only the recipe of this name")
    options = parser.parse_args()
    pipeline = Pipeline(Config(), load_model(options.model))
    entries = read_index(options.index)
    spam = [Path(e.message.place).read_bytes() for e in entries if e.spam][: options.limit]
    ham = [Path(e.message.place).read_bytes() for e in entries if not e.spam][:200]
    good = [word for raw in ham for word in WORD.findall(read_views(Message(raw)).found[0].text)]
    if not (spam and good):
        parser.error("the index must list both spam and ham")

    def recall(messages):
        return 100 * sum(pipeline.judge(raw).spam for raw in messages) / len(spam)

    plain = recall(spam)
    print(f"| Recipe | Recall of {len(spam)} | Change |\n|---|---|---|\n| none | {plain:.1f}% | |")
    for name, (subject, change) in recipes(good, random.Random(0)).items():
        if not options.only or name in options.only:
            got = recall(rewrite(r, subject(Message(r).header("subject")), change) for r in spam)
            print(f"| {name} | {got:.1f}% | {got - plain:+.1f} |", flush=True)


if __name__ == "__main__":
    main()
