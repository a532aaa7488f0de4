"""Running the installed command, and made-up mail for it to learn from."""

import functools
import random
import subprocess
import sys
from pathlib import Path

from mailsift.config.settings import Config
from mailsift.mail.values import Example

MAILSIFT = str(Path(sys.executable).with_name("mailsift"))
WORDS = {
    False: "minutes agenda patch review thursday lunch draft budget thanks notes garden train",
    True: "winner casino pills cheap claim prize lottery bitcoin urgent offer free million",
}


def mailsift(*arguments, stdin=b"", **options):
    command = [MAILSIFT, *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, timeout=120, **options)


def refusal(result):
    """The one line with which a command gave up."""
    assert result.returncode == 2, result
    (line,) = result.stderr.decode().splitlines()
    return line


def letter(spam, number=0):
    words = random.Random(number).choices(WORDS[spam].split(), k=40)
    return (
        f"From: person{number}@{'deals' if spam else 'office'}.example\n"
        f"To: me@example.org\nSubject: {' '.join(words[:4])}\n"
        f"Date: Mon, 5 Jan 2026 10:{number % 60:02}:00 +0000\n\n{' '.join(words)}\n"
    ).encode()


def write_corpus(folder, numbers):
    """Folders `ham` and `spam`, and an index of both."""
    lines = []
    for number in numbers:
        for label in ("ham", "spam"):
            (folder / label).mkdir(parents=True, exist_ok=True)
            (folder / label / f"{number}.eml").write_bytes(letter(label == "spam", number))
            lines.append(f"{label} {label}/{number}.eml\n")
    (folder / "index").write_text("".join(lines))
    return folder / "index"


@functools.cache
def model_bytes(each=20):
    """A model file, trained on this many messages of each class."""
    from mailsift.learning.training import train
    from mailsift.model.file import dump_model

    examples = (Example("", letter(s, n), s) for n in range(each) for s in (False, True))
    return dump_model(train(examples, Config(), from_scratch=True))
