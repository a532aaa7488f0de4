"""Reading a page by itself, outside a message."""

from mailsift.mail.allowance import Allowance
from mailsift.mail.html import MAX_TAGS, WHOLE, Markup


def read_html(source, enough=WHOLE):
    return Markup(source, MAX_TAGS, Allowance(len(source))).read(enough)
