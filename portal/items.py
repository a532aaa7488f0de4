"""A message as its recipient is told of it: who wrote, what became of it, and why."""

import re
from typing import NamedTuple

import msgspec

from ..mail.values import TOO_LARGE, Reason
from ..store.mailboxes import Received

SURE = 10.0  # points past the threshold, from which a digest only counts a message

# The first of a message's reasons that is named here explains it.
_WHY = {
    "SENDER_BLOCKED": "blocked",
    "SENDER_ALLOWED": "allowed",
    "MAIL_BOMB": "bomb",
    "PROTECTED_NAME": "impostor",
    "PROTECTED_DOMAIN": "impostor",
    "WAVE": "wave",
    "LEARNED_SPAM": "reported",
    "LEARNED_HAM": "rescued",
    "NOT_FILTERED": "unfiltered",
    "OWN_NOTICE": "notice",
    **dict.fromkeys(("OWN_DOMAIN_FORGED", "DMARC_ENFORCED_FAIL", "FALSE_ADDRESS"), "forged"),
    **dict.fromkeys(("NAME_POSES_AS_BRAND", "LOOKALIKE_SENDER", "SPF_FAIL"), "forged"),
    **dict.fromkeys(("ATTACHED_PROGRAM", "PROGRAM_POSES_AS_DOCUMENT"), "file"),
    **dict.fromkeys(("ATTACHED_SCRIPT_PAGE", "PAGE_POSES_AS_DOCUMENT"), "file"),
    **dict.fromkeys(("CLIENT_BLOCKLISTED", "LINK_BLOCKLISTED"), "listed"),
}
_FOR_GOOD_MAIL = ("allowed", "rescued", "unfiltered", "notice")
_SETTLED = ("banned", "blocked", "wave", "reported")
_FATES = {"passed": "inbox", "tagged": "junk", "recalled": "junk", "caught": "refused"}
_NAME = re.compile(r"\s*<[^<>]*>\s*$")


class Item(NamedTuple):
    id: int  # of its entry
    key: str
    time: float
    name: str
    address: str
    subject: str
    fate: str  # inbox, junk, refused, deferred or bounced
    why: str
    lead: float  # how far it is past the threshold

    @property
    def is_sure(self) -> bool:
        return self.why in _SETTLED or self.lead >= SURE


def item_of(row: Received) -> Item:
    spam, outcome = row["verdict"] == "spam", str(row["outcome"])
    reasons = msgspec.json.decode(row["reasons"], type=list[Reason])
    told = (_WHY[each.name] for each in reasons if each.name in _WHY and each.points)
    why = next(
        (each for each in told if (each in _FOR_GOOD_MAIL) != spam), "spam" if spam else "good"
    )
    if row["banned"] or outcome == "recalled" or row["verdict"] == "unscanned":
        why = "banned" if row["banned"] else "wave" if outcome == "recalled" else "unscanned"
    if any(each.name == TOO_LARGE for each in reasons):
        why = "too_large"
    lead = row["score"] - row["threshold"]
    if why == "bomb":  # it may be the one real message, but is likelier one of hundreds
        lead = SURE - 1
    fate = (
        ("junk" if spam else "inbox")
        if outcome in ("", "answered")
        else _FATES.get(outcome, outcome)
    )
    name = _NAME.sub("", row["author"]).strip("\"' ")
    address = row["address"]
    return Item(
        row["id"],
        row["key"],
        row["time"],
        "" if name.lower() == address else name,
        address,
        row["subject"],
        fate,
        why,
        lead,
    )
