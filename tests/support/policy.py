"""Tries a rule on a message, with no model."""

from mailsift.config.settings import Config
from mailsift.mail.reading import read
from mailsift.mail.values import Envelope
from mailsift.policy.places import Places
from mailsift.policy.rules import Rules


def matching(rule, raw):
    """The names of the reasons that it gives."""
    rules = Rules([rule])
    matched = rules.match(Places(read(raw, Envelope(), Config()), Envelope()))
    return [reason.name for reason in rules.apply(matched, ()).reasons]
