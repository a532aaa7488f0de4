"""Tells our own users from the outsiders that the journal names too.

A web shop or a mailing list on our side may hand the filter mail for anyone, and those people must
get neither a digest nor a link. From strangers, a mail server takes mail only for its own domains.
"""

import ipaddress
from collections.abc import Iterable
from functools import cache

from ..config.settings import Config, parse_networks
from ..mail.received import hop_from
from ..store.database import Store
from ..store.mailboxes import Received, clients_for, has_copies


class Residents:
    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._relays = store, parse_networks(config.trusted_networks)
        self._hears_from_outside = cache(
            lambda domain: any(map(self._is_outside, clients_for(store, domain)))
        )

    def include(self, user: str, mail: Iterable[Received]) -> bool:
        """`mail` is some of theirs, which mostly spares a search of the journal."""
        return (
            any(self._is_outside(each["client"]) for each in mail)
            or has_copies(self._store, user)
            or self._hears_from_outside(user.rpartition("@")[2])
            or not self._hears_from_outside(None)  # all comes by a relay, so clients tell nothing
        )

    def _is_outside(self, client: str | None) -> bool:
        """So is a relay that brings mail from there, and a client that we were not told of."""
        hop = hop_from(client or "", "", "")
        if hop.public or not hop.address:
            return True
        return any(ipaddress.ip_address(hop.address) in network for network in self._relays)
