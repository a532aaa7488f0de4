"""Who a user is: a mailbox in a domain, in lower case and without its +tag.

A login may lack the domain. It then gets that of the mail in hand, so `sam` is one person with
sam@example.org for mail that was delivered there, and never with sam@other.test as well.
"""

import re
from typing import NamedTuple

from ..mail.addresses import mailbox_of
from ..mail.mime import Message

# What delivery wrote goes before what the sender did.
_FIELDS = (("delivered-to", "x-original-to", "envelope-to"), ("to", "cc"))
_ADDRESS = re.compile(r"(?<![^\s<,;:\"'])[^\s<>,;:\"'@]{1,64}@[\w.-]{1,253}")
_DELIVERED = re.compile(rb"(?im)^(?:delivered-to|envelope-to):[ \t]*([^\s<>,@]+@[\w.-]+)\s*$")
_END_OF_OURS = re.compile(rb"(?im)^(?:(received):|\r?$)")
_TOP = 8192  # bytes in which a delivery's own fields are looked for


class Addressee(NamedTuple):
    """Someone who gets a message. Their own settings and lessons go before those of the aliases."""

    address: str  # in lower case. It keeps its +tag, which may have settings of its own.
    aliases: tuple[str, ...] = ()  # the addresses by which the message reached them

    @property
    def names(self) -> tuple[str, ...]:
        return self.address, *self.aliases

    @property
    def users(self) -> tuple[str, ...]:
        return tuple(map(mailbox_of, self.names))


Audience = tuple[Addressee, ...]  # those whom one copy serves; empty if they are not known


def users_in(audience: Audience) -> list[str]:
    """Each mailbox and alias once, in order."""
    return [*dict.fromkeys(user for addressee in audience for user in addressee.users)]


def mailboxes_in(message: Message, *fields: str) -> list[str]:
    text = " ".join(message.first.get(field, "") for field in fields)
    return [*map(mailbox_of, _ADDRESS.findall(text))]


def delivered_to(raw: bytes) -> str:
    """The address that stands above the first Received field, where no sender can put it."""
    end = _END_OF_OURS.search(raw, 0, _TOP)
    found = _DELIVERED.search(raw, 0, end.start()) if end and end[1] else None
    return found[1].decode(errors="replace") if found else ""


def user_named(name: str, message: Message) -> str:
    """Names in brackets are not people's, and the site's name is empty. Those stay as they are."""
    user = mailbox_of(name.strip())
    if "@" in user or not user or user.startswith("("):
        return user
    for fields in _FIELDS:
        if named := [address.rpartition("@") for address in mailboxes_in(message, *fields)]:
            own = (domain for local, _, domain in named if local == user)
            return f"{user}@{next(own, named[0][2])}"
    return user


def address_named(name: str, message: Message) -> str:
    """As `user_named`, but an address keeps its +tag."""
    return name.lower() if "@" in name else user_named(name, message)
