"""Mail that borrows the name of one of the site's people, or imitates one of its domains."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import permutations

from ..config.settings import Protected, parse_sender
from ..features.brands import as_shown
from ..features.lookalikes import skeleton
from ..mail.addresses import mailbox_of
from ..mail.domains import owner, registered
from ..mail.sender import vouches_for
from ..mail.values import Reason
from ..model.points import IMPERSONATION
from .case import Case

_WORD = re.compile(r"[^\W_]+")
_VIA = re.compile(r"\svia\s|\(via\s", re.IGNORECASE)
_DISTINCT = 6  # letters, from which a name that is one slip away is no coincidence
_MOST_ORDERED = 4  # words of a name, up to which it is also known when run together


def _shape(text: str) -> str:
    return skeleton(text).replace("vv", "w")


def _spellings(name: str) -> Iterator[list[str]]:
    """Its words as they look, and as they read: a capital can look like another letter."""
    shown = "".join(each for each in name if unicodedata.category(each) != "Cf")
    for text in (shown, shown.casefold()):
        yield [_shape(word) for word in _WORD.findall(_shape(text.replace("@", " ")))]


def _is_at(address: str, entry: str) -> bool:
    domain = address.rpartition("@")[2]
    return entry in (address, mailbox_of(address), domain) or domain.endswith(f".{entry}")


def _imitates(domain: str, ours: str) -> bool:
    from rapidfuzz.distance import OSA  # slow to load, and most sites protect no domain

    name, theirs = _shape(as_shown(owner(ours))), _shape(as_shown(owner(domain)))
    bare = name.replace("-", "")
    if theirs.replace("-", "") in (bare, _shape(re.sub(r"[.-]", "", ours))):
        return True
    if f".{_shape(ours)}." in f".{_shape(domain)}":
        return True
    return len(bare) >= _DISTINCT and (
        OSA.distance(name, theirs) <= 1 or f"-{name}-" in f"-{theirs}-"
    )


class Person:
    def __init__(self, name: str, addresses: tuple[str, ...]) -> None:
        self.name, self.addresses = name, [str(parse_sender(text)) for text in addresses]
        self._words = [set(words) for words in _spellings(name)]
        self._joined = {
            "".join(order)
            for words in _spellings(name)
            if len(words) <= _MOST_ORDERED
            for order in permutations(words)
        }

    def is_named_by(self, spellings: list[list[str]]) -> bool:
        return any(
            any(own.issubset(words) for own in self._words)
            or not self._joined.isdisjoint([*words, "".join(words)])
            for words in spellings
        )


class Protection:
    def __init__(self, protected: Protected) -> None:
        self._people = [Person(*pair) for pair in protected.names.items()]
        self._domains = {registered(str(parse_sender(text))) for text in protected.domains}

    def reasons(self, case: Case, written_to: Callable[[str], bool], gap: float) -> list[Reason]:
        """Enough to tag the message, which is `gap` points under the threshold."""
        sender, evidence = case.sender, case.evidence
        forged = evidence is not None and evidence.dmarc == "fail" and not evidence.arc_dmarc_pass
        if sender.plain and written_to(sender.address) and not forged:
            return []
        points, reply_to = max(gap, 0) + IMPERSONATION, sender.reply_to
        for other in (sender.domain, "" if written_to(reply_to.address) else reply_to.domain):
            if ours := self._imitated(other):
                return [Reason("PROTECTED_DOMAIN", points, f"the sender's domain imitates {ours}")]
        if _VIA.search(sender.name) and sender.known and sender.vouched:
            return []
        spellings = list(_spellings(sender.name))
        named = [person for person in self._people if person.is_named_by(spellings)]
        real = any(_is_at(sender.address, entry) for each in named for entry in each.addresses)
        if not named or (real and sender.plain and not forged):
            return []
        # A list puts its own address under a member's name, or breaks the member's signature.
        if sender.plain and (real or sender.address == sender.mailing_list):  # noqa: SIM102
            if self._is_our_list(case, written_to):
                return []
        return [Reason("PROTECTED_NAME", points, f"someone else writes as {named[0].name}")]

    def _is_our_list(self, case: Case, written_to: Callable[[str], bool]) -> bool:
        """Anyone can run a list, so it must be one of the site's, or one that it writes to."""
        address, evidence = case.sender.mailing_list, case.evidence
        domain = address.rpartition("@")[2]
        if not address or not (written_to(address) or registered(domain) in self._domains):
            return False
        return evidence is None or vouches_for(evidence, domain)

    def _imitated(self, domain: str) -> str:
        if not domain or registered(domain) in self._domains:
            return ""
        return next((ours for ours in sorted(self._domains) if _imitates(domain, ours)), "")
