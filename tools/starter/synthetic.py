"""Synthetic mail: seeded, written for this project, for training only and never for testing.

The public sets hold little modern commercial ham, so a model would learn that HTML with a button
is spam. Good and bad examples share the layouts and sending services here, so that the
generator's own marks mean neither.

A file in texts/ holds one language. `[name]` opens a section and each line is one choice; in a
kind of mail (`[ham ...]`, `[spam ...]`) the lines that start with `>` are subjects.
"""

import random
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, timezone
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime
from functools import cache
from pathlib import Path

from tools.starter.as_sent import made_up_word
from tools.starter.layout import Letter, as_html, as_plain, as_typed_html

HERE = Path(__file__).resolve().parent
SPAM_SHARE = 0.22
ENGLISH_SHARE = 0.6

_PLACEHOLDER = re.compile(r"\{(\w+?)(\d*)\}")
_ALPHABETS = {
    "d": "0123456789",
    "x": "0123456789abcdef",
    "X": "0123456789ABCDEF",
    "l": "abcdefghijklmnopqrstuvwxyz",
    "b": "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789",
}
_TYPED = ("personal", "work", "scam", "pitch")  # kinds that a person writes in a mail program
_BULK = ("promotion", "newsletter", "offer")
_ENCLOSED = {"invoice": "application/pdf", "work": "application/pdf", "calendar": "text/calendar"}


@cache
def sections(path: Path) -> dict[str, list[str]]:
    parts = re.split(r"^\[([a-z -]+)\]\n", path.read_text("utf-8"), flags=re.M)
    bodies = ([line for line in part.splitlines() if line] for part in parts[2::2])
    return dict(zip(parts[1::2], bodies, strict=True))


class Writer:
    """Fills in the placeholders of one message. A named one keeps its value throughout."""

    def __init__(self, rng: random.Random, language: Path) -> None:
        self.rng = rng
        self.texts = sections(HERE / "vocabulary.txt") | sections(language)
        zone = timezone(timedelta(hours=rng.choice((0, 0, 0, 1, 2, -4, -5, -6, -7, -8, 8, 9))))
        moment = datetime(2022, 1, 1, tzinfo=UTC) + timedelta(seconds=rng.randrange(150_000_000))
        self.values = {
            "sent": format_datetime(moment.astimezone(zone)),
            "stamp": format_datetime(moment + timedelta(seconds=rng.randrange(9))),
            "date": moment.strftime(rng.choice(self.texts["dates"])),
            "year": str(moment.year),
        }

    def fill(self, text: str) -> str:
        return _PLACEHOLDER.sub(self._value, text)

    def pick(self, section: str) -> str:
        return self.fill(self.rng.choice(self.texts[section]))

    def some(self, lines: list[str], least: int, most: int) -> list[str]:
        count = min(len(lines), self.rng.randint(least, most))
        return [self.fill(line) for line in self.rng.sample(lines, count)]

    def _value(self, match: re.Match[str]) -> str:
        name, count = match.groups()
        if name in _ALPHABETS:
            return "".join(self.rng.choices(_ALPHABETS[name], k=int(count)))
        if name == "n":
            return str(self.rng.randint(2, int(count)))
        if name.lower() == "word":
            word = made_up_word(self.rng)
            return word if name.islower() else word.title()
        if match[0][1:-1] not in self.values:
            self.values[name + count] = self.pick(name)
        return self.values[name + count]


def _letter(writer: Writer, section: str, kind: str) -> Letter:
    rng, lines = writer.rng, writer.texts[section]
    subject = writer.fill(rng.choice([line[1:] for line in lines if line[0] == ">"]))
    if kind in _BULK and rng.random() < 0.35:
        subject = writer.fill(rng.choice(("{emoji} %s", "%s {emoji}")) % subject)
    body = writer.some([line for line in lines if line[0] != ">"], 2, 9 if kind in _BULK else 6)
    if rng.random() < (0.25 if kind in _BULK else 0.7):
        body.insert(0, writer.pick("greeting"))
    if kind in _TYPED:
        return Letter(subject, [*body, writer.pick("signature")], "", [], [])
    menu = writer.some(writer.texts["menu"], 3, 6) if kind in _BULK and rng.random() < 0.6 else []
    footer = writer.some(writer.texts["footer"], 1, 5)
    return Letter(subject, body, writer.pick("button"), menu, footer)


