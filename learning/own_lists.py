"""Puts a sender on a user's own allow or block list, which the store keeps."""

import time

from ..config.lists import is_network, spelled
from ..config.settings import Config
from ..errors import MailsiftError
from ..mail.domains import is_free_mail, is_public_suffix
from ..mail.sender import vouches_for
from ..mail.values import LONGEST_USER
from ..store import people
from ..store.database import Store
from ..store.mailboxes import mail_of
from ..store.serialise import evidence_from
from ..store.traces import entry_numbered

_LOOKED_BACK = 30 * 86400


class NoSenderError(MailsiftError):
    """The text is no address or domain."""


class TooWideError(MailsiftError):
    """Anyone can get an address in that domain."""


def entry_for(text: str) -> str:
    """As the lists spell it. It may come as a mail program shows it: Name <address>."""
    named = text.rpartition("<")[2].strip().removesuffix(">").removeprefix("mailto:")
    try:
        entry = spelled(named) if named.isprintable() and len(named) <= LONGEST_USER else ""
    except MailsiftError:
        entry = ""
    if "." not in entry.rpartition("@")[2] or is_network(entry):
        raise NoSenderError(f"{text[:100]!r} is not an address or a domain")
    return entry


def put_on_list(store: Store, config: Config, user: str, text: str, allow: bool) -> str:
    """Returns the entry. Raises the errors above, or FullError."""
    entry = entry_for(text)
    if "@" not in entry and (is_public_suffix(entry) or (allow and is_free_mail(entry))):
        raise TooWideError(f"anyone can have an address at {entry}: name the whole address")
    name = "block"
    if allow:
        name = "allow" if _is_vouched(store, config, user, entry) else "allow_unverified"
    people.add_entry(store, user, entry, name)
    return entry


def _is_vouched(store: Store, config: Config, user: str, entry: str) -> bool:
    """Whether a plain `allow` would work: unless this sender's mail has lacked SPF and DKIM."""
    own = [
        each
        for each in mail_of(store, user, time.time() - _LOOKED_BACK)
        if each["address"] == entry
        or f".{each['address'].rpartition('@')[2]}".endswith(f".{entry}")
    ]
    lacked = False
    for each in own[:20]:
        row = entry_numbered(store, each["id"])
        evidence = evidence_from(row["evidence"]) if row else None
        if vouches_for(evidence, each["address"].rpartition("@")[2]):
            return True
        # Neither a forgery nor a failure of DNS shows what the real sender has.
        unsure = evidence and ("fail" in (evidence.spf, evidence.dmarc) or evidence.unanswered())
        lacked |= not unsure
    return not lacked and (config.dns.enabled or bool(config.authentication.trusted_ids))
