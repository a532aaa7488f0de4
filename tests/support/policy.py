"""Tries a rule on a message, with no model."""

from mailsift.config.settings import Config
from mailsift.mail.reading import read
from mailsift.mail.values import Envelope
from mailsift.policy.case import Case
from mailsift.policy.rules import Rules


def matching(rule, raw):
    """The names of the reasons that it gives."""
    case = Case(read(raw, Envelope(), Config()), Envelope())
    return [reason.name for reason in Rules([rule]).apply(case).reasons]
