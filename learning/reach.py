"""How far a report reaches: to all that its sender writes, or to its campaign alone.

A fraud may come from a supplier's stolen account, or through a service that writes for strangers.
Such a sender's other mail is wanted, and looks much like the fraud, so that report takes no step.
A newsletter is stopped all the same, by a mark of its own.
"""

import numpy as np

from ..config.settings import Config
from ..mail.sender import Sender
from ..model.lessons import MARK
from ..model.near_duplicates import Wording
from ..policy.entries import Entries
from ..store import senders
from ..store.database import Store
from ..store.serialise import address_of


class Reach:
    def __init__(self, config: Config) -> None:
        tables = (config.senders, *config.recipients.values())
        lists = (each for own in tables for each in (own.allow, own.allow_unverified, own.trusted))
        self._listed = Entries([entry for each in lists for entry in each])

    def spares(self, store: Store, user: str, key: str, sender: Sender, wording: Wording) -> bool:
        """Whether this user's report of the message is to spare its sender."""
        return bool(address := address_of(sender)) and bool(
            (sender.known and sender.vouched)
            or self._listed.naming(address)
            or senders.is_correspondent(store, address)
            or _has_record(store, user, key, address, wording)
        )


def _has_record(store: Store, user: str, key: str, address: str, wording: Wording) -> bool:
    """Whether the address has sent more good mail than this user has reported of it before."""
    passed = senders.passed(store, address)
    copies = wording.is_like(np.frombuffer(b"".join(passed.values()), MARK))
    good = senders.filed_as_good(store, address) | passed.keys()
    good -= {key, *np.array([*passed])[copies].tolist()}
    reports = [row for row in senders.reports(store, address) if row["key"] != key]
    own = {row["subject"] for row in reports if row["user"] == user}
    return len(good - {row["key"] for row in reports}) > len(own)
