"""How a stored message reached a user, so that it can be judged as it was for them."""

from collections.abc import Sequence

import msgspec

from ..mail.addresses import mailbox_of
from ..mail.reading import Reading
from ..mail.values import Trace, Verdict
from ..pipeline import Examined, Pipeline
from ..policy.aliases import Aliases, audience_of
from ..policy.users import Addressee, Audience, mailboxes_in
from ..store.copies import latest_copy, ways_of
from ..store.database import Store
from ..store.engine import Row
from ..store.serialise import message_key


def _delivered_as(store: Store, key: str, address: str) -> Audience | None:
    """None if the delivery stage has given them no copy."""
    copy = latest_copy(store, key, mailbox_of(address))
    return tuple(Addressee(address, way) for way in ways_of(copy)) if copy else None


def audience_for(user: str, reading: Reading, aliases: Aliases, store: Store | None) -> Audience:
    """By the journal, or else by our servers' fields, or else by the aliases in To and Cc."""
    if not user:
        return ()
    (addressee,) = plain = audience_of([user], reading, arriving=False)
    if found := store and _delivered_as(store, message_key(reading.message), addressee.address):
        return found
    if addressee.aliases:
        return plain
    named = aliases.of(addressee.users[0]).intersection(mailboxes_in(reading.message, "to", "cc"))
    return (addressee._replace(aliases=tuple(sorted(named))),)


def audience_in(store: Store, entry: Row, trace: Trace, user: str) -> Audience:
    """The same, for a message of the journal."""
    if not user:
        return ()
    # The trace of a copy for one person names them, and then the alias that it came through.
    alone = len(msgspec.json.decode(entry["recipients"])) == 1 and trace.users[:1] == (user,)
    addressee = Addressee(user, trace.users[1:] if alone else ())
    return _delivered_as(store, entry["key"], user) or (addressee,)


def audiences_of(entry: Row, trace: Trace, copies: Sequence[Row]) -> list[Audience]:
    """Those who got a verdict of their own: each mailbox, or else all its recipients together."""
    recipients: list[str] = msgspec.json.decode(entry["recipients"])
    spelled = {mailbox_of(each): each for each in recipients}  # a +tag may have its own settings
    if copies:
        addresses = (spelled.get(copy["mailbox"], copy["mailbox"]) for copy in copies)
        ways = map(ways_of, copies)
        return [
            tuple(Addressee(address, way) for way in own)
            for address, own in zip(addresses, ways, strict=True)
        ]
    if len(recipients) == 1 and trace.users:
        return [(Addressee(spelled.get(trace.users[0], trace.users[0]), trace.users[1:]),)]
    return [tuple(map(Addressee, dict.fromkeys(recipients)))]


def verdict_for(
    user: str, examined: Examined, pipeline: Pipeline, store: Store | None, explain: bool = False
) -> Verdict:
    audience = audience_for(user, examined.reading, pipeline.learned.aliases, store)
    hearing = pipeline.hearing(examined.case, examined.wording(), explain)
    return pipeline.verdict_of(hearing, audience)
