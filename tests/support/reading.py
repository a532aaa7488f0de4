"""Reading a stored message under the default settings."""

from mailsift.config.settings import Config
from mailsift.mail.reading import read
from mailsift.mail.values import Envelope
from tests.support.needs import ROOT


def reading_of(raw):
    return read(raw, Envelope(), Config())


def case(name, *changes):
    """A message of tests/data/cases, with each old text replaced by a new one."""
    text = (ROOT / f"tests/data/cases/{name}.eml").read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return text.encode()
