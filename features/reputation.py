"""Who sends, against what is known of domains.

Modern spam copies good wording, but not a good sender. What such a sign is worth depends on the
kind of mail: a shop's name fits its domain, and a colleague's does not.
"""

import re
from functools import cache, lru_cache
from itertools import islice, pairwise

from ..mail.domains import is_free_mail, is_known, is_under, owner, registered
from ..mail.reading import Reading
from ..mail.views import View
from ..tables import table
from .groups import Sample
from .lexicon import look_up
from .lookalikes import to_latin

_WORDS = re.compile(r"[a-z0-9]+")
# Arrows, dingbats, styled or invisible letters, gaps, and marks that no name has. Not emoji.
_DECORATED = re.compile(
    "[\u200b\u2190-\u23e8\u2790-\u2aff\U0001d400-\U0001d7ff#^`{}~]|\\S   +\\S|[^\\W_]_[^\\W_]"
)
_RUN_ON = re.compile(r"[a-z0-9]{22}")
_BULK_FIELDS = ("list-unsubscribe", "feedback-id", "auto-submitted", "precedence")
_LAYOUT = ("table", "center", "img")
# Words of a display name that say nothing of whose it is.
_GENERIC = frozenset(
    "account admin alert alerts billing center cloud customer desk email help info mail news "  # noqa: SIM905
    "notice notification notifications online payment reply noreply security service services "
    "support team update updates from with your".split()
)
_SMALL = ("the", "of", "for", "to", "and")  # left out of initials
_MOST_WORDS = 12
_SEARCHED = 1500  # characters
_LOWER = bytes(range(256)).lower()
_NOT_IN_NAMES = bytes(byte for byte in range(128) if not chr(byte).isalnum())


def kind_of(reading: Reading, view: View, is_reply: bool) -> str:
    """One of `signals.KINDS_OF_MAIL`."""
    first, markup = reading.message.first, view.markup
    if reading.sender.mailing_list:
        return "list"
    if not first.keys().isdisjoint(_BULK_FIELDS):
        return "bulk"
    if is_reply or "thread-index" in first:  # a signature may be laid out as a table too
        return "personal"
    designed = markup.links and any(tag.startswith(_LAYOUT) for tag in markup.outline)
    return "bulk" if designed else "personal"


@cache
def _known_names() -> frozenset[str]:
    names = (domain.partition(".")[0] for domain in table("known_domains") - table("free_mail"))
    return frozenset(name for name in names if len(name) > 4) - _GENERIC


def _fits(words: list[str], domain: str) -> bool:
    """Whether the name and the domain spell each other, in whole, in part or by initials."""
    holder, joined = owner(domain).replace("-", ""), "".join(words)
    initials = "".join(word[0] for word in words if word not in _SMALL)
    return (
        holder in words
        or (len(holder) > 3 and holder in joined)
        or (len(initials) > 2 and holder.startswith(initials[:3]))
        or any(len(word) > 3 and word not in _GENERIC and word in holder for word in words)
    )


def _borrowed(words: list[str]) -> str:
    """A well-known site's name among plain English words. Beside others it may be a surname."""
    spelled = (*words, *map("".join, pairwise(words)))
    found = next((name for name in spelled if name in _known_names() and not look_up(name)), "")
    return found if all(word in found or word.isdigit() or look_up(word) for word in words) else ""


@lru_cache(1024)
def _sender_signs(name: str, address: str, domain: str) -> dict[str, str]:
    free, known, signs = is_free_mail(domain), is_known(domain), {}
    if not (free or known):
        found = {
            "SENDER_ABUSED_SUFFIX": is_under(domain, "abused_suffixes"),
            "SENDER_FREE_HOSTING": is_under(domain, "free_hosting"),
        }
        signs = {sign: domain for sign, present in found.items() if present}
        if _RUN_ON.match(address):
            signs["MAILBOX_RUN_ON"] = address
    if _DECORATED.search(name):
        signs["NAME_DECORATED"] = name
    words = [word[0] for word in islice(_WORDS.finditer(to_latin(name).lower()), _MOST_WORDS)]
    if not words or "@" in name:
        return signs
    if not free and _fits(words, domain):
        signs["NAME_FITS_DOMAIN"] = domain
    elif free or not known:
        if not free:
            signs["NAME_UNLIKE_DOMAIN"] = f"{name} at {domain}"
        # A person's name is in the mailbox, and not in the domain.
        mailbox = address.partition("@")[0]
        if not any(len(word) > 2 and word not in _GENERIC and word in mailbox for word in words):
            signs["NAME_UNLIKE_ADDRESS"] = f"{name} <{address}>"
        if borrowed := _borrowed(words):
            signs["NAME_BORROWED"] = borrowed
    return signs


def add_sender_reputation(sample: Sample, reading: Reading) -> None:
    """Where there is evidence, only a signature that it verifies counts."""
    sender, evidence = reading.sender, reading.evidence
    if "." not in sender.domain or sender.alias:
        return
    name = "" if sender.address == sender.mailing_list else sender.name
    sample.signals |= _sender_signs(name, sender.address, sender.domain)
    if not sender.plain:
        sample.signals.pop("NAME_FITS_DOMAIN", None)
    elif sender.known and not sender.relayed:
        if evidence is None:
            if sender.home in sender.claimed_signers:
                sample.signals["KNOWN_SENDER_UNVERIFIED"] = sender.home
        elif sender.home in [
            registered(s.domain) for s in evidence.dkim or () if s.result == "pass"
        ]:
            sample.signals["KNOWN_SENDER_VERIFIED"] = sender.home


def add_mention(sample: Sample, reading: Reading, view: View) -> None:
    """Blames a view that spells the start of the sender's domain at neither end, in any spacing."""
    sender = reading.sender
    familiar = sender.free_mail or sender.known or sender.alias
    if familiar or "." not in sender.domain or "NAME_FITS_DOMAIN" in sample.signals:
        return
    text = f"{reading.subject[:200]} {view.text[:_SEARCHED]} {view.text[_SEARCHED:][-_SEARCHED:]}"
    letters = text.encode("ascii", "ignore").translate(_LOWER, _NOT_IN_NAMES)
    if owner(sender.domain).replace("-", "")[:8].encode() not in letters:
        sample.signals["SENDER_UNMENTIONED"] = sender.home
