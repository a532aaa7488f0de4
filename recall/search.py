"""What a recall looks for, and what it learns of each copy: where it lies, but nothing it says."""

import re
from collections import Counter
from collections.abc import Iterable

import msgspec
import numpy as np

from ..config.settings import Config, Features
from ..features.extract import sample_from
from ..features.groups import vectorise
from ..mail.hostnames import host_of
from ..mail.links import every_link
from ..mail.reading import Reading, read
from ..mail.values import Envelope
from ..model.lessons import MARK, mark_from
from ..model.near_duplicates import Wording
from ..policy.case import case_of, packed_case
from ..policy.places import Places
from ..policy.rules import Rules
from ..policy.users import user_named
from ..store.serialise import message_key, valid_text

Clue = tuple[str, str]  # the name of a header field or "body", and a text that stands there

MOST_CLUES = 200
_CLUE_LENGTH = 32  # what is longer may be folded
_WORD = re.compile(r"[^\W\d_]{6,}")


class Search(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Dovecot finds the mail that has any of the `clues`. Of that, we keep what is wanted."""

    since: float
    clues: tuple[Clue, ...]
    likenesses: tuple[bytes, ...] = ()  # mail that is nearly the same as one of these
    features: Features = Features()  # that they were made with
    sender: str = ""  # or mail with this address in From
    host: str = ""  # or mail that links to this host, or to one below it
    key: str = ""  # or this very message
    user: str = ""  # in this one's mail alone


class Copy(msgspec.Struct, frozen=True, array_like=True):
    user: str  # as Dovecot knows them
    guid: str
    folder: str
    read: bool
    handled: bool  # answered, forwarded or flagged
    mailbox: str = ""  # as lessons know them
    alias: str = ""
    key: str = ""
    case: bytes = b""  # packed, without a score


def clues_for(headings: Iterable[tuple[str, str]]) -> list[Clue]:
    """A few, such that each of these addresses and subjects has one."""
    left = [clues for each in dict.fromkeys(headings) if (clues := _clues_in(*each))]
    chosen: list[Clue] = []
    while left and len(chosen) < MOST_CLUES:
        chosen.append(Counter(clue for clues in left for clue in clues).most_common(1)[0][0])
        left = [clues for clues in left if chosen[-1] not in clues]
    return chosen


def _clues_in(address: str, subject: str) -> list[Clue]:
    """The narrowest first."""
    words = [("subject", word) for word in _WORD.findall(subject.lower())]
    return [*dict.fromkeys([*plain_clues(address, subject), *words])]


def plain_clues(address: str, subject: str) -> list[Clue]:
    clues = ("from", address[:_CLUE_LENGTH]), ("subject", subject[:_CLUE_LENGTH].strip())
    return [(place, text) for place, text in clues if text and "\0" not in text]


class Matcher:
    def __init__(self, search: Search, config: Config) -> None:
        self._search, self._config, self._rules = search, config, Rules(config.rules)
        self._marks = np.concatenate(
            [np.zeros(0, MARK), *map(mark_from, search.likenesses)], dtype=MARK
        )
        self._marks["strict"] = True  # to move mail takes more than to tag it

    def copy_of(self, copy: Copy, raw: bytes) -> Copy | None:
        """With what is known from its text, if it is one that is looked for."""
        reading = read(raw, Envelope(), self._config)
        if not self._is_wanted(reading):
            return None
        places = Places(reading, Envelope(), self._config.authentication.own_id)
        return msgspec.structs.replace(
            copy,
            mailbox=valid_text(user_named(copy.user, reading.message)),
            alias=valid_text(reading.route.sent_to),
            key=message_key(reading.message),
            case=packed_case(case_of(reading, [], {}, self._rules.match(places))),
        )

    def _is_wanted(self, reading: Reading) -> bool:
        search = self._search
        if search.key:
            return message_key(reading.message) == search.key
        if search.sender:
            return reading.sender.address == search.sender
        if search.host:
            hosts = map(host_of, every_link(reading.views))
            return any(f".{host}".endswith(f".{search.host}") for host in hosts)
        vector = vectorise(sample_from(reading, search.features))
        return bool(len(Wording(vector, reading.subject).is_like(self._marks)))
