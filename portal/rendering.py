"""The templates of the digest and of the user's page."""

import functools
import re

import jinja2

from ..dashboard.senders import sender_markup
from ..mail.printable import printable
from ..workbench.reports.templating import text_environment

# What a mail program would turn into a link: a scheme, or a dot before a name's last label.
_LINKING = re.compile(
    r":(?=//)|(?<=\w)[.\u3002\uff0e\uff61](?=[^\W\d_]{2})|(?<=\d\.\d)(?=\d*\.\d+\.\d)"
)
_ADDRESS = re.compile(r"[\w.+=-]+@[\w.-]+")


def unlinked(text: str) -> str:
    """Text from mail, in which no mail program will find a link."""
    return _LINKING.sub(lambda found: f"[{found[0]}]" if found[0] else "\u2060", printable(text))


def unlinked_address(address: str) -> str:
    """An ordinary one stays as it is, since it leads to no page."""
    return address if _ADDRESS.fullmatch(address) and "www." not in address else unlinked(address)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = text_environment(__package__)
    environment.autoescape = jinja2.select_autoescape()
    environment.filters |= {
        "unlinked": unlinked,
        "unlinked_address": unlinked_address,
        "sender": sender_markup,
    }
    return environment


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)
