"""By which addresses a message has reached a mailbox.

The mail server expands aliases and does not say how. We know where a message was sent and who gets
it. So mail to one address shows whom that address leads to, and this settles mail to several.
"""

from collections.abc import Collection, Iterable, Sequence

from ..mail.addresses import login_of, mailbox_of
from ..mail.reading import Reading
from .users import Addressee, Audience, address_named, mailboxes_in


class Aliases:
    """What deliveries had shown at one moment, in memory. A mailbox leads to itself."""

    def __init__(self, rows: Iterable[Iterable[str]] = ()) -> None:
        """Each row is an address and a mailbox that it leads to."""
        self._members: dict[str, set[str]] = {}
        self._addresses: dict[str, set[str]] = {}
        for address, mailbox in rows:
            self._members.setdefault(address, set()).add(mailbox)
            self._addresses.setdefault(mailbox, set()).add(address)

    def members(self, address: str) -> Collection[str]:
        """The mailboxes behind an address that is none itself."""
        members = self._members.get(address, ())
        return () if address in members else members

    def person(self, user: str) -> frozenset[str]:
        """The logins of those who may have spoken under this name."""
        return frozenset(map(login_of, self.members(user) or [user]))

    def of(self, mailbox: str) -> set[str]:
        """The other addresses that lead to a mailbox."""
        return self._addresses.get(mailbox, set()) - {mailbox}

    def audiences(self, recipients: Sequence[str], sent_to: Sequence[str]) -> list[Audience]:
        """For each final recipient of a message, the ways by which it may have reached them."""
        named = {mailbox_of(address): address.lower() for address in sent_to}
        users = [*map(mailbox_of, recipients)]
        # A newcomer is likeliest behind an address that is new to us, and is no mailbox.
        aliases = sorted(named.keys() - users) or [*named]
        likely = [alias for alias in aliases if alias not in self._members] or aliases
        found: list[Audience] = []
        for recipient, user in zip(recipients, users, strict=True):
            known = tuple(named[alias] for alias in sorted(named.keys() & self.of(user)))
            sure = known or user in named or not named
            ways = [known] if sure else [(named[alias],) for alias in likely]
            found.append(tuple(Addressee(recipient.lower(), way) for way in ways))
        return found


def audience_of(recipients: Sequence[str], reading: Reading, arriving: bool) -> Audience:
    """A copy for one person came by the address that our own server says it was sent to."""
    message, alias = reading.message, reading.route.sent_to
    addresses = dict.fromkeys(address_named(each, message) for each in recipients)
    audience = tuple(map(Addressee, addresses))
    if len(audience) != 1 or not alias or (user := audience[0].users[0]) == mailbox_of(alias):
        return audience
    # A stored message may be someone else's copy, which is only tried out for this user.
    own = arriving or user in mailboxes_in(message, "delivered-to")
    return (audience[0]._replace(aliases=(alias,)),) if own else audience
