"""What Rspamd, SpamAssassin or bogofilter said of a stored message.

Senders forge such fields, and other servers leave theirs behind. So one message never decides
which filter a site runs, and only the fields of the site's own filter are then believed.
SpamAssassin and bogofilter remove incoming copies of their fields. Rspamd may not, so any of its
marks for spam outweighs a claim to the contrary.
"""

import re
from collections.abc import Sequence

from .mime import Message

FILTERS = {"spamassassin": "SpamAssassin", "bogofilter": "bogofilter", "rspamd": "Rspamd"}

# By filter: True for spam, False for passed. A filter that left no trace is absent.
Marks = dict[str, bool]
OURS = "mailsift"

_OUR_STATUS = re.compile(r"(yes|no), (score=-?\d+\.\d required=-?\d+\.\d|unscanned=\S+)")
_SPAMASSASSIN_STATUS = re.compile(r"(yes|no)\b.*\b(score|hits)=.*\btests=")  # also amavis's
_RSPAMD_STATUS = re.compile(r"(yes|no), score=-?[\d.]+")
_RSPAMD_SPAM_ACTIONS = {"add header", "rewrite subject", "reject", "quarantine"}


def read_marks(message: Message) -> Marks:
    def first(name: str) -> str:
        return message.first.get(name, "").lower()

    marks: Marks = {}
    status = first("x-spam-status")
    tagged = status.startswith("yes")
    if status.startswith(("yes", "no")) and (
        first("x-spam-checker-version").startswith("spamassassin")
        or _SPAMASSASSIN_STATUS.match(status)
    ):
        marks["spamassassin"] = tagged
    elif _OUR_STATUS.fullmatch(status):
        marks[OURS] = tagged
    if bogosity := re.match(r"(spam|yes|ham|no|unsure)\b", first("x-bogosity")):
        marks["bogofilter"] = bogosity[1] in ("spam", "yes")

    signs = []
    for name, value in ((name, value.lower()) for name, value in message.fields):
        if name == "x-rspamd-action":
            signs.append(value in _RSPAMD_SPAM_ACTIONS)
        elif name == "x-spamd-result":
            # "False" also stands on spam that is tagged but not rejected.
            signs.append(bool(re.match(r"\w+: true", value)))
        elif name == "x-spam-status" and _RSPAMD_STATUS.fullmatch(value):
            signs.append(value.startswith("yes"))
        elif name == "x-spam" and value == "yes" and OURS not in marks:
            signs.append(True)
    # Other filters can be set to write these two, so they count only beside Rspamd's own.
    if signs and OURS not in marks:
        signs += [first("x-spam-flag") == "yes", first("subject").startswith("*** spam ***")]
    if signs:
        marks["rspamd"] = any(signs)
    return marks


def verdict_of(name: str, marks: Marks) -> bool | None:
    """Whether this filter called the message spam. None if there is no telling."""
    if name == "rspamd" and OURS not in marks:  # our own tagging removes Rspamd's fields
        return marks.get(name, False)  # by default it marks spam only
    return marks.get(name)


def filter_in_use(marks: Sequence[Marks], spam: int) -> str | None:
    """The filter that these messages, `spam` of which are spam, have been through."""
    seen = {name: sum(name in each for each in marks) for name in FILTERS}
    most = max(seen, key=seen.__getitem__)
    if seen[most] and 2 * seen[most] >= len(marks):
        return most
    return "rspamd" if 4 * seen["rspamd"] >= spam > 0 else None


def as_sent(message: Message) -> bytes:
    """The message without the report that SpamAssassin wraps around spam (`report_safe`).

    A model would learn to spot the wrapper, and so copy the verdicts that it is compared with.
    """
    parts = message.root.children
    if read_marks(message).get("spamassassin") and len(parts) == 2:
        report, original = parts
        if b"x-spam-type=original" in original.raw[report.end : original.start].lower():
            return original.raw[original.start : original.end]
    return message.raw
