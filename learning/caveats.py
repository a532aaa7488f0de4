"""What a lesson cannot do, in words for whoever gave it."""

import msgspec

from ..mail.addresses import mailbox_of
from ..mail.values import Verdict
from ..policy.aliases import Aliases
from ..store.copies import copies_of
from ..store.database import Store
from ..store.journal import latest_entry

SPARES_SENDER = (
    "It marks this campaign or newsletter alone, since its sender also sends good mail."
    " To stop all of it, block the sender."
)


def overruled(spam: bool, verdict: Verdict) -> str:
    """`verdict` is the message's with the lesson in force."""
    if verdict.spam == spam:
        return ""
    against = (each for each in verdict.reasons if (each.points > 0) == verdict.spam)
    cause = next((each.text for each in against), "its score")
    return f"Such mail is still {'spam' if verdict.spam else 'let through'}: {cause}."


def out_of_reach(store: Store, aliases: Aliases, key: str, owner: str, spam: bool) -> str:
    """If the message came in a copy that this user's lessons have no full say over."""
    entry = latest_entry(store, key)
    if not (entry and "@" in owner):
        return ""
    sent_to = dict.fromkeys(map(mailbox_of, msgspec.json.decode(entry["recipients"])))
    mailboxes = {copy["mailbox"] for copy in copies_of(store, entry)}
    if not sent_to or [*sent_to] == [owner] or owner in mailboxes:
        return ""
    behind = not aliases.of(owner).isdisjoint(sent_to)
    if (owner in sent_to and (mailboxes or not spam)) or (behind and not spam):
        return ""
    first, *others = sent_to
    named = first + (f" and {len(others)} more" if others else "")
    if owner in sent_to or behind:
        return (
            f"One copy of it went to {named}, and such a copy is junked only if all its people"
            " report it. The delivery stage gives each their own."
        )
    return f"It was sent to {named}, and this lesson counts only for mail to {owner}."
