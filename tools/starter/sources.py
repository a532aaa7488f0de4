"""The public mail that the examples are drawn from, and the features of each message."""

import random
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from mailsift.config.settings import Config
from mailsift.errors import MailsiftError
from mailsift.features.extract import sample_of
from mailsift.features.groups import Sample
from mailsift.mail.values import Envelope
from tools.starter.as_sent import FIRST_FIELD, as_sent, without_placeholders


class Source(NamedTuple):
    fold: int  # sources of one fold are held out together
    ham: int  # the most messages that are taken
    spam: int
    ham_weight: float = 1.0
    spam_weight: float = 1.0
    notes: int = 0  # of its ham, which also serve as unfamiliar mail


SOURCES = {
    "household": Source(0, 130, 119, 4.0, 6.0),
    "campaigns": Source(1, 446, 0),
    "parcels": Source(2, 36, 0, 3.0),
    "notices": Source(3, 59, 0),
    "bounces": Source(0, 250, 0, 0.5),
    "classic-train": Source(2, 900, 600, 0.5, 0.4),
    "personal-spam": Source(2, 0, 206, spam_weight=2.0),
    "redacted-spam": Source(1, 0, 1005),
    "list-blinux": Source(1, 700, 0, notes=300),
    "list-cake": Source(3, 300, 0, notes=150),
    "list-ceph": Source(2, 100, 251),
    "list-driverdev": Source(3, 400, 1500),
    "list-f2fs": Source(0, 50, 39),
    "list-hams": Source(1, 154, 84),
    "list-intel-gvt": Source(2, 100, 1200),
    "list-jailhouse": Source(0, 300, 111),
    "list-kasan": Source(1, 100, 284),
    "list-linaro-mm-sig": Source(3, 100, 252),
    "list-linux1394": Source(0, 68, 82),
    "list-ntb": Source(1, 50, 51),
    "list-osst": Source(0, 0, 1359),
    "list-sctp": Source(1, 100, 209),
    "list-speakup": Source(0, 321, 0, notes=150),
    "list-usrp": Source(2, 700, 0, notes=300),
    "list-v9fs": Source(1, 100, 313),
    "body-advocacy": Source(1, 42, 0),
    "body-candidates": Source(2, 250, 0),
    "body-events": Source(0, 81, 0),
    "body-newsletters-pt": Source(1, 127, 0),
    "body-orders-es": Source(1, 45, 0),
    "body-pensions": Source(1, 200, 0),
    "body-retail-en": Source(0, 38, 0),
    "body-retail-fr": Source(2, 87, 0),
    "body-templates": Source(3, 56, 0),
    "body-university": Source(3, 250, 0),
}

_ANSWER = re.compile(rb"^in-reply-to:", re.I | re.M)
_NEEDS_SENDER = re.compile(
    r"NO_SENDER|NO_VISIBLE_RECIPIENT|FROM_IS_TO|LOOKALIKE_SENDER|LINK_HOME|SENT_|NAME_POSES"
    r"|REPLY_TO_|_ELSEWHERE|^NAME_|SENDER_|OWN_DOMAIN"
)


def read_source(folder: Path, name: str) -> Iterator[tuple[bytes, bool]]:
    """Each message as it was delivered, and whether it is spam."""
    index = folder / f"{name}.index"
    if not index.exists():
        raise MailsiftError(f"{index} is missing: unpack {name} with bench.corpora")
    for line in index.read_text().splitlines():
        label, path = line.split(maxsplit=1)
        raw = (folder / path).read_bytes().replace(b"\r\n", b"\n")
        # Some of these files open with the log of the program that saved them.
        if name == "household" and (first := FIRST_FIELD.search(raw)):
            raw = raw[first.start() :]
        yield raw, label == "spam"


def choose(folder: Path, name: str) -> list[tuple[bytes, bool]]:
    """A source's share of the training mail. Ham that opens a conversation is preferred."""
    rng, source = random.Random(name), SOURCES[name]
    mail = list(read_source(folder, name))
    spam = [message for message in mail if message[1]]
    ham = [message for message in mail if not message[1]]
    ham.sort(key=lambda message: rng.random() * (3 if _ANSWER.search(message[0][:20000]) else 1))
    return ham[: source.ham] + rng.sample(spam, min(source.spam, len(spam)))


def _drop(sample: Sample, group: str, unwanted: Callable[[str], object]) -> None:
    sample.tokens[group] = [t for t in sample.tokens.get(group, []) if not unwanted(t.decode())]


def body_sample(raw: bytes, config: Config) -> Sample:
    """The text, markup and links alone."""
    features = replace(config.features, routing=False, attachments=False)
    sample = sample_of(raw, Envelope(), features, config)
    for group in ("SIGNALS", "SIGNAL_PAIRS"):
        _drop(sample, group, lambda token: "HTML_ONLY" in token or "LINK_ELSEWHERE" in token)
    return sample


def example_sample(raw: bytes, name: str, rng: random.Random, config: Config) -> Sample:
    """The features of a message of this source, without what gives the source away."""
    if name.startswith("body-"):
        return body_sample(without_placeholders(raw, rng), config)
    sample = sample_of(as_sent(raw, rng), Envelope(), config.features, config)
    # The recipient is made up, and there is no envelope.
    _drop(sample, "IDENTITY", lambda token: token.startswith(("to:", "envelope:")))
    if name == "personal-spam" or "NO_SENDER" in sample.signals:
        sample.add_tokens("STRUCTURE", ["from"])
        sample.texts.pop("SENDER", None)
        _drop(sample, "IDENTITY", lambda token: not token.startswith("link:"))
        _drop(sample, "SIGNALS", _NEEDS_SENDER.search)
        _drop(sample, "SIGNAL_PAIRS", _NEEDS_SENDER.search)
    return sample
