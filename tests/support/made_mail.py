"""Made-up mail whose classes are easy to tell apart, for tests of learning."""

import random

from mailsift.mail.values import Example
from tests.support.needs import ROOT

PITCH = (ROOT / "cli/samples/4-inheritance.eml").read_text().partition("\n\n")[2]
COMMON = "the a we you it is for on with this that and to of in our today please here now".split()  # noqa: SIM905
HAM = "meeting agenda patch review minutes lunch draft report schedule build notes thanks".split()  # noqa: SIM905
SPAM = "winner prize casino pills cheap offer loan bonus lottery discount mortgage claim".split()  # noqa: SIM905


def message(text, subject="Hello", headers="", sender="ann@example.org", kind="text/plain"):
    return (
        f"{headers}From: {sender}\nTo: me@example.test\nSubject: {subject}\n"
        f"Date: Fri, 1 Jan 2027 10:00:00 +0000\nContent-Type: {kind}; charset=utf-8\n\n{text}\n"
    ).encode()


def words(rng, spam, count=40, clear=0.3):
    own = SPAM if spam else HAM
    return " ".join(rng.choice(own if rng.random() < clear else COMMON) for _ in range(count))


def examples(count, seed=0, clear=0.3):
    """Ham and spam by turns."""
    rng = random.Random(seed)
    found = []
    for number in range(count):
        spam = bool(number % 2)
        raw = message(words(rng, spam, clear=clear), words(rng, spam, 4, clear))
        found.append(Example(f"made/{number}", raw, spam))
    return found


def pitch(number, spam=True):
    """Spam that the starter knows, each from another sender."""
    text = " ".join(random.Random(number).sample(PITCH.split(), 60))
    return Example(f"pitch {number}", message(text, "Urgent", sender=f"a{number}@gmail.com"), spam)


def signing_up(number):
    rng = random.Random(number)
    shop = "".join(rng.choices("aeioulmnrst", k=7)).title()
    lines = [
        f"Welcome to {shop}! Please confirm your email address to finish setting up your account.",
        f"Your verification code is {rng.randrange(10**6)}. It expires in {number} minutes.",
        "If you did not request this, you can safely ignore this email.",
        f"You can change your password at any time in your {shop} account settings.",
        f"Thanks for signing up. Questions? Visit the {shop} help center.",
    ]
    text = " ".join(rng.sample(lines, 4))
    return message(text, f"Confirm your {shop} account", sender=f"{shop} <hi@{shop.lower()}.com>")
