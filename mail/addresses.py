"""Which addresses are one person's: letter case and a +tag make no difference (RFC 5233)."""

import re

from ..errors import MailsiftError


def mailbox_of(address: str) -> str:
    """The address, or a bare login, in lower case and without its +tag."""
    # The last @, since a quoted local part may hold one.
    local, at, domain = address.lower().rpartition("@")
    if not at:
        local, domain = domain, ""
    return local.partition("+")[0] + at + domain


class Person:
    """Someone to look for in stored text, by their address or by a bare login."""

    def __init__(self, address: str) -> None:
        self.address = address.strip().lower()
        form = r"[^\s@<>,]+(?:@[^\s@<>,]+)?"
        if not self.address.isprintable() or not re.fullmatch(form, self.address):
            raise MailsiftError(f"{address!r} is not an address or a login")
        self.local, _, self.domain = self.address.partition("@")
        self._pattern = re.compile(
            rf"(?<![\w.+=%'-]){re.escape(self.local)}(?:\+[^\s@<>,\"]{{0,64}})?"
            rf"@{re.escape(self.domain)}(?!\.?[\w-])"
        )

    def is_named_in(self, text: str) -> bool:
        """With or without a +tag, but not as a part of a longer address."""
        return bool(self._pattern.search(text.lower()))


def login_of(user: str) -> str:
    """What a person's address, login and folder of mail have in common."""
    return mailbox_of(user).partition("@")[0].encode(errors="replace").decode()
