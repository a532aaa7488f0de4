"""Who wrote a message, as far as a lesson may rest on it. Anyone can write any From."""

import hashlib
from typing import NamedTuple

from ..mail.domains import registered
from ..mail.reading import Reading


class Author(NamedTuple):
    """Each is a hash, or 0 if there is nothing of the kind to go by."""

    vouched: int = 0  # the address, if SPF or DKIM vouches for it and no third party brought it
    path: int = 0  # the address, with the way that its mail comes
    domain: int = 0  # that of a vouched address, unless strangers or our own users share it
    newsletter: int = 0  # a vouched address, as the sender of one list that readers can leave


def hashed(*parts: object) -> int:
    digest = hashlib.blake2b(repr(parts).encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest) or 1


def _way(reading: Reading) -> tuple[str, bool]:
    """The operator of the sending server, and whether checks were made and found nothing good."""
    if (relay := reading.route.relay) is None:
        return "", False
    evidence = reading.evidence
    checked = evidence is not None and not evidence.unavailable and not reading.sender.vouched
    if checked and evidence and evidence.dmarc_policy in ("quarantine", "reject"):
        return relay.address, True  # the domain disowns such mail, so only this very server
    network = relay.address.rpartition(".")[0] or ":".join(relay.address.split(":")[:3])
    return registered(relay.name) or network, checked


def author_of(reading: Reading) -> Author:
    sender = reading.sender
    if not sender.address:
        return Author()
    path = hashed(sender.address, *_way(reading))
    if not sender.vouched or sender.mailing_list or (sender.service and sender.relayed):
        return Author(path=path)
    vouched = hashed(sender.address, sender.name.lower() if sender.service else "")
    ours = sender.home in map(registered, reading.route.recipient_domains)
    shared = sender.free_mail or sender.service or ours
    fields = reading.message.first
    newsletter = hashed(vouched, fields.get("list-id")) if "list-unsubscribe" in fields else 0
    return Author(vouched, path, 0 if shared else hashed(sender.home), newsletter)
