"""How often one report junks other people's short notes that share some words with it.

    python -m bench.accuracy.shared_words MAIL_DIR

The texts are real, from training mail. A spam and the notes share a banner, or the spam is padded
with the notes' words. Each spam is reported alone, on a new site and on one that has seen 100 good
messages. The last column says how often the next copy of the campaign is caught all the same.
"""

import argparse
import random
from collections import Counter
from pathlib import Path

from bench.accuracy.feedback import CONFIG, examples, shuffled, site
from bench.report import print_table
from mailsift.mail.reading import read
from mailsift.mail.values import Envelope, Example
from mailsift.model.file import STARTER_PATH, load_model

BANNER = (
    "CAUTION: This email originated from outside of the organisation.\n"
    "Do not click links or open attachments unless you recognise the sender and know the content "
    "is safe."
)
LURES = [("Quick favour", "Are you available?"), ("Invoice", "See attached."), ("Hello", "")]
NOTES, SPAMS = 150, 30


def texts(mail, name, spam, fewest, most):
    """Subjects and texts of so many words, without quotations and list footers."""
    for each in shuffled(examples(mail, name, spam)):
        reading = read(each.raw, Envelope(), CONFIG)
        lines = reading.text.split("\n--")[0].split("\n__")[0].splitlines()
        text = "\n".join(line for line in lines if not line.startswith(">")).strip()
        if fewest <= len(text.split()) <= most:
            yield reading.subject.removeprefix("Re: ").partition("] ")[2] or reading.subject, text


def letter(number, subject, text):
    host, address = f"mail.firm{number}.example", f"93.184.{number % 250}.34"
    head = (
        f"Received: from {host} ({host} [{address}]) by mx.example.org with ESMTPS id 1\n"
        f"From: Pat <pat@firm{number}.example>\nTo: user0@example.org\nSubject: {subject}\n"
        f"Message-ID: <{number}@{host}>\nDate: Mon, 4 Jan 2027 10:00:00 +0000\n"
        "Content-Type: text/plain; charset=utf-8\n"
    )
    return Example("", f"{head}\n{text}\n".encode(), False)


def trial(model, notes, spams, passing, frame, pad):
    good = [letter(n, subject, frame(text)) for n, (subject, text) in enumerate(notes)]
    counts, most = Counter(), 0.0
    passed = [letter(500 + n, subject, frame(text)) for n, (subject, text) in enumerate(passing)]
    with site(model, passed) as (teach, tagged, judged):
        good = [each for each in good if not tagged([each])]
        for number, (subject, text) in enumerate(spams):
            text = frame(pad(text, random.Random(number)))
            first, second = (
                letter(900 + n, subject, text.replace("\n\n", f"\n\nDear {name},\n", 1))
                for n, name in enumerate(("Sam", "Kim"))
            )
            teach([first], True)
            verdicts = judged(good)
            counts += Counter(junked=sum(each.spam for each in verdicts), caught=tagged([second]))
            moved = (r.points for each in verdicts for r in each.reasons if r.name == "LESSONS")
            most = max([most, *moved])
            teach([first], None)
    junked = f"{counts['junked']} of {len(good) * len(spams):,}"
    return junked, f"{most:.1f}", f"{counts['caught']} of {len(spams)}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mail", type=Path)
    mail, model = parser.parse_args().mail, load_model(STARTER_PATH)
    every = list(dict(texts(mail, "classic-train", False, 2, 45)).items())
    notes, passing = every[:NOTES], every[NOTES : NOTES + 100]
    notes += [("Lunch", "Lunch at noon?"), ("Slides", "See attached, thanks."), ("Photo", "")]
    spams = [*list(texts(mail, "site.train", True, 5, 80))[:SPAMS], *LURES]

    def padding(text, dice):
        return "\n".join(note for _, note in dice.sample(notes, 8)) + f"\n\n{text}"

    def short_padding(text, dice):
        return f"{text}\n\n{dice.choice(notes)[1]}"

    kinds = {
        "A banner on top": (lambda text: f"{BANNER}\n\n{text}", lambda text, _: text),
        "A banner below": (lambda text: f"\n\n{text}\n\n{BANNER}", lambda text, _: text),
        "Eight notes as padding": (str, padding),
        "One note as padding": (str, short_padding),
    }
    rows = [
        [name, str(len(seen)), *trial(model, notes, spams, seen, *kind)]
        for name, kind in kinds.items()
        for seen in ([], passing)
    ]
    print_table(
        ["They share", "Good mail seen", "Notes junked", "Most points", "Next copy caught"], rows
    )


if __name__ == "__main__":
    main()
