"""The allow, trusted and block lists, by address, domain and network.

From is the sender's own word, so an address or domain in `allow` or `trusted` counts only if SPF or
DKIM vouches for it, and one in `allow_unverified` only if neither SPF nor DMARC denies it. A
recipient's lists go before the site's, and within each the narrowest entry wins.
"""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from msgspec import convert

from ..config.settings import Config, Senders, parse_sender
from .case import Case
from .entries import Entries
from .recipients import keys_of
from .users import Addressee, Audience


class Match(NamedTuple):
    entry: str
    key: str  # of the list: allow, allow_unverified, trusted or block
    owner: str  # a recipient or their domain; "" for the site
    doubt: str = ""  # why it may not count
    own: bool = False  # the user has put it there, and not the admin

    @property
    def allowed(self) -> bool:
        return self.key != "block"

    @property
    def effect(self) -> str:
        """allow, trusted or block."""
        return self.key.removesuffix("_unverified")

    def __str__(self) -> str:
        whose = f" that {self.owner} keeps" if self.own else f" of {self.owner}" * bool(self.owner)
        return f"{self.entry} is on the {self.key} list{whose}"


class Ruling(NamedTuple):
    match: Match | None
    passed_over: list[Match]  # each with its doubt


def _doubt(case: Case, key: str) -> str:
    """Why an entry that names the author does not count on this list, or ""."""
    evidence, sender = case.evidence, case.sender
    if key == "block" or sender.vouched:
        return ""
    if not sender.plain:
        return "From is not one plain address"
    if evidence and "fail" in (evidence.dmarc, evidence.spf):
        return f"the message fails {'DMARC' if evidence.dmarc == 'fail' else 'SPF'}"
    if key == "allow_unverified":
        return ""
    if evidence is None:
        return "SPF and DKIM were not checked; allow_unverified needs neither"
    if evidence.unavailable:
        return f"DNS gave no answer in time, so nothing vouches for {sender.domain}"
    return f"neither SPF nor DKIM vouches for {sender.domain}; allow_unverified needs neither"


class _Lists:
    def __init__(self, senders: Senders, owner: str = "") -> None:
        self._owner = owner
        keys = ("block", "allow", "allow_unverified", "trusted")  # in the order that settles a tie
        self._lists = {key: Entries(texts) for key in keys if (texts := getattr(senders, key))}

    def matches(self, case: Case) -> list[Match]:
        """The weightiest first."""
        owner = self._owner
        authors, senders, clients = [], [], []
        for key, entries in self._lists.items():
            of_author = [*entries.naming(case.sender.address)]
            authors += [Match(name, key, owner, _doubt(case, key)) for name in of_author]
            for name in entries.naming(case.envelope_sender):
                doubt = "" if key == "block" else "it names the envelope sender, and not From"
                if name not in of_author:
                    senders.append(Match(name, key, owner, doubt))
            clients += [Match(net, key, owner) for net in entries.holding(case.client or "")]
        authors.sort(key=lambda match: -len(match.entry))
        clients.sort(key=lambda match: -int(match.entry.rpartition("/")[2]))
        return [*authors, *senders, *clients]


def _first_sound(matches: list[Match]) -> Match | None:
    return next((match for match in matches if not match.doubt), None)


class OwnLists:
    """Those that users keep themselves, as the store had them at one moment."""

    def __init__(self, rows: Iterable[Iterable[str]] = ()) -> None:
        """Each row is a user, the name of a list, and an entry."""
        found: dict[str, dict[str, list[str]]] = {}
        for user, name, entry in rows:
            found.setdefault(user, {}).setdefault(name, []).append(entry)
        self._lists = {user: _Lists(convert(own, Senders), user) for user, own in found.items()}

    def matches(self, case: Case, users: Iterable[str]) -> list[Match]:
        lists = (self._lists[user] for user in users if user in self._lists)
        return [match._replace(own=True) for each in lists for match in each.matches(case)]


class SenderLists:
    def __init__(self, config: Config) -> None:
        self._site = _Lists(config.senders)
        tables = {str(parse_sender(key)): lists for key, lists in config.recipients.items()}
        self._own = {owner: _Lists(lists, owner) for owner, lists in tables.items()}

    def wanted_by_someone(self, case: Case) -> bool:
        """Whether any recipient's own lists allow or trust the sender."""
        firsts = (_first_sound(lists.matches(case)) for lists in self._own.values())
        return any(first and first.allowed for first in firsts)

    def rule(self, case: Case, audience: Audience, kept: OwnLists) -> Ruling:
        """One copy serves all recipients, so their own lists count only if they agree."""
        site = self._site.matches(case)
        theirs = [self._of(case, addressee, kept, site) for addressee in audience]
        firsts = [*map(_first_sound, theirs)]
        agreed = len({first and first.effect for first in firsts}) == 1
        winner = (firsts[0] if agreed else None) or _first_sound(site)
        passed_over = []
        for match in dict.fromkeys([*chain(*theirs), *site]):
            if not (winner and match.effect == winner.effect):
                why = "the other recipients' lists do not agree"
                if agreed or not match.owner:
                    why = f"{winner}, which goes first"
                passed_over.append(match._replace(doubt=match.doubt or why))
        return Ruling(winner, passed_over)

    def _of(
        self, case: Case, addressee: Addressee, kept: OwnLists, site: list[Match]
    ) -> list[Match]:
        """What they keep themselves goes before the admin's tables, but not before a ban."""
        tables = (self._own[key] for key in dict.fromkeys(keys_of(addressee)) if key in self._own)
        admins = [match for lists in tables for match in lists.matches(case)]
        if not (own := kept.matches(case, addressee.users)):
            return admins
        first = _first_sound([*admins, *site])
        return [first, *own, *admins] if first and not first.allowed else [*own, *admins]
