"""While a mailbox is being bombed, mail from domains that it does not know goes to Junk."""

from collections.abc import Iterable, Mapping

from ..mail.domains import registered
from .case import Case


class Bombs:
    """Those under way at one moment."""

    def __init__(self, known: Mapping[str, Iterable[str]] | None = None) -> None:
        """For each mailbox, the domains or addresses that it knows."""
        self._known = {
            mailbox: {registered(name.rpartition("@")[2]) for name in names}
            for mailbox, names in (known or {}).items()
        }

    def bury(self, user: str, case: Case) -> bool:
        """Of a well-known site only a sign-up, since it may send the alert that is to be missed."""
        if user not in self._known or case.arrival is None:
            return False
        alert = case.sender.known and case.sender.vouched and case.arrival.origin != "sign-up"
        return not alert and case.arrival.domain not in self._known[user]