def _identity(writer: Writer, kind: str, spam: bool) -> None:
    """Good mail links to its sender or its sending service; bad mail to throw-away hosts."""
    rng, values = writer.rng, writer.values
    values["company"] = writer.pick("company")
    label = re.sub("[^a-z]", "", values["company"].lower()) or made_up_word(rng)
    values["domain"] = f"{label}.{writer.pick('tld')}"
    if spam and rng.random() < 0.75:
        values["domain"] = writer.pick("throwaway")
    values["host"] = writer.pick("subdomain").strip("-") + values["domain"]
    values["site"] = writer.pick("throwaway") if spam and rng.random() < 0.6 else values["domain"]
    if spam and kind == "phishing" and rng.random() < 0.5:
        values["company"] = writer.pick("imitated")


def _message(rng: random.Random, language: Path, spam: bool) -> bytes:
    writer = Writer(rng, language)
    label = "spam " if spam else "ham "
    kinds = [name for name in writer.texts if name.startswith(label)]
    section = rng.choices(kinds, [len(writer.texts[name]) for name in kinds])[0]
    kind = section.split()[1]
    _identity(writer, kind, spam)
    letter = _letter(writer, section, kind)
    author = writer.pick("person" if kind in _TYPED else "sender")
    writer.values |= {"subject": letter.subject, "author": author}

    routes = sections(HERE / "routes.txt")
    family = "client" if kind in _TYPED else "service"
    if spam and rng.random() < 0.6:
        family = "rented"
    route = routes[rng.choice([name for name in routes if name.startswith(family)])]
    links = [line.removeprefix("link ") for line in route if line.startswith("link ")]
    link = rng.choice([*links, *links, rng.choice(writer.texts["link"])])
    head = [line for line in route if not line.startswith(("link ", "boundary "))]
    if kind in _BULK or (kind not in _TYPED and rng.random() < 0.25):
        head += writer.texts["unsubscribe"][: rng.choice((1, 2, 2, 2, 3))]
    if kind not in _TYPED and rng.random() < 0.45:
        head.append(writer.pick("replyto"))

    content = EmailMessage(SMTP)
    encoding = rng.choice(("quoted-printable",) * 4 + ("8bit", "base64"))
    if kind in _TYPED:
        plain, html = "\n\n".join(letter.body), as_typed_html(letter, rng)
    else:
        plain = as_plain(letter, link, writer.fill)
        html = as_html(letter, link, writer.fill, rng)
    form = rng.choices(("both", "html", "plain"), (6, 1, 3) if kind in _TYPED else (6, 3, 1))[0]
    content.set_content(*((html, "html") if form == "html" else (plain,)), cte=encoding)
    boundary = next(line.removeprefix("boundary ") for line in route if line[:9] == "boundary ")
    if form == "both":
        content.add_alternative(html, "html", cte=encoding)
        content.set_boundary(writer.fill(boundary))
    if kind in _ENCLOSED and rng.random() < 0.45:
        main, sub = _ENCLOSED[kind].split("/")
        name = "invite.ics" if sub == "calendar" else writer.pick("filename")
        content.add_attachment(b"synthetic", main, sub, filename=name)
        content.set_boundary(writer.fill(boundary))

    del content["MIME-Version"]
    # A line that starts with ? is a field that only some messages have.
    kept = [line.lstrip("?") for line in head if line[0] != "?" or rng.random() < 0.5]
    return writer.fill("\r\n".join([*kept, ""])).encode() + content.as_bytes()


def generate(count: int, seed: int = 0) -> Iterator[tuple[bytes, bool]]:
    """Messages, each with whether it is spam."""
    rng = random.Random(seed)
    english = HERE / "texts" / "en.txt"
    others = sorted(set(english.parent.glob("*.txt")) - {english})
    for _ in range(count):
        spam = rng.random() < SPAM_SHARE
        language = english if rng.random() < ENGLISH_SHARE else rng.choice(others)
        yield _message(rng, language, spam), spam
